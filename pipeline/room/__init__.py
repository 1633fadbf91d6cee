"""What is made of the takes of several cameras: the 3D view, the live session and the outputs."""
