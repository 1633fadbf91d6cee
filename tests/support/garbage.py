"""Counting what is still alive, for the tests that look for leaks."""

import gc

import wgpu


def collect_garbage():
    """Repeats, since what a weak dictionary held becomes garbage only once its key has been collected."""
    while gc.collect():
        pass


def live_objects(gpu):
    """How many of each kind wgpu holds. It frees what was dropped when it is next polled."""
    collect_garbage()
    gpu.submit([]).wait()
    return {kind: row["count"] for kind, row in wgpu.diagnostics.wgpu_native_counts.get_dict().items()}
