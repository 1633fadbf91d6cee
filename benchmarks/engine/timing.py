"""The contest on one case: find each engine's best setting, then time the engines in turns."""

import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.clock import CAMERA_PERIOD
from benchmarks.engine.cases import Case
from benchmarks.engine.contender import Contender, ContenderError

LARGEST_ERROR = 1e-2
SETTLING = 2.5  # Before the paced calls, in units of the time that is measured.


@dataclass(frozen=True)
class Timing:
    median: float
    p99: float
    calls: int


@dataclass
class Entry:
    """One setting's record. Only an engine's best setting has timings."""

    engine: str
    setting: str
    device: str | None = None
    error: float | None = None
    failure: str | None = None
    trial: float | None = None
    gpu_milliseconds: float | None = None
    timings: dict[str, Timing] = field(default_factory=dict)


def contest(case: Case, contenders: Sequence[Contender], seconds: float) -> list[Entry]:
    entries = {contender: Entry(contender.engine, contender.setting) for contender in contenders}

    def ask(contender: Contender, method: str, *arguments: object) -> Any:
        """None, once the contender has failed."""
        try:
            return None if entries[contender].failure else contender.call(method, *arguments)
        except ContenderError as error:
            entries[contender].failure = str(error)
            return None

    def load(contender: Contender) -> None:
        entry = entries[contender]
        entry.device, entry.error = ask(contender, "load", case) or (None, None)
        if entry.error is not None and entry.error > LARGEST_ERROR:
            entry.failure = f"error {entry.error:.1e}"

    def take_turns(players: list[Contender], seconds: float) -> dict[Contender, list[float]]:
        """Forwards and then backwards, so that a drifting clock favours nobody."""
        samples = defaultdict(list)
        for contender in players + players[::-1]:
            samples[contender] += ask(contender, "time", seconds / 2) or []
        return {contender: times for contender, times in samples.items() if not entries[contender].failure}

    with ThreadPoolExecutor(len(contenders)) as pool:
        list(pool.map(load, contenders))

    # The GPU's clock has fallen while they compiled, and whoever came first would seem three times as slow.
    take_turns(list(contenders), seconds / len(contenders))
    trials = {c: statistics.median(times) for c, times in take_turns(list(contenders), seconds / 12).items()}
    best: dict[str, Contender] = {}
    for contender in sorted(trials, key=trials.__getitem__):
        entries[contender].trial = trials[contender]
        best.setdefault(contender.engine, contender)
    finalists = list(best.values())

    def record(contender: Contender, schedule: str, times: list[float]) -> None:
        median, p99 = np.percentile(times, [50, 99]).tolist()
        entries[contender].timings[schedule] = Timing(median, p99, len(times))

    for contender, times in take_turns(finalists, seconds / 3).items():
        record(contender, "back to back", times)
    for contender in finalists:
        try:
            entries[contender].gpu_milliseconds = contender.call("gpu_milliseconds")
        except ContenderError as error:
            print(f"{case.name}: no GPU time from {contender.engine}: {error}")
    time.sleep(seconds)  # The first engine follows the burst above, and needs longer to settle.
    for contender in finalists:
        if times := ask(contender, "time", seconds, CAMERA_PERIOD, SETTLING * seconds):
            record(contender, "paced", times)
    return list(entries.values())
