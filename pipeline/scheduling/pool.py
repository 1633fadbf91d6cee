"""A pool of workers, each with a pipeline of its own, for `streams(processes=)` and for a batch's crews.

`PoolWorker` is the code that every worker runs, as a process here or as a Ray actor. `WorkerPool` is how
their owner reaches them. Only pickled messages pass between the two.
"""

import gc
import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from logging.handlers import QueueHandler
from multiprocessing.connection import wait
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any, NamedTuple

from vulcam.errors import DeviceError, UsageError, VulcamError

STOP = b""  # the message that ends a worker
_CLOSING_SECONDS = 5  # for a process to leave its unfinished files readable


class WorkerLostError(DeviceError):
    """A worker crashed or was killed."""


class TaskEnd(NamedTuple):
    """The last message of a task."""

    error: Exception | None = None


class PoolWorker:
    """Runs one task after another: a generator function of this worker, whose items go to the owner.

    The first message in `inbox` is a function that makes the pipeline. Tasks follow, and any messages for
    the running task.
    """

    def __init__(self, send: Callable[[bytes], None], log_level: int) -> None:
        self.inbox = SimpleQueue[bytes]()
        self._send, self._sending = send, threading.RLock()
        ours = logging.getLogger("vulcam")
        ours.handlers, ours.propagate = [QueueHandler(SimpleNamespace(put_nowait=self.report))], False
        ours.setLevel(log_level)

    @cached_property
    def pipeline(self) -> Any:
        pipeline = pickle.loads(self._opener)()
        gc.freeze()  # A full collection of all that has been imported would take longer than a frame.
        return pipeline

    def serve(self) -> None:
        self._opener = self.inbox.get()
        while (message := self.inbox.get()) != STOP:
            if callable(task := pickle.loads(message)):  # Anything else was for a task that has ended.
                try:
                    for item in task(self):
                        self.report(item)
                except Exception as error:
                    self.report(TaskEnd(_portable(error)))
                else:
                    self.report(TaskEnd())

    def report(self, message: object) -> None:
        with self._sending, suppress(OSError):  # An owner that has gone is noticed in `inbox`.
            self._send(pickle.dumps(message))


class WorkerPool(ABC):
    """The executor interface. Workers are numbered from 0."""

    #: Whether `restart` replaces a worker that was lost.
    can_restart = False

    def __init__(self, size: int) -> None:
        self.size, self._log_level = size, logging.getLogger("vulcam").getEffectiveLevel()
        self._first_to_log: dict[str, int] = {}

    @abstractmethod
    def send(self, worker: int, message: bytes) -> None:
        """It does not wait for the worker's task, and does nothing if the worker is lost."""

    @abstractmethod
    def _ready(self, timeout: float) -> list[int]:
        """The workers for which `_receive` will not wait."""

    @abstractmethod
    def _receive(self, worker: int) -> bytes:
        """Raises WorkerLostError, once, for a worker that has died."""

    def restart(self, worker: int) -> None:
        raise NotImplementedError

    def poll(self, timeout: float) -> Iterator[tuple[int, Any]]:
        """The next message of each worker that has one. What they log is logged here, once for all."""
        for worker in self._ready(timeout):
            try:
                message = pickle.loads(self._receive(worker))
            except WorkerLostError as error:
                message = TaskEnd(error)
            if isinstance(message, logging.LogRecord):
                if self._first_to_log.setdefault(message.msg, worker) == worker:
                    logging.getLogger(message.name).handle(message)
            elif message is not None:  # None only says that it has started.
                yield worker, message


class ProcessPool(WorkerPool):
    """A process on this machine for each of the pickled `openers`. Each calls `initializer` first."""

    def __init__(
        self,
        openers: Sequence[bytes],
        initializer: Callable[[], object] | None = None,
        patience: float = _CLOSING_SECONDS,
    ) -> None:
        super().__init__(len(openers))
        self._patience = patience
        context = multiprocessing.get_context("spawn")  # A fork could not use the GPU.
        self._processes: list[Any] = []
        self._pipes: dict[int, Any] = {}
        # Held until the process has spoken. On Windows, sending to one that died before that would hang.
        self._unsent = {worker: [opener] for worker, opener in enumerate(openers)}
        for worker in range(self.size):
            self._pipes[worker], theirs = context.Pipe()
            process = context.Process(target=_main, args=(theirs, self._log_level, initializer), daemon=True)
            with theirs:
                process.start()
            self._processes.append(process)

    def send(self, worker: int, message: bytes) -> None:
        if worker in self._unsent:
            self._unsent[worker].append(message)
        elif worker in self._pipes:
            with suppress(OSError):
                self._pipes[worker].send_bytes(message)

    def close(self) -> None:
        """Ask the processes to end, and kill those that have not within `patience` seconds."""
        deadline = time.monotonic() + self._patience
        for pipe in self._pipes.values():
            pipe.close()
        for worker, process in enumerate(self._processes):
            process.join(0 if worker in self._unsent else max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()

    def _ready(self, timeout: float) -> list[int]:
        signs = {
            each: worker
            for worker, pipe in self._pipes.items()
            for each in (pipe, self._processes[worker].sentinel)
        }
        return sorted({signs[each] for each in wait([*signs], timeout)})

    def _receive(self, worker: int) -> bytes:
        with suppress(EOFError, OSError):
            if self._pipes[worker].poll():
                message: bytes = self._pipes[worker].recv_bytes()
                for held in self._unsent.pop(worker, ()):
                    self.send(worker, held)
                return message
        self._pipes.pop(worker).close()
        (process := self._processes[worker]).join()
        advice = ' before it began. Each imports your script, so use `if __name__ == "__main__":`'
        raise WorkerLostError(
            f"A worker process ended with code {process.exitcode}{advice * (worker in self._unsent)}."
        )


def pickled(message: object) -> bytes:
    try:
        return pickle.dumps(message)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"With several processes, sources and decoders must be picklable ({error}). Give each source "
            "as a path, a URL or a camera number, and define a decoder at the top of its module."
        ) from None


def _main(pipe: Any, log_level: int, initializer: Callable[[], object] | None) -> None:
    """Tasks run on the main thread, where macOS wants cameras opened. Another keeps the pipe drained."""

    def read() -> None:
        with suppress(EOFError, OSError):
            while True:
                worker.inbox.put(pipe.recv_bytes())
        worker.inbox.put(STOP)
        time.sleep(_CLOSING_SECONDS)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the owner's to handle.
    worker = PoolWorker(pipe.send_bytes, log_level)
    threading.Thread(target=read, daemon=True).start()
    worker.report(None)
    if initializer:
        initializer()
    worker.serve()
    os._exit(0)


def _portable(error: Exception) -> Exception:
    """The error, or its words if it would not come through pickling, as one of the user's own may not."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return VulcamError(f"{type(error).__name__}: {error}")
    return error
