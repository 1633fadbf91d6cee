"""Fits a humanoid skeleton to each person: the rotations of its bones, its place, and its expressions."""
