"""Sources shared out among processes, for more frames than one Python can decode, track and smooth.

Each process opens its own sources and runs them in rounds, on the same GPU. Only results come back.
"""

import gc
import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from logging.handlers import QueueHandler
from multiprocessing.connection import wait
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vulcam.errors import DeviceError, UsageError, VulcamError, without_secrets
from vulcam.pipeline.effect_table import HIDING_EFFECTS
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import Settings
from vulcam.threads import LONGEST_WAIT

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RESULTS_AHEAD = 2  # for each source. More would only go stale behind a slow reader.


class Assignment(NamedTuple):
    """What one process is to do."""

    open_pipeline: Callable[[], Any]
    sources: Mapping[Any, Any]
    first_id: int
    log_level: int


def in_processes(
    open_pipeline: Callable[[], Any],
    settings: Callable[[], Settings],
    sources: Mapping[T, Any],
    first_id: int,
    count: int,
) -> Generator[tuple[T, Result], None, None]:
    """`open_pipeline` is pickled, and called in each process. Later changes of `settings()` are passed on."""
    shares = [dict([*sources.items()][first::count]) for first in range(min(count, len(sources)))]
    level = logging.getLogger("vulcam").getEffectiveLevel()
    messages = [_pickled(Assignment(open_pipeline, share, first_id, level)) for share in shares]
    return _merged([*zip(map(list, shares), messages, strict=True)], settings, settings())


def _pickled(assignment: Assignment) -> bytes:
    try:
        return pickle.dumps(assignment)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"With several processes, sources and decoders must be picklable ({error}). Give each source "
            "as a path, a URL or a camera number, and define a decoder at the top of its module."
        ) from None


def _merged(
    shares: list[tuple[list[T], bytes]], settings: Callable[[], Settings], sent: Settings
) -> Generator[tuple[T, Result], None, None]:
    """A process that fails is logged, and the first failure is raised when all the others have ended."""
    failures: list[Exception] = []
    with ExitStack() as stack:
        children = [stack.enter_context(closing(_Child(names))) for names, _ in shares]
        for child in children:  # They have all been starting meanwhile.
            child.begin(shares.pop(0)[1])
        running = {child.connection: child for child in children}
        history = [_hiding(sent)]  # under each version of the settings
        while running:
            for connection in wait([*running], LONGEST_WAIT):
                if (now := settings()) is not sent:
                    changes = {
                        name: value for name, value in vars(now).items() if value is not vars(sent)[name]
                    }
                    for child in running.values():
                        child.send(pickle.dumps(changes))
                    sent = now
                    history.append(_hiding(now))
                match message := running[connection].receive():
                    case (name, Result() as result, version):
                        yield name, result if history[-1] <= history[version] else _blanked(result)
                    case logging.LogRecord():
                        logging.getLogger(message.name).handle(message)
                    case _:
                        child = running.pop(connection)
                        if message:
                            failures.append(message)
                            logger.error("No more results will come from %s. %s", child, message)
    if failures:
        raise failures[0]


def _hiding(settings: Settings) -> set[str]:
    return {*HIDING_EFFECTS}.intersection(settings.effects)


def _blanked(result: Result) -> Result:
    """The result with plain grey pictures, since its own were drawn before hiding was turned on."""
    pictures: dict[str, Any] = {"rendered": result.rendered, "i420": result.i420}
    return replace(
        result, **{name: np.full_like(old, 128) for name, old in pictures.items() if old is not None}
    )


class _Child:
    """One process, as its parent sees it."""

    def __init__(self, names: Sequence[Any]) -> None:
        context = multiprocessing.get_context("spawn")  # A fork could not use the GPU.
        self.connection: Any
        self.connection, theirs = context.Pipe()
        self._names, self._room = names, context.Semaphore(_RESULTS_AHEAD * len(names))
        self._process = context.Process(target=_serve, args=(theirs, self._room), daemon=True)
        with theirs:
            self._process.start()

    def __str__(self) -> str:
        return without_secrets(", ".join(map(str, self._names)))

    def begin(self, assignment: bytes) -> None:
        """Wait for its first word. On Windows, its pipe would stay open for ever if it died before that."""
        while not wait([self.connection, self._process.sentinel], LONGEST_WAIT):
            pass
        with suppress(EOFError, OSError):
            if self.connection.poll():
                self.connection.recv()
                return self.send(assignment)
        self._process.join()
        raise DeviceError(
            f"A process ended with code {self._process.exitcode} before it began. Call streams() under "
            '`if __name__ == "__main__":`, since each process imports your script.'
        )

    def send(self, message: bytes) -> None:
        with suppress(OSError):  # If it has ended, `receive` says how.
            self.connection.send_bytes(message)

    def receive(self) -> Any:
        """(name, result, version of the settings), or a log record. Last comes an error, or None."""
        try:
            message = self.connection.recv()
        except (EOFError, OSError):
            self._process.join()
            return DeviceError(f"The process for {self} ended with code {self._process.exitcode}.")
        if isinstance(message, tuple):
            self._room.release()
            return self._names[message[0]], *message[1:]
        return message

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _serve(connection: Any, room: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    sending = threading.RLock()

    def send(message: object) -> None:
        with sending, suppress(OSError):  # Without a parent, `_follow` ends the process.
            connection.send(message)

    try:
        send("ready")
        open_pipeline, sources, first_id, log_level = connection.recv()
        ours = logging.getLogger("vulcam")
        ours.handlers, ours.propagate = [QueueHandler(SimpleNamespace(put_nowait=send))], False
        ours.setLevel(log_level)
        pipeline, places = open_pipeline(), {name: place for place, name in enumerate(sources)}
        gc.freeze()  # A full collection of all that has been imported would take longer than a frame.
        changes, version = SimpleQueue[dict[str, Any]](), 0
        threading.Thread(target=_follow, args=(connection, changes), daemon=True).start()
        for name, result in pipeline.streams(sources, first_id=first_id):
            room.acquire()
            send((places[name], result, version))
            while not changes.empty():
                pipeline.update(**changes.get())
                version += 1
    except Exception as error:
        send(_portable(error))
    else:
        send(None)


def _portable(error: Exception) -> Exception:
    """The error, or its words if it would not come through pickling, as one of the user's own may not."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return VulcamError(f"{type(error).__name__}: {error}")
    return error


def _follow(connection: Any, changes: SimpleQueue[dict[str, Any]]) -> None:
    """Read the parent's changes of settings at once, so that it never waits. The process ends with it."""
    with suppress(EOFError, OSError):
        while True:
            changes.put(connection.recv())
    os._exit(0)
