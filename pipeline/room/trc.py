"""`TrcSink`: each person's keypoints as the markers of a .trc file, which OpenSim reads."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.detections import Floats
from vulcam.models.vectors import Array
from vulcam.pipeline.capture.take import RoomPose, Take
from vulcam.pipeline.sinks.people_files import PeopleFileSink, PersonClip
from vulcam.pipeline.sinks.registry import SINKS

logger = logging.getLogger(__name__)

_HEADINGS = "DataRate CameraRate NumFrames NumMarkers Units OrigDataRate OrigDataStartFrame OrigNumFrames"
_SAME_TIME = 0.05  # of the time between two takes: so near to one, a frame needs nothing of the other


class TrcSink(PeopleFileSink):
    """Metres, with Y up and the floor at 0.

    An unknown marker is NaN: OpenSim refuses an empty last cell.
    """

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        SINKS["trc"].check_name(Path(path))
        super().__init__(path, overwrite=overwrite)
        self._markers: dict[str, int] = {}  # their rows, which the first take with anybody in it settles
        self._present: set[int] = set()
        self._takes = 0

    def _rows(self, result: Take) -> dict[int, Floats]:
        """The markers' places, and then the take's number."""
        if result.poses and not self._markers:
            names = [_marker(name) for name in result.poses[0].skeleton.names]
            if hand := result.skeletons.get("hands"):
                names += [_marker(name, side) for side in SIDES for name in hand.names]
            self._markers = {name: row for row, name in enumerate(dict.fromkeys(names))}
        # Someone who has just been lost gets a row of NaN, or the gap would be filled in.
        present, before = {pose.id for pose in result.poses}, self._present
        rows = {id: np.full((len(self._markers), 3), np.nan, np.float32) for id in sorted(present | before)}
        self._present = present
        for thing in (*result.poses, *result.hands):
            if (person := thing.owner if thing.side else thing.id) in rows:
                self._fill(rows[person], thing)
        self._takes += 1
        return {id: np.append(row, np.float32(self._takes)) for id, row in rows.items()}

    def _fill(self, row: Floats, thing: RoomPose) -> None:
        for name, (*place, score) in zip(thing.skeleton.names, thing.y_up().tolist(), strict=True):
            if score and (marker := self._markers.get(_marker(name, thing.side))) is not None:
                row[marker] = place

    def _save(self, file: IO[bytes], clip: PersonClip) -> None:
        count, rate = len(self._markers), clip.rate
        known = np.concatenate([np.isfinite(values[:, ::3]).sum(axis=1) for _, values in _places(clip)])
        frames = int(known.nonzero()[0].max(initial=0)) + 1  # It ends with the last that has a marker.
        if gaps := int((known[:frames] < count).sum()):
            logger.info(
                "%s, id %d: in %d of %d frames, markers that were not measured are NaN.",
                *(self.path, clip.id, gaps, frames),
            )
        header: list[Iterable[object]] = [
            ["PathFileType", 4, "(X/Y/Z)", _marker(self.path.name)],
            _HEADINGS.split(),
            [rate, rate, frames, count, "m", rate, 1, frames],
            ["Frame#", "Time", *(f"{name}\t\t" for name in self._markers)],
            ["", "", *(f"{axis}{number}" for number in range(1, count + 1) for axis in "XYZ")],
            [],
        ]
        file.writelines(map(_line, header))
        for first, values in _places(clip):
            for frame, row in zip(range(first, frames), values.tolist(), strict=False):
                cells = (f"{value:.4f}".replace("nan", "NaN") for value in row)
                file.write(_line([frame + 1, f"{clip.start + frame / rate:.6f}", *cells]))


def _places(clip: PersonClip) -> Iterator[tuple[int, Array]]:
    """Each chunk's first frame, and its frames x coordinates."""
    for first, before, after, share, is_unseen in clip.chunks():
        values = before + share * (after - before)
        # Across a gap, a share is of all its takes, or of those in its last half second.
        near = _SAME_TIME / (after[:, -1:] - before[:, -1:]).clip(1, max(clip.rate / 2, 1))
        nearest = np.where(share < near, before, np.where(share > 1 - near, after, np.nan))
        values = np.where(is_unseen[:, None], np.nan, np.where(np.isnan(values), nearest, values))
        yield first, values[:, :-1]


def _marker(name: str, side: str | None = None) -> str:
    """A decoder may name its keypoints anyhow, and white space would end the cell."""
    return re.sub(r"\s", "_", f"{side}_hand_{name}" if side else name)


def _line(cells: Iterable[object]) -> bytes:
    return ("\t".join(map(str, cells)) + "\n").encode(errors="replace")
