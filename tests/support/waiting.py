"""Waiting for what another thread or process does."""

import time


def eventually(condition, seconds=120):
    """Return the first true value of `condition`. The limit is generous, since the machine may be busy."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
