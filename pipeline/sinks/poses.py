"""Poses as JSON Lines, CSV and COCO results."""

import csv
import io
import json
import os
import re
from collections.abc import Generator
from itertools import chain
from pathlib import Path, PurePath

import numpy as np

from vulcam.errors import UsageError
from vulcam.pipeline.body import KEYPOINTS
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.sinks.table import TableSink

_DECIMALS = 4
_TIME_DECIMALS = 6


def _numbers(pose: Pose) -> tuple[float, list[list[float]]]:
    """The score and the keypoints, rounded and finite: JSON has no NaN."""
    table = np.empty((len(pose.keypoints) + 1, 3))
    table[0], table[1:] = pose.score, pose.keypoints
    table[~np.isfinite(table).all(axis=1)] = 0
    (score, *_), *keypoints = table.round(_DECIMALS).tolist()
    return score, keypoints


def _json_line(record: object) -> bytes:
    return json.dumps(record).encode() + b"\n"


class JsonLinesSink(TableSink):
    """A line for each frame."""

    def lines(self, source: str, result: Result) -> bytes:
        poses = []
        for pose in result.poses:
            score, keypoints = _numbers(pose)
            poses.append({"id": pose.id, "score": score, "keypoints": keypoints})
        return _json_line(
            {
                "source": source,
                "frame": result.index,
                "time": round(result.timestamp, _TIME_DECIMALS),
                "width": result.width,
                "height": result.height,
                "poses": poses,
            }
        )


class CsvSink(TableSink):
    """A row for each person in each frame."""

    _COLUMNS = (
        *("source", "frame", "time", "width", "height", "id", "score"),
        *(f"{keypoint}_{value}" for keypoint in KEYPOINTS for value in ("x", "y", "score")),
    )
    header = f"{','.join(_COLUMNS)}\r\n".encode("utf-8-sig")  # Excel needs the mark to read UTF-8.

    def lines(self, source: str, result: Result) -> bytes:
        if source.lstrip().startswith(("=", "+", "-", "@")):
            source = f"./{source}"  # It is the same file, and no longer a formula.
        frame = [source, result.index, round(result.timestamp, _TIME_DECIMALS), result.width, result.height]
        text = io.StringIO()
        rows = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        for pose in result.poses:
            score, keypoints = _numbers(pose)
            rows.writerow([*frame, pose.id, score, *(value for keypoint in keypoints for value in keypoint)])
        return text.getvalue().encode(errors="backslashreplace")


def coco_image_id(source: str | os.PathLike[str]) -> int:
    """139 for `000000000139.jpg`, and for `COCO_val2014_000000000139.jpg`."""
    digits = re.search(r"[0-9]+$", PurePath(source).stem)
    if not digits:
        raise UsageError(f"{source} has no COCO image id. Name it like 000000000139.jpg, or use --json.")
    return int(digits[0])


class CocoSink(TableSink):
    """COCO's keypoint results. An array needs its end, so the partial file has one annotation to a line."""

    def _open_stream(self) -> io.FileIO:
        raise UsageError(f"COCO results cannot go to {self.path}. Name a file, or use --json.")

    def lines(self, source: str, result: Result) -> bytes:
        image = {"image_id": coco_image_id(source), "category_id": 1}
        return b"".join(
            _json_line(
                {**image, "keypoints": [value for point in keypoints for value in point], "score": score}
            )
            for score, keypoints in map(_numbers, result.poses)
        )

    @classmethod
    def read_back(cls, path: Path) -> Generator[bytes, None, None]:
        return (line.removeprefix(b",") for line in super().read_back(path) if line not in (b"[\n", b"]\n"))

    def _stop(self, finished: bool) -> None:
        super()._stop(finished)
        if finished:
            lines = enumerate(self.read_back(self.partial))
            self._rewrite(b"[\n", chain((b"," + line if place else line for place, line in lines), [b"]\n"]))
