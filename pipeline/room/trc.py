"""`TrcSink`: each person's keypoints as the markers of a .trc file, which OpenSim reads."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.detections import Floats
from vulcam.pipeline.capture.take import RoomPose, Take
from vulcam.pipeline.sinks.people_files import PeopleFileSink, PersonClip
from vulcam.pipeline.sinks.registry import SINKS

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

    def _rows(self, result: Take) -> dict[int, Floats]:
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
        return rows

    def _fill(self, row: Floats, thing: RoomPose) -> None:
        for name, (*place, score) in zip(thing.skeleton.names, thing.y_up().tolist(), strict=True):
            if score and (marker := self._markers.get(_marker(name, thing.side))) is not None:
                row[marker] = place

    def _save(self, file: IO[bytes], clip: PersonClip) -> None:
        count, rate, frames = len(self._markers), clip.rate, clip.frames
        header: list[Iterable[object]] = [
            ["PathFileType", 4, "(X/Y/Z)", _marker(self.path.name)],
            _HEADINGS.split(),
            [rate, rate, frames, count, "m", rate, 1, frames],
            ["Frame#", "Time", *(f"{name}\t\t" for name in self._markers)],
            ["", "", *(f"{axis}{number}" for number in range(1, count + 1) for axis in "XYZ")],
            [],
        ]
        file.writelines(map(_line, header))
        for first, before, after, share, is_unseen in clip.chunks():
            values = before + share * (after - before)
            nearest = np.where(share < _SAME_TIME, before, np.where(share > 1 - _SAME_TIME, after, np.nan))
            values = np.where(is_unseen[:, None], np.nan, np.where(np.isnan(values), nearest, values))
            for frame, row in enumerate(values.tolist(), first):
                cells = (f"{value:.4f}".replace("nan", "NaN") for value in row)
                file.write(_line([frame + 1, f"{clip.start + frame / rate:.6f}", *cells]))


def _marker(name: str, side: str | None = None) -> str:
    """A decoder may name its keypoints anyhow, and white space would end the cell."""
    return re.sub(r"\s", "_", f"{side}_hand_{name}" if side else name)


def _line(cells: Iterable[object]) -> bytes:
    return ("\t".join(map(str, cells)) + "\n").encode(errors="replace")
