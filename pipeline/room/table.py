"""`TakeCsvSink`: takes for a spreadsheet."""

import csv
import os
from collections.abc import Mapping, Sequence
from typing import Any

from vulcam.models.angles import has_angle
from vulcam.models.coco import COCO
from vulcam.models.skeleton import Skeleton
from vulcam.pipeline.capture.take import RoomPose, Take
from vulcam.pipeline.sinks.table import TableSink
from vulcam.pipeline.sinks.table_formats import csv_header, csv_lines, source_cell

_PREFIXES = {"poses": "", "hands": "hand_"}
_CELLS = ("x", "y", "z", "score")


class TakeCsvSink(TableSink):
    """A row for each person and each hand in each take. The x, y and z of an unknown keypoint are empty."""

    has_header = True

    def __init__(self, path: str | os.PathLike[str], *, angles: Sequence[str] = (), **options: Any) -> None:
        """Each joint in `angles` gets a column at the end."""
        super().__init__(path, **options)
        self._angles = angles
        self._skeletons: Mapping[str, Skeleton] = {"poses": COCO}

    def header(self) -> bytes:
        names = ["source", "frame", "time", "id", "score"]
        for kind, skeleton in self._skeletons.items():
            names += ["kind", "side", "owner"] * (kind == "hands")
            names += [f"{_PREFIXES[kind]}{name}_{cell}" for name in skeleton.names for cell in _CELLS]
        return csv_header([*names, *(f"{joint}_angle" for joint in self._angles)])

    def lines(self, source: str, result: Any) -> bytes:
        take: Take = result
        known = {**self._skeletons, **take.skeletons}
        self._skeletons = {kind: known[kind] for kind in _PREFIXES if kind in known}
        record, rows = take.to_dict(), []
        for kind in self._skeletons:
            for thing, plain in zip(getattr(take, kind), record.get(kind, ()), strict=True):
                first = source_cell(source), record["frame"], record["time"], plain["id"], plain["score"]
                rows.append([*first, *self._cells(kind, thing, plain["room"])])
        return csv_lines(rows, csv.QUOTE_NONNUMERIC)

    def _cells(self, own_kind: str, thing: RoomPose, room: list[list[float]]) -> list[object]:
        cells: list[object] = []
        for kind, skeleton in self._skeletons.items():
            cells += [own_kind.removesuffix("s"), thing.side, thing.owner] * (kind == "hands")
            if kind == own_kind:
                cells += [cell for point in room for cell in (point if point[3] else (None, None, None, 0))]
            else:
                cells += [None] * len(_CELLS) * len(skeleton)
        angles = (thing.angle(joint) if has_angle(thing.skeleton, joint) else None for joint in self._angles)
        return [*cells, *(angle and round(angle, 2) for angle in angles)]
