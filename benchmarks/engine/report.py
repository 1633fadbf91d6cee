"""Results as Markdown."""

from dataclasses import dataclass

from benchmarks.engine.peers import PORTABLE_PEERS
from benchmarks.engine.timing import Entry

SCHEDULES = ("back to back", "paced")


@dataclass
class Row:
    workload: str
    shape: tuple[int, ...]
    gflop: float
    floor_milliseconds: float
    entries: list[Entry]

    def best(self, engine: str) -> Entry | None:
        timed = (entry for entry in self.entries if len(entry.timings) == len(SCHEDULES))
        return next((entry for entry in timed if entry.engine == engine), None)


def progress(workload: str, entries: list[Entry]) -> str:
    """One line that keeps the medians, should the run be cut short."""
    medians = [
        f"{entry.engine} " + "/".join(f"{timing.median:.2f}" for timing in entry.timings.values())
        for entry in entries
        if entry.timings
    ]
    return f"{workload}: {', '.join(medians) or 'nothing ran'}"


def markdown(rows: list[Row], engines: list[str]) -> str:
    devices = {f"{e.engine}: {e.device}" for row in rows for e in row.entries if e.device}
    failures = [
        f"- {row.workload}, {entry.engine} {entry.setting}: {entry.failure}"
        for row in rows
        for entry in row.entries
        if entry.failure and (entry.engine == "vulcam" or not row.best(entry.engine))
    ]
    header = ["workload", "GFLOP", "floor", "GPU", "error", *engines, "speed-up"]
    table = [header, ["---"] * len(header), *(_cells(row, engines) for row in rows)]
    legend = (
        "Milliseconds, median (99th percentile), back to back / paced at 30 fps. GPU time and error are "
        "Vulcam's. The speed-up is over the faster portable peer."
    )
    lines = [*failures, "", "; ".join(sorted(devices)), legend, "", *(f"| {' | '.join(c)} |" for c in table)]
    return "\n".join(lines)


def _cells(row: Row, engines: list[str]) -> list[str]:
    ours = row.best("vulcam")
    return [
        row.workload,
        f"{row.gflop:.2f}",
        f"{row.floor_milliseconds:.3f}",
        f"{ours.gpu_milliseconds:.2f}" if ours and ours.gpu_milliseconds else "",
        f"{ours.error:.0e}" if ours else "",
        *(_times(row.best(engine)) for engine in engines),
        _speed_up(row),
    ]


def _times(entry: Entry | None) -> str:
    if not entry:
        return "-"
    return " / ".join(f"{t.median:.2f} ({t.p99:.2f})" for t in entry.timings.values()) + f" {entry.setting}"


def _speed_up(row: Row) -> str:
    ours, peers = row.best("vulcam"), [entry for name in PORTABLE_PEERS if (entry := row.best(name))]
    if not ours or not peers:
        return ""
    ratios = (min(peer.timings[s].median for peer in peers) / ours.timings[s].median for s in SCHEDULES)
    return " / ".join(f"{ratio:.1f}x" for ratio in ratios)
