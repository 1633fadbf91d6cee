"""What a coach hands on: each repetition as a row of a table, and a plot of angles over time."""
