"""Finders of masks that take more than one pass: guarded ones, and those put together person by person."""
