"""Whole-number arithmetic for sharing elements among vectors, threads and workgroups."""


def ceil_div(count: int, size: int) -> int:
    """How many groups of `size` it takes to hold `count`."""
    return -(-count // size)
