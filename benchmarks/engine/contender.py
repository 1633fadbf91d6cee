"""One engine at one setting, in a process of its own, where a crash or a hang harms nobody else."""

import multiprocessing
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.clock import time_calls
from benchmarks.engine.cases import Case
from benchmarks.engine.peers import ENGINES

WARM_UP_CALLS = 3


class ContenderError(Exception):
    pass


class Contender:
    """Calls the methods of a `_Bench` in the other process, which is started again if it is lost."""

    def __init__(self, engine: str, setting: str, timeout: float) -> None:
        self.engine, self.setting, self._timeout = engine, setting, timeout
        self._start()

    def call(self, method: str, *arguments: object) -> Any:
        if not self._process.is_alive():
            self._start()
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(self._timeout):
                self.stop()
                raise ContenderError(f"no answer in {self._timeout:g} s")
            failure, value = self._connection.recv()
        except (EOFError, OSError):
            self.stop()
            raise ContenderError(f"crashed with exit code {self._process.exitcode}") from None
        if failure:
            raise ContenderError(failure)
        return value

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, self.engine, self.setting), daemon=True)
        self._process.start()
        far_end.close()


class _Bench:
    def __init__(self, engine: str, setting: str) -> None:
        self._build = ENGINES[engine].settings[setting]

    def load(self, case: Case) -> tuple[str, float]:
        """The device's name, and the error, judged after other inputs so that a stale replay would show."""
        if hasattr(self, "_runner"):
            self._runner.close()
            del self._runner
        self._runner, self._inputs = self._build(case), case.inputs
        for _ in range(WARM_UP_CALLS):
            self._runner.run({name: -array for name, array in case.inputs.items()})
        return self._runner.device, case.error(self._runner.run(case.inputs))

    def time(self, seconds: float, period: float = 0, settling: float = 0) -> list[float]:
        return time_calls(partial(self._runner.run, self._inputs), seconds, period, settling)

    def gpu_milliseconds(self) -> float | None:
        measure = self._runner.gpu_milliseconds
        return measure(self._inputs) if measure else None


def _serve(connection: Connection, engine: str, setting: str) -> None:
    bench = _Bench(engine, setting)
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((None, getattr(bench, method)(*arguments)))
        except Exception as error:
            connection.send((f"{type(error).__name__}: {' '.join(str(error).split())[:200]}", None))
