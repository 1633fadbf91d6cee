"""Solved bodies for other programs: over the VMC protocol, and as animation files."""
