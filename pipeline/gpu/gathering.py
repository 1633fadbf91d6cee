"""The commands of many pictures in one submit. A submit costs the host more than a small network's layer."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from vulcam.backends.device.staging import Bytes
from vulcam.backends.device.steps import Span, Step
from vulcam.backends.device.transfer import StagingPool, Transfer

# With this much to carry, a submit's own cost no longer counts.
_MOST_BYTES = 2**26

_open = threading.local()


class Gathering:
    """What one thread means to submit. Waiting for any of it sends all that there is so far."""

    def __init__(self, pool: StagingPool) -> None:
        self.pool, self._transfer = pool, Transfer(pool)
        self._undoings: list[Callable[[], object]] = []
        self._failure: BaseException | None = None

    def add(
        self,
        uploads: Sequence[tuple[Span, NDArray[Any]]],
        steps: Sequence[Step],
        downloads: Sequence[Span],
        undo: Callable[[], object],
    ) -> Callable[[], list[Bytes]]:
        """Returns what waits for the downloads. These three go into the same submit, or `undo` is called.

        The arrays are read when they are sent, so they must stay as they are until then.
        """
        if self._transfer.size >= _MOST_BYTES:
            self.send()
        transfer = self._transfer
        places = transfer.add(uploads, steps, downloads)
        self._undoings.append(undo)

        def result() -> list[Bytes]:
            if transfer is self._transfer or self._failure:
                self.send()
            return transfer.downloads()[places]

        return result

    def send(self) -> None:
        """Once this has failed it always does, since later commands may build on those that were lost."""
        transfer, undoings = self._transfer, self._undoings
        self._transfer, self._undoings = Transfer(self.pool), []
        try:
            if self._failure:
                raise self._failure
            if undoings:
                transfer.send()
        except BaseException as error:
            self._failure = error
            for undo in undoings:
                undo()
            raise


def open_gathering(pool: StagingPool) -> Gathering | None:
    """The one that this thread is putting together for this pool's pipeline, if there is one."""
    gathering: Gathering | None = getattr(_open, "gathering", None)
    return gathering if gathering and gathering.pool is pool else None


@contextmanager
def gathered(pool: StagingPool) -> Iterator[Gathering]:
    """What this thread submits in the block goes out at its end. An inner block joins the outer one."""
    if outer := open_gathering(pool):
        yield outer
        return
    other, _open.gathering = getattr(_open, "gathering", None), Gathering(pool)
    try:
        yield _open.gathering
    finally:
        gathering, _open.gathering = _open.gathering, other
        gathering.send()
