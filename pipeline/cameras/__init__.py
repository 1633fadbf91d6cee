"""Several cameras around one room: their lenses, places and clocks."""
