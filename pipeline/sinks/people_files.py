"""`PeopleFileSink`: a file for each person, resampled to an even rate."""

import logging
import os
import re
import tempfile
from abc import abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vulcam.models.vectors import Array
from vulcam.pipeline.frame import USUAL_INTERVAL
from vulcam.pipeline.sinks.clashes import folded
from vulcam.pipeline.sinks.file import FileSink, partial_name, writing
from vulcam.pipeline.sinks.timeline import Timeline

logger = logging.getLogger(__name__)

_SHORTEST_STAY = 1.0  # seconds, for all but the person who is seen longest
_LONGEST_LEAD = 60.0  # seconds for which the others' files wait for them, so that a long clip's stay small
_LONGEST_PAUSE = 60.0  # seconds between two frames; more is a clock that jumped, or a computer that slept
_HIGHEST_RATE = 1000
_TICKS = 1_000_000  # a second
_CHUNK_FRAMES = 1024


def person_path(path: Path, id: int) -> Path:
    return path.with_stem(f"{path.stem}-{id}")


def main_name(name: str) -> str | None:
    """The name `a.bvh` for `a-ID.bvh`, and None for a name of another form."""
    parts = re.fullmatch(r"(.+)-[1-9][0-9]*(\.[^.]+)", name, re.DOTALL)
    return parts[1] + parts[2] if parts else None


def people_files_in(folder: Path) -> dict[str | None, list[Path]]:
    """By the folded name `a.bvh`, the files named `a-ID.bvh` or `a-ID.bvh.partial`, whoever wrote them."""
    found = defaultdict(list)
    for path in sorted(folder.glob("*-*")):
        found[main_name(folded(path.name).removesuffix(".partial"))].append(path)
    return found


def even_rate(times: ArrayLike) -> int:
    """The whole number of frames a second that is nearest to the usual one. Dropped frames do not count."""
    intervals = np.diff(times)
    usual = np.quantile(intervals, 0.5, method="lower") if len(intervals) else USUAL_INTERVAL
    # The median alone is not exact enough, since some files round their times to milliseconds.
    near = intervals[abs(intervals - usual) < usual / 2]
    return min(max(round(1 / float(near.mean() if len(near) else usual)), 1), _HIGHEST_RATE)


def _longest_short_gap(rate: int) -> float:
    """Seconds. Across a longer gap, a person is not interpolated."""
    return max(0.5, 1.5 / rate)


class FrameChunk(NamedTuple):
    """Consecutive frames of a file. Each is `before + share * (after - before)`."""

    first: int  # the number of its first frame in the file
    before: Array  # frames x values: the person's recorded rows on either side of each frame's time
    after: Array
    share: Array  # frames x 1. In a long gap it stays 0 until the last half second.
    is_unseen: NDArray[np.bool_]  # before the person first appears, and within a long gap


@dataclass
class _Sightings:
    times: "array[float]" = field(default_factory=lambda: array("d"))
    places: "array[int]" = field(default_factory=lambda: array("q"))  # of the rows, as bytes into the spool
    row_bytes: int = 0

    def frames(self, rate: int) -> int:
        """For how long the person was seen. Dropped frames and other short gaps count too."""
        gaps = np.diff(self.times)
        return 1 + round(float(np.where(gaps <= _longest_short_gap(rate), gaps * rate, 1).sum()))


class PersonClip:
    """One person's file: `frames` at `rate` a second, the first at `start` seconds into the clip."""

    def __init__(self, id: int, seen: _Sightings, spool: IO[bytes], rate: int, *, is_main: bool) -> None:
        self.id, self.rate, self._seen, self._spool = id, rate, seen, spool
        first = 0 if is_main or seen.times[0] <= _LONGEST_LEAD else round(seen.times[0] * rate)
        self.start, self.frames = first / rate, round(seen.times[-1] * rate) - first + 1

    def chunks(self) -> Iterator[FrameChunk]:
        seen, frame = np.array(self._seen.times), 1 / self.rate
        for first in range(0, self.frames, _CHUNK_FRAMES):
            times = self.start + np.arange(first, min(first + _CHUNK_FRAMES, self.frames)) * frame
            after = np.searchsorted(seen, times).clip(max=len(seen) - 1)
            before = (after - 1).clip(0)
            begins = np.maximum(seen[before], seen[after] - _longest_short_gap(self.rate))
            share = ((times - begins) / (seen[after] - begins).clip(1 / _TICKS)).clip(0, 1)
            is_far = np.minimum(abs(times - seen[before]), abs(times - seen[after])) > frame / 2
            is_unseen = is_far & ((begins > seen[before]) | (after == 0))
            wanted, where = np.unique([before, after], return_inverse=True)
            rows = np.array([self._row(each) for each in wanted.tolist()], np.float64)[where.reshape(2, -1)]
            yield FrameChunk(first, rows[0], rows[1], share[:, None], is_unseen)

    def _row(self, number: int) -> NDArray[np.float32]:
        self._spool.seek(self._seen.places[number])
        return np.frombuffer(self._spool.read(self._seen.row_bytes), np.float32)


class PeopleFileSink(FileSink):
    """`a.bvh` is whoever is seen longest, and others who stay for a second get `a-ID.bvh`.

    That is known only at the end, so until then each person's rows wait in a temporary file.
    """

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        super().__init__(path, overwrite=overwrite)
        with writing(self.path):  # The system's own folder may be in memory.
            self._spool = tempfile.TemporaryFile(dir=self.path.parent)  # noqa: SIM115 (`_stop` closes it)
        self._people: dict[int, _Sightings] = defaultdict(_Sightings)
        self._timeline, self._tick, self._times = Timeline(Fraction(1, _TICKS)), 0, array("d")
        self._source, self._saved = "", list[Path]()

    @abstractmethod
    def _rows(self, result: Any) -> Mapping[int, ArrayLike]:
        """By id, the numbers to keep of each person in a frame. A person's are always equally many."""

    @abstractmethod
    def _save(self, file: IO[bytes], clip: PersonClip) -> None: ...

    def write(self, source: str, result: Any) -> None:
        """It takes a `Result`, or whatever else has a `timestamp` and suits `_rows`."""
        self._source, tick = source, self._timeline.tick(result.timestamp, USUAL_INTERVAL)
        step, self._tick = (tick - self._tick) / _TICKS, tick
        now = self._times[-1] + (step if step <= _LONGEST_PAUSE else USUAL_INTERVAL) if self._times else 0.0
        self._times.append(now)
        with writing(self.path):
            for id, row in self._rows(result).items():
                place, size = self._spool.tell(), self._spool.write(np.asarray(row, np.float32).tobytes())
                seen = self._people[id]
                seen.times.append(now)
                seen.places.append(place)
                seen.row_bytes = size

    def close(self, *, finished: bool = True) -> None:
        """A batch, which calls `stop` instead, knows from its record which older files it may remove."""
        was_open = self._is_open
        super().close(finished=finished)
        if was_open and finished and (older := [x for x in self._other_people() if x not in self._saved]):
            logger.warning(
                "Not from this recording, but named like its files: %s.", ", ".join(map(str, older))
            )

    def _stop(self, finished: bool) -> None:
        with self._spool:
            if finished and not self._people:
                logger.warning("Nobody was seen in %s, so %s is not written.", self._source, self.path)
            rate = even_rate(self._times)
            ranked = sorted(self._people.items(), key=lambda person: -person[1].frames(rate))
            for place, (id, seen) in enumerate(ranked):
                if place and seen.frames(rate) < _SHORTEST_STAY * rate:
                    left_out = len(ranked) - place
                    logger.info("%s leaves out those seen for under a second: %d.", self.path, left_out)
                    break
                path = person_path(self.path, id) if place else self.path
                clip = PersonClip(id, seen, self._spool, rate, is_main=not place)
                with partial_name(path).open("wb" if self._overwrite else "xb") as file:
                    self._save(file, clip)
                self._saved.append(path)
                if clip.start:
                    logger.info("%s begins %.2f s into the clip.", path, clip.start)

    def _renames(self) -> dict[Path, Path]:
        return {partial_name(path): path for path in self._saved}

    def _names(self) -> tuple[Path, ...]:
        """Any id may turn up, and a refusal at the end would waste the recording."""
        return *super()._names(), *self._other_people()

    def _other_people(self) -> list[Path]:
        return people_files_in(self.path.parent)[folded(self.path.name)]
