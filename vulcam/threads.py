"""A thread pool that keeps working after the main thread has ended, and in a forked child.

Use it in place of `concurrent.futures.ThreadPoolExecutor`. That one refuses all work once the main
thread returns, though the program's other threads may run on for hours, and in a forked child it
waits for threads that were left behind in the parent.
"""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_Task = tuple[Future[Any], Callable[[], object]]

#: Seconds. A longer wait is made of several, since Windows delivers Ctrl-C only between waits.
LONGEST_WAIT = 0.1

#: The tasks of all pools that are queued or running, each with its pool's queue.
_unfinished: dict[Future[Any], object] = {}


class ThreadPool(Executor):
    """Runs tasks on up to `size` threads (by default one for each core), started as they are needed.

    With one thread, tasks run in order. The threads end when the pool is shut down or dropped, and
    Python waits for unfinished tasks before it exits.
    """

    def __init__(self, size: int | None = None, name: str = "vulcam") -> None:
        self._size, self._name = size or os.cpu_count() or 1, name
        self._is_shut_down = False
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._idle = threading.Semaphore(0)
        self._threads: list[threading.Thread] = []
        self._tasks = SimpleQueue[_Task | None]()
        # `SimpleQueue.put` never blocks, so the garbage collector may call it at any moment.
        weakref.finalize(self, self._tasks.put, None).atexit = False
        self._process = os.getpid()

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if self._process != os.getpid():
            self._reset()
        future = Future[T]()
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("The thread pool has been shut down.")
            if len(self._threads) < self._size and not self._idle.acquire(blocking=False):
                thread = threading.Thread(
                    target=_serve, args=(self._tasks, self._idle), name=self._name, daemon=True
                )
                thread.start()
                self._threads.append(thread)
            try:
                _unfinished[future] = self._tasks
                self._tasks.put((future, partial(function, *args, **kwargs)))
            except BaseException:  # Ctrl-C: Python must not wait at exit for a task that was never queued
                _unfinished.pop(future, None)
                raise
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._process != os.getpid():
            self._reset()
        with self._lock:
            self._is_shut_down = True
        if cancel_futures:
            for future, queue in _unfinished.copy().items():
                if queue is self._tasks:
                    future.cancel()
        self._tasks.put(None)
        if wait:
            for thread in self._threads:
                thread.join()


def _serve(tasks: SimpleQueue[_Task | None], idle: threading.Semaphore) -> None:
    while task := tasks.get():
        future = task[0]
        _run(*task)
        del task  # so that an idle thread keeps nothing alive
        _unfinished.pop(future, None)
        del future
        idle.release()
    tasks.put(None)  # for the pool's next thread


def _run(future: Future[Any], function: Callable[[], object]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            result = function()
        except BaseException as error:
            future.set_exception(error)
            del future  # the error's traceback holds this frame, which would make a cycle
        else:
            future.set_result(result)


@atexit.register
def _finish_tasks() -> None:
    """Runs after the program's own threads have ended. A task cut off inside native code could crash."""
    while _unfinished:
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
