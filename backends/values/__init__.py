"""Tensors as functions of their coordinates.

An operator lowers to a few values. A value knows the WGSL that computes four of its elements from
its inputs, and nothing about bindings or dispatches, so compute and fragment shaders share it.
Fusion is then only the choice of which values to store: the rest are inlined where they are read.
"""
