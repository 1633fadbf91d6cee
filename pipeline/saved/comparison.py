"""Tells, in words, how results differ from the ones expected."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from math import isclose

import numpy as np

from vulcam.models.detections import greedy_pairs
from vulcam.models.families.mediapipe.fields import table_values
from vulcam.models.family import KINDS
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.result import DetectedObject, Pose, Result
from vulcam.pipeline.values import cells_of

_SECONDS = 1e-5  # Files hold times to a microsecond.
_NOUNS = {
    "poses": ("person", "people"),
    "hands": ("hand", "hands"),
    "faces": ("face", "faces"),
    "objects": ("object", "objects"),
}

Thing = Pose | DetectedObject


@dataclass(frozen=True)
class _Tolerance:
    pixels: float
    score: float
    iou: float
    sure: float
    ids: bool


def compare_results(
    actual: Result | Iterable[Result],
    expected: Result | Iterable[Result],
    *,
    pixels: float = 1.0,
    score: float = 0.02,
    iou: float = 0.98,
    sure: float = 0.5,
    ids: bool = True,
) -> list[str]:
    """Return a sentence for each difference, so that `assert not compare_results(...)` explains itself.

    Keypoints and objects' boxes may be `pixels` apart; keypoints expected to score under `sure` are guesses,
    and may be anywhere. Scores and values may differ by `score`. Masks and maps must overlap by `iou`, if the
    expected result has them. People are paired by position, and must have equal ids unless `ids` is false.
    """
    tolerance = _Tolerance(pixels, score, iou, sure, ids)
    differences = []
    for got, wanted in zip_longest(
        *([side] if isinstance(side, Result) else side for side in (actual, expected))
    ):
        if got is None or wanted is None:
            differences.append(f"frame {(got or wanted).index} is {'not expected' if got else 'missing'}")
        else:
            differences += (f"frame {wanted.index}: {text}" for text in _differences(got, wanted, tolerance))
    return differences


def _differences(got: Result, wanted: Result, tolerance: _Tolerance) -> Iterator[str]:
    if got.index != wanted.index or not abs(got.timestamp - wanted.timestamp) <= _SECONDS:
        yield f"it is frame {got.index} at {got.timestamp:.6f} s, not at {wanted.timestamp:.6f} s"
    if (got.width, got.height) != (wanted.width, wanted.height):
        yield f"it is {got.width}x{got.height}, not {wanted.width}x{wanted.height}"
        return
    pairs = {kind: _pair(getattr(got, kind), getattr(wanted, kind)) for kind in KINDS}
    for kind, (one, many) in _NOUNS.items():
        mine, theirs = getattr(got, kind), getattr(wanted, kind)
        if len(mine) != len(theirs):
            yield f"the number of {many} is {len(mine)}, not {len(theirs)}"
        for first, second in pairs[kind].items():
            texts = _thing_differences(mine[first], theirs[second], tolerance)
            yield from (f"{one} {theirs[second].id}: {text}" for text in texts)
    for name in ("mask", "parts", "people", "classes"):
        layer, wanted_layer = getattr(got, name), getattr(wanted, name)
        if wanted_layer is None:
            continue
        if layer is None or layer.shape != wanted_layer.shape:
            yield f"there is no `{name}` of shape {wanted_layer.shape}"
            continue
        if name == "mask":
            layer, wanted_layer = layer >= 128, wanted_layer >= 128
        elif name == "people":  # People with close scores may have swapped places.
            places = pairs["poses"] or pairs["objects"]
            layer = np.array([places.get(label - 1, label - 1) + 1 for label in range(256)])[layer]
        if (overlap := _overlap(layer, wanted_layer)) < tolerance.iou:
            yield f"`{name}` overlaps by {overlap:.3f}, less than {tolerance.iou}"


def _pair(got: list[Thing], wanted: list[Thing]) -> dict[int, int]:
    """Position in `got` -> position in `wanted`, the closest people first."""
    distances = np.array([np.median(_distances(mine, theirs)) for mine in got for theirs in wanted])
    likeness = 1 / (1 + np.nan_to_num(distances, nan=np.inf))
    return dict(greedy_pairs(likeness.reshape(len(got), len(wanted)), -1))


def _distances(got: Thing, wanted: Thing) -> np.ndarray:
    """Between two poses' keypoints, or else between the sides of the boxes."""
    if isinstance(got, Pose) and isinstance(wanted, Pose) and len(got.keypoints) == len(wanted.keypoints):
        return np.asarray(np.linalg.norm(got.keypoints[:, :2] - wanted.keypoints[:, :2], axis=1))
    return np.asarray(np.abs(got.box - wanted.box))


def _thing_differences(got: Thing, wanted: Thing, tolerance: _Tolerance) -> Iterator[str]:
    # Each test is written so that NaN fails it.
    if tolerance.ids and got.id != wanted.id:
        yield f"the id is {got.id}"
    if not abs(got.score - wanted.score) <= tolerance.score:
        yield f"the score is {got.score:.3f}, not {wanted.score:.3f}"
    cells, expected = (cells_of({"gesture": ""} | table_values(vars(each))) for each in (got, wanted))
    for cell, value in expected.items():
        are_close = (
            isinstance(value, float)
            and isinstance(mine := cells.get(cell), float)
            and isclose(mine, value, rel_tol=tolerance.score, abs_tol=tolerance.score)
        )
        if not (are_close or cells.get(cell) == value):
            yield f"the value {cell[0]!r} has {cells.get(cell)!r} in place of {value!r}"
            break
    if isinstance(got, Pose) and isinstance(wanted, Pose):
        yield from _keypoint_differences(got, wanted, tolerance)
    elif isinstance(got, DetectedObject) and isinstance(wanted, DetectedObject):
        if got.label != wanted.label:
            yield f"it is a {got.label}, not a {wanted.label}"
        if not (distance := _distances(got, wanted).max()) <= tolerance.pixels:
            yield f"a side of its box is {distance:.2f} px away"


def _keypoint_differences(got: Pose, wanted: Pose, tolerance: _Tolerance) -> Iterator[str]:
    if len(got.keypoints) != len(wanted.keypoints):
        yield f"it has {len(got.keypoints)} keypoints, not {len(wanted.keypoints)}"
        return
    names = wanted.skeleton.names
    scores = zip(got.keypoints[:, 2], wanted.keypoints[:, 2], strict=True)
    for name, distance, (score, wanted_score) in zip(names, _distances(got, wanted), scores, strict=True):
        if wanted_score >= tolerance.sure and not distance <= tolerance.pixels:
            yield f"{name} is {distance:.2f} px away"
        elif not (max(score, wanted_score) < tolerance.sure or abs(score - wanted_score) <= tolerance.score):
            yield f"{name} scores {score:.3f}, not {wanted_score:.3f}"


def _overlap(got: Pixels, wanted: Pixels) -> float:
    """Of the pixels that are not background in either, the share with the same label in both."""
    covered = (got != 0) | (wanted != 0)
    return float((got == wanted)[covered].mean()) if covered.any() else 1.0
