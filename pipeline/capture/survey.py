"""A first pass over the start of files, for what every take needs: their offsets, the unit and the floor."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.errors import SourceError, and_list
from vulcam.pipeline.cameras.alignment import fitted_cameras, motion_offsets
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.sound import sound_offsets
from vulcam.pipeline.capture.reconstruction import CHECK_INTERVAL, Reconstructor
from vulcam.pipeline.capture.timing import Synchroniser
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.result import Result
from vulcam.pipeline.sources.span import TimeSpan
from vulcam.pipeline.sources.video import VideoSource

logger = logging.getLogger(__name__)

# In seconds:
_FIRST_SPAN, _LONGEST_SPAN = 8.0, 64.0  # It reads as much again until the people tell all.
_ENOUGH = 40.0  # with people in two views. What these do not tell, more would hardly.
_JUDGED = 1.5  # with people, after which the views that do not fit from the start are known
_RATE = 30  # frames a second, which are enough to align faster footage by
_MOST_FRAMES = 100 * _RATE  # of each view

#: `Pipeline.streams`, with a first id.
Streams = Callable[[Mapping[int, VideoSource], int], Iterator[tuple[int, Result]]]


class Survey(NamedTuple):
    offsets: list[float]  # seconds to add to each file's results' timestamps to get the first's
    cameras: list[CameraModel]  # turned and resized to the footage
    reconstructor: Reconstructor  # It has the unit and the floor.
    misfits: NDArray[np.bool]  # the views that do not fit at the start


class _Excerpt(VideoSource):
    """It may lie past the file's end. What is wrong with a file is for the second pass to say."""

    def __iter__(self) -> Iterator[Frame]:
        with self, suppress(SourceError):
            yield from super().__iter__()

    def report(self, damage: str, outcome: str) -> None:
        pass


def surveyed(
    streams: Streams, paths: Sequence[Path], names: Sequence[str], cameras: Sequence[CameraModel], slow: float
) -> Survey:
    """It warns of a file that neither sound nor motion aligns, and takes it to start with the first."""
    firsts, strides = zip(*(_first_frame(path, slow) for path in paths), strict=True)
    sounds = [None if each is None else each / slow for each in sound_offsets(paths)]
    guesses = [
        firsts[0].timestamp - first.timestamp if sound is None else sound
        for first, sound in zip(firsts, sounds, strict=True)
    ]
    begins = [first.timestamp + guess for first, guess in zip(firsts, guesses, strict=True)]
    views = [deque[Result](maxlen=_MOST_FRAMES) for _ in paths]
    start, end, last_id = 0.0, _FIRST_SPAN, 0
    while True:
        skips = [max(begins) - begin for begin in begins]  # to where all have begun
        spans = [
            TimeSpan((skip + start) * slow, (skip + end) * slow, every)
            for skip, every in zip(skips, strides, strict=True)
        ]
        latest = [0.0] * len(paths)
        for view, result in streams(dict(enumerate(map(_Excerpt, paths, spans))), last_id + 1):
            latest[view] = result.timestamp + guesses[view] - max(begins)
            if result.poses:
                views[view].append(replace(result, preview=None))  # That would keep its frame.
                last_id = max(last_id, *(pose.id for pose in result.poses))
        results = [[*view] or [first] for view, first in zip(views, firsts, strict=True)]
        fitted = fitted_cameras(cameras, results)
        found = motion_offsets(results, fitted, sounds)
        offsets = [guess if each is None else each for each, guess in zip(found, guesses, strict=True)]
        survey, has_people = _measured(results, names, fitted, offsets)
        has_enough = sorted(map(len, views))[-2] > _ENOUGH * _RATE
        if (has_people and None not in found) or has_enough or sorted(latest)[-2] < end - 1:
            break
        start, end = end, end + min(end, _LONGEST_SPAN)
    unaligned = [
        name
        for name, offset, view, is_misfit in zip(names, found, views, survey.misfits, strict=True)
        if offset is None and view and not is_misfit
    ]
    if unaligned and has_people:
        logger.warning(
            "Neither sound nor motion tells when %s began, so that is taken to be when %s did. If not, "
            "film again, and clap or wave at the start.",
            and_list(unaligned),
            names[0],
        )
    return survey


def _first_frame(path: Path, slow: float) -> tuple[Result, int]:
    """An empty result with its time and size, and every how many frames the survey needs one."""
    with VideoSource(path) as file:
        frame = next(iter(file))
        every = max(int(file.rate * slow / _RATE + 0.01), 1)
        return Result(frame.index, frame.timestamp / slow, frame.width, frame.height), every


def _measured(
    views: Sequence[Sequence[Result]], names: Sequence[str], cameras: list[CameraModel], offsets: list[float]
) -> tuple[Survey, bool]:
    """The survey at these offsets, and whether anybody could be measured."""
    reconstructor = Reconstructor(names, cameras, 1, is_quiet=True)
    synchroniser = Synchroniser(len(views), offsets, is_live=False)
    for view, results in enumerate(views):
        for result in results:
            synchroniser.add(view, result)
        synchroniser.end(view)
    misfits, seconds, last, has_people = ~reconstructor.fit.trusted, 0.0, -np.inf, False
    for instant in synchroniser.due():
        if instant.time - last > CHECK_INTERVAL - 1e-3:
            has_people |= bool(reconstructor.measure(instant, smooth=False).ids)
            seconds, last = seconds + CHECK_INTERVAL, instant.time
            if seconds < _JUDGED:
                misfits = reconstructor.fit.doubted_throughout()
    if reconstructor.layout:
        reconstructor.uprighting.settle(reconstructor.layout.body)
    return Survey(offsets, cameras, reconstructor, misfits), has_people
