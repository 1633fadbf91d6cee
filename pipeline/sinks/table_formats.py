"""Results as JSON Lines, CSV, COCO results and MOTChallenge text."""

import csv
import io
import json
import os
import re
from collections.abc import Generator, Iterable, Sequence
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from vulcam.errors import OutputError, UsageError
from vulcam.models.coco import COCO, COCO_CATEGORY_IDS
from vulcam.models.families.mediapipe.fields import table_values
from vulcam.models.families.mediapipe.skeletons import BODY, HAND, PART_SKELETONS
from vulcam.pipeline.measuring.joint_poses import feet_by_id, pose_with
from vulcam.pipeline.result import DetectedObject, Pose, Result
from vulcam.pipeline.sinks.table import TableSink
from vulcam.pipeline.values import Cell, cells_of, column_names

_FORMULA_STARTS = ("=", "+", "-", "@")
_PART_CATEGORIES = {"hands": 101, "faces": 102}  # beside other kinds; COCO's own end at 90


def _json_line(record: object) -> bytes:
    return json.dumps(record).encode() + b"\n"


class JsonLinesSink(TableSink):
    """A line for each frame."""

    def lines(self, source: str, result: Result) -> bytes:
        return _json_line({"source": source, **result.to_dict()})


class _Columns(NamedTuple):
    """The columns of a CSV file that hold one key of a thing's JSON."""

    key: str
    names: list[str]
    kind: str | None = None  # where they hold points, of this kind of thing alone


class CsvSink(TableSink):
    """A row for each thing in each frame. The first result that holds anything settles the columns."""

    has_header = True
    _FIRST_COLUMNS = ("source", "frame", "time", "width", "height", "id", "score")

    _columns: list[_Columns] | None = None
    _value_cells: Sequence[Cell] = ()
    _latest = Result(0, 0, 0, 0, outputs=("poses",))

    def __init__(self, path: str | os.PathLike[str], *, angles: Sequence[str] = (), **options: Any) -> None:
        """Each joint in `angles` gets a column at the end."""
        super().__init__(path, **options)
        self._angles = angles

    def header(self) -> bytes:
        columns = self._columns or _columns_for(self._latest)
        names = [*self._FIRST_COLUMNS, *(name for each in columns for name in each.names)]
        angles = [f"{joint}_angle" for joint in self._angles]
        names += [*column_names(self._value_cells, names + angles).values(), *angles]
        return csv_header(names)

    def lines(self, source: str, result: Result) -> bytes:
        record = result.to_dict()
        frame = [source_cell(source), *(record[key] for key in self._FIRST_COLUMNS[1:5])]
        things = [(kind, thing) for kind in result.kinds for thing in record[kind]]
        if self._columns is None:
            self._latest = result
            self._columns = _columns_for(result) if things else None
            cells = [(name, at) for name, shape in result.value_shapes.items() for at in np.ndindex(shape)]
            cells += [cell for _, thing in things for cell in cells_of(table_values(thing))]
            self._value_cells = [*dict.fromkeys(cells)]
        feet = feet_by_id(result)
        angles = [
            _angles_of(thing, feet.get(thing.id) if kind == "poses" else None, self._angles)
            for kind in result.kinds
            for thing in getattr(result, kind)
        ]
        rows = (
            [*frame, *self._cells(kind, thing), *more]
            for (kind, thing), more in zip(things, angles, strict=True)
            if not _is_only_a_guess(thing)
        )
        return csv_lines(rows, csv.QUOTE_NONNUMERIC)

    def _cells(self, kind: str, thing: dict[str, Any]) -> list[object]:
        thing = {**thing, "kind": kind.removesuffix("s"), "label": as_text(thing.get("label", ""))}
        cells, unwritten = [thing["id"], thing["score"]], {"keypoints" if "keypoints" in thing else "label"}
        for key, names, of_kind in self._columns or ():
            value = thing.get(key) if of_kind in (None, kind) else None
            if value is None:
                cells += [None] * len(names)
                continue
            values = [*chain.from_iterable(value)] if of_kind else value if key == "box" else [value]
            cells += values
            unwritten -= {key} if len(values) == len(names) else set()
        own = cells_of(table_values(thing))
        cells += [
            as_text(each) if isinstance(each := own.pop(cell, None), str) else each
            for cell in self._value_cells
        ]
        if unwritten or own:
            raise OutputError(
                f"{self.path} has no columns for these {kind}, unlike those before. Use --json."
            )
        return cells


def _is_only_a_guess(thing: dict[str, Any]) -> bool:
    """Bridged across a long gap. No column could say so, and its keypoints would plot as if measured."""
    return "bridged" in thing and "keypoints" in thing and not any(score for *_, score in thing["keypoints"])


def _columns_for(result: Result) -> list[_Columns]:
    """What follows the score. Each kind's keypoints have columns of their own, and world points come last."""
    kinds = result.kinds or ("poses",)
    skeletons = {**PART_SKELETONS, **result.part_skeletons, **result.skeletons}
    # A user's decoder offers poses and objects. With no skeleton, it has given only objects.
    if "objects" not in kinds:
        skeletons.setdefault("poses", COCO)
    columns, worlds = [], []
    for kind in (kind for kind in kinds if kind in skeletons):
        prefix, skeleton = "" if kind == "poses" else f"{kind.removesuffix('s')}_", skeletons[kind]
        names = [f"{prefix}{name}_{value}" for name in skeleton.names for value in ("x", "y", "score")]
        columns.append(_Columns("keypoints", names, kind))
        things = getattr(result, kind)
        if things[0].world is not None if things else skeleton.names in (BODY.names, HAND.names):
            names = [f"{prefix}{name}_world_{axis}" for name in skeleton.names for axis in "xyz"]
            worlds.append(_Columns("world", names, kind))
    if kinds != ("poses",):
        keys = ["side", "owner"] if PART_SKELETONS.keys() & kinds else []
        others = [_Columns(key, [key]) for key in ("kind", "class_id", "label")]
        others += [_Columns("box", ["x0", "y0", "x1", "y1"]), *(_Columns(key, [key]) for key in keys)]
        first = int("poses" in kinds and "poses" in skeletons)
        columns[first:first] = others
    return columns + worlds


def _angles_of(thing: Pose | DetectedObject, feet: Pose | None, joints: Sequence[str]) -> list[float | None]:
    """None where the joint is unsure, or is not one of this kind of thing. `feet` is the pose with those."""
    angles = (pose.angle(joint) if (pose := pose_with(joint, thing, feet)) else None for joint in joints)
    return [angle and round(angle, 2) for angle in angles]


def source_cell(source: str) -> str:
    """The same file, under a name that a spreadsheet does not take for a formula."""
    return f"./{source}" if source.lstrip().startswith(_FORMULA_STARTS) else source


def csv_header(names: Iterable[str]) -> bytes:
    """With the mark that Excel needs to read UTF-8."""
    return "\ufeff".encode() + csv_lines([map(as_text, names)], csv.QUOTE_MINIMAL)


def as_text(text: str) -> str:
    """So that a spreadsheet does not take it for a formula."""
    text = " ".join(text.splitlines())
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def csv_lines(rows: Iterable[Iterable[object]], quoting: Any) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def coco_image_id(source: str | os.PathLike[str]) -> int:
    """139 for `000000000139.jpg`, and for `COCO_val2014_000000000139.jpg`."""
    digits = re.search(r"[0-9]+$", PurePath(source).stem)
    if not digits:
        raise UsageError(f"{source} has no COCO image id. Name it like 000000000139.jpg, or use --json.")
    return int(digits[0])


class CocoSink(TableSink):
    """COCO's keypoints or boxes. An array needs its end, so a partial file has a line each."""

    def _open_stream(self) -> io.FileIO:
        raise UsageError(f"COCO results cannot go to {self.path}. Name a file, or use --json.")

    def lines(self, source: str, result: Result) -> bytes:
        image, record = {"image_id": coco_image_id(source)}, result.to_dict()
        categories = _PART_CATEGORIES if len(result.kinds) > 1 else {}
        things = ((thing, categories.get(kind, 1)) for kind in result.kinds for thing in record[kind])
        return b"".join(_json_line(image | _annotation(*pair)) for pair in things)

    @classmethod
    def read_back(cls, path: Path) -> Generator[bytes, None, None]:
        return (line.removeprefix(b",") for line in super().read_back(path) if line not in (b"[\n", b"]\n"))

    def _stop(self, finished: bool) -> None:
        super()._stop(finished)
        if finished:
            lines = enumerate(self.read_back(self.partial))
            self._rewrite(
                chain([b"[\n"], (b"," + line if place else line for place, line in lines), [b"]\n"])
            )


def _annotation(thing: dict[str, Any], keypoints_category: int) -> dict[str, Any]:
    if "keypoints" in thing:
        return {
            "category_id": keypoints_category,
            "keypoints": [*chain.from_iterable(thing["keypoints"])],
            "score": thing["score"],
            **{key: thing[key] for key in ("side", "owner") if key in thing},
        }
    x0, y0, x1, y1 = thing["box"]
    category = COCO_CATEGORY_IDS.get((thing["class_id"], thing["label"]))
    box = [x0, y0, round(x1 - x0, 4), round(y1 - y0, 4)]
    return {"category_id": category or thing["class_id"] + 1, "bbox": box, "score": thing["score"]}


class MotSink(TableSink):
    """MOTChallenge text, as TrackEval reads: frame from 1, id, left, top, width, height, score, -1, -1, -1.

    Each kind of thing has ids of its own, so the file holds one kind: the result's `main_kind`.
    """

    def lines(self, source: str, result: Result) -> bytes:
        lines = []
        for thing in getattr(result, result.main_kind):
            left, top, right, bottom = thing.box.tolist()
            box = ",".join(f"{value:.2f}" for value in (left, top, right - left, bottom - top))
            lines.append(f"{result.index + 1},{thing.id},{box},{thing.score:.4f},-1,-1,-1\n")
        return "".join(lines).encode()
