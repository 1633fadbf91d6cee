"""What every decoder gives, and all that the later steps of a pipeline see."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter, methodcaller
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vulcam.errors import ModelError
from vulcam.models.coco import usual_skeleton
from vulcam.models.geometry import Affine
from vulcam.models.skeleton import SURE_SCORE, Skeleton

Floats = NDArray[np.float32]
Points = NDArray[np.complex64]  # x + iy, so that one call gives a distance

_ROW_FIELDS = ("scores", "boxes", "class_ids", "keypoints", "world")
_MOST_CLASSES = 100_000
_LEAST_SPREAD = 16  # pixels
_CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections:
    """Candidates in one picture, a row each. A decoder gives them in pixels of the network's input.

    Only `scores` is required. Those with keypoints become a result's `poses`, and the others its `objects`.
    """

    scores: Floats  # N, from 0 to 1
    boxes: Floats | None = None  # N x (x0, y0, x1, y1)
    class_ids: NDArray[np.integer] | None = None  # N
    keypoints: Floats | None = None  # N x K x (x, y, score)
    world: Floats | None = None  # N x K x (x, y, z), in metres
    skeleton: Skeleton | None = None  # names the keypoints
    labels: Sequence[str] = ()  # names the class ids; by default the model card's `labels` do
    #: By name, N x ... numbers, truth values or text. Each thing in a result has its row of them, unchanged.
    values: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    #: The pipeline's own arrays with a row for each candidate. They follow their rows, but reach no result.
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.scores)

    def changed(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, at a tenth of its cost: this runs many times for each frame."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        return copy

    def take(self, rows: ArrayLike) -> Self:
        """These rows, in this order."""
        return self._each_array(methodcaller("take", np.asarray(rows, np.intp), 0))

    def between(self, start: int, stop: int | None = None) -> Self:
        """These rows, as views, which cost less than copies."""
        return self._each_array(itemgetter(slice(start, stop)))

    def _each_array(self, pick: Callable[[Any], Any]) -> Self:
        own = vars(self)
        arrays = {name: pick(own[name]) for name in _ROW_FIELDS if own[name] is not None}
        extras = {name: pick(values) for name, values in self.extras.items()}
        values = {name: pick(each) for name, each in self.values.items()}
        return self.changed(**arrays, values=values, extras=extras)

    def where(self, condition: NDArray[np.bool]) -> Self:
        (rows,) = condition.nonzero()
        return self if len(rows) == len(condition) else self.take(rows)

    def best_first(self) -> Self:
        return self.take((-self.scores).argsort(kind="stable"))

    def first(self, count: int) -> Self:
        return self if len(self) <= count else self.between(0, count)

    def label_names(self) -> list[str]:
        """The name of each row's class. One that has no label goes by its number."""
        if self.class_ids is None:
            return [(*self.labels, "object")[0]] * len(self)
        return [self.labels[n] if n < len(self.labels) else str(n) for n in self.class_ids.tolist()]

    def of_classes(self, classes: Collection[str | int]) -> Self:
        """The rows with these labels or class ids. Digits that are no label are an id."""
        ids = [int(each) for each in classes if str(each).isdecimal() and each not in self.labels]
        has_label = np.array([label in classes for label in self.label_names()], bool)
        return self.where(
            has_label | np.isin(0 if self.class_ids is None else self.class_ids, ids) if ids else has_label
        )

    def moved(self, maps: Affine | NDArray[np.floating], *, from_corners: bool = False) -> Self:
        """The same detections in other coordinates, by one map for all or a 2 x 3 matrix for each row.

        Boxes count from the picture's corner, and keypoints from its first pixel's centre, unless
        `from_corners` says that they count as boxes do.
        """
        boxes, keypoints = self.boxes, self.keypoints
        if isinstance(maps, Affine) and (factors := _factors(maps, from_corners)):  # as for a whole frame
            return self.changed(
                boxes=None if boxes is None else boxes * factors[0] + factors[1],
                keypoints=None if keypoints is None else keypoints * factors[2] + factors[3],
            )
        matrices = np.array(maps, np.float32).reshape(-1, 2, 3).transpose(0, 2, 1)
        if boxes is not None:
            corners = _mapped(boxes[:, _CORNERS], matrices, from_corners=True)
            boxes = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
        if keypoints is not None:
            keypoints = keypoints.copy()
            keypoints[..., :2] = _mapped(keypoints[..., :2], matrices, from_corners=from_corners)
        return self.changed(boxes=boxes, keypoints=keypoints)

    def with_sides_swapped(self, mirrored: Sequence[bool]) -> Self:
        """For the rows that a network found in a mirror image, where it calls left right."""
        if self.keypoints is None or self.skeleton is None or not any(mirrored):
            return self
        swapped = self.keypoints.take(self.skeleton.opposites, axis=1)
        return self.changed(keypoints=np.where(np.reshape(mirrored, (-1, 1, 1)), swapped, self.keypoints))


NOTHING = Detections(scores=np.zeros(0, np.float32))


def joined(parts: Sequence[Detections]) -> Detections:
    """The rows of all parts, which must have the same fields unless they are empty."""
    full = [part for part in parts if len(part)]
    if len(full) < 2:
        return (*full, *parts, NOTHING)[0]
    first = full[0]
    present = [name for name in _ROW_FIELDS if getattr(first, name) is not None]
    return first.changed(
        **{name: np.concatenate([getattr(part, name) for part in full]) for name in present},
        values={name: np.concatenate([part.values[name] for part in full]) for name in first.values},
        extras={name: np.concatenate([part.extras[name] for part in full]) for name in first.extras},
    )


def points_of(keypoints: Floats) -> Points:
    """A view of the keypoints' x and y."""
    return keypoints[..., :2].view(np.complex64)[..., 0]


def boxes_around(keypoints: Floats, chosen: NDArray[np.bool] | None = None) -> Floats:
    """The box around each pose's chosen keypoints, by default the sure ones, or else around all."""
    sure = keypoints[..., 2] >= SURE_SCORE if chosen is None else chosen
    counts = (sure >= np.logical_or.reduce(sure, axis=-1, keepdims=True))[..., None, :]
    # NumPy reduces several times as fast along the last axis of a contiguous array.
    points = np.ascontiguousarray(keypoints[..., :2].swapaxes(-1, -2))
    points = np.where(counts, points, np.nan)
    return np.concatenate([np.fmin.reduce(points, axis=-1), np.fmax.reduce(points, axis=-1)], axis=-1)


def boxes_of(found: Detections) -> Floats:
    """The boxes, which for poses that have none lie around the keypoints."""
    if found.boxes is not None:
        return found.boxes
    return np.zeros((0, 4), np.float32) if found.keypoints is None else boxes_around(found.keypoints)


def spreads(keypoints: Floats) -> Floats:
    """About the height of what can be seen of each person. Unsure keypoints count for little."""
    points, weights = points_of(keypoints), keypoints[..., 2].astype(np.float64) ** 2 + 1e-12
    weights /= weights.sum(axis=1, keepdims=True)
    centres = (points * weights).sum(axis=1, keepdims=True)
    return np.asarray(np.maximum(4 * (np.abs(points - centres) * weights).sum(axis=1), _LEAST_SPREAD))


def grown(boxes: Floats, share: float) -> Floats:
    """Each side moved outwards by this share of the box's width or height."""
    return np.asarray(boxes + (boxes - boxes[:, [2, 3, 0, 1]]) * np.float32(share))


def boxes_from_centres(centres: Floats, sizes: Floats) -> Floats:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1, dtype=np.float32)


def areas(boxes: Floats) -> Floats:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def intersections(first: Floats, second: Floats) -> Floats:
    """The area that each of the first boxes shares with each of the second."""
    low, high = np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:], second[:, 2:])
    return np.asarray((high - low).clip(0).prod(axis=2))


def overlaps(first: Floats, second: Floats) -> Floats:
    """The intersection over the union of each of the first boxes with each of the second."""
    shared = intersections(first, second)
    return np.asarray(shared / (areas(first)[:, None] + areas(second) - shared + 1e-9))


def greedy_pairs(likeness: NDArray[np.floating], least: float) -> list[tuple[int, int]]:
    """Rows with columns, the most alike first and each at most once, for as long as they exceed `least`."""
    rows, columns = (likeness > least).nonzero()
    order = (-likeness[rows, columns]).argsort(kind="stable")
    pairs, taken = dict[int, int](), set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return [*pairs.items()]


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -80))))


def checked(found: object) -> Detections:
    """What a user's decoder returned, as arrays of the right types. The error says what is wrong with it."""
    if not isinstance(found, Detections):
        raise ModelError(f"it returned {type(found).__name__}, not vulcam.Detections")
    if not isinstance(found.skeleton, Skeleton | None):
        raise ModelError(f"its skeleton is {type(found.skeleton).__name__}, not vulcam.Skeleton")
    scores = _array(found, "scores", (None,))
    if scores is None or not len(scores):
        return NOTHING.changed(skeleton=found.skeleton)
    count = len(scores)
    keypoints = _array(found, "keypoints", (count, len(found.skeleton) if found.skeleton else None, 3))
    class_ids = _array(found, "class_ids", (count,))
    if class_ids is not None and ((class_ids < 0) | (class_ids % 1 != 0)).any():
        raise ModelError("its class_ids are not all whole numbers from 0 up")
    skeleton = None
    if keypoints is not None:
        keypoints[..., 2] = _probabilities(keypoints[..., 2], "keypoints' scores")
        skeleton = found.skeleton or usual_skeleton(keypoints.shape[1])
    return Detections(
        scores=_probabilities(scores, "scores"),
        boxes=_array(found, "boxes", (count, 4)),
        class_ids=None if class_ids is None else class_ids.astype(np.intp),
        keypoints=keypoints,
        world=_array(found, "world", (count, len(skeleton), 3)) if skeleton else None,
        skeleton=skeleton,
        labels=_label_names(found.labels),
        values=checked_values(found.values, count),
    )


def _probabilities(scores: Floats, name: str) -> Floats:
    """Clips what lies a little outside 0..1, as a heatmap's peak may. Refuses logits and percentages."""
    if (farthest := scores.flat[np.abs(scores - 0.5).argmax()]) < -1 or farthest > 2:
        raise ModelError(f"its {name} reach {farthest:g}, where 0 to 1 is needed; logits need a sigmoid")
    return scores.clip(0, 1)


def _label_names(labels: Any) -> tuple[str, ...]:
    """A name for each class id, from a list of them, from one name, or from a mapping of ids to names."""
    if isinstance(labels, str):
        return (labels,)
    if isinstance(labels, Mapping) and all(key in range(_MOST_CLASSES) for key in labels):
        return tuple(str(labels.get(n, n)) for n in range(int(max(labels, default=-1)) + 1))
    if isinstance(labels, Mapping | Set | bytes) or not isinstance(labels, Iterable):
        raise ModelError(f"its labels are {type(labels).__name__}, not a list with a name for each class id")
    return tuple(map(str, labels))


def checked_values(given: object, count: int) -> dict[str, NDArray[Any]]:
    """Copies, in which whole numbers stay exact, and other numbers are finite and float32."""
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise ModelError("its values are not a dict of arrays by their names")
    values = {}
    for name, rows in given.items():
        try:
            array = np.array(rows)
        except (TypeError, ValueError):  # Its rows differ in length.
            array = np.array(None)
        if array.dtype.kind not in "biufU":
            raise ModelError(f"its values {name!r} are not an array of numbers or of text")
        if array.shape[:1] != (count,):
            raise ModelError(
                f"its values {name!r} have the shape {array.shape}, where {count} rows are needed"
            )
        with np.errstate(over="ignore"):
            values[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        if array.dtype.kind == "f" and not np.isfinite(values[name]).all():
            raise ModelError(f"its values {name!r} hold NaN or infinity")
    return values


def _array(found: Detections, name: str, shape: tuple[int | None, ...]) -> Floats | None:
    """A finite copy of one field. None in `shape` stands for any length."""
    if (given := getattr(found, name)) is None:
        return None
    try:
        with np.errstate(over="ignore"):
            array = np.array(given, np.float32, order="C")
    except (TypeError, ValueError):
        raise ModelError(f"its {name} are not an array of numbers") from None
    fits = array.ndim == len(shape) and all(
        wanted in (size, None) for size, wanted in zip(array.shape, shape, strict=True)
    )
    if not fits or 0 in array.shape[1:]:
        wanted = " x ".join(str(size or "NK"[axis]) for axis, size in enumerate(shape))
        raise ModelError(f"its {name} have the shape {array.shape}, where {wanted} is needed")
    if not np.isfinite(array).all():
        raise ModelError(f"its {name} hold NaN or infinity")
    return array


@lru_cache(256)
def _factors(to: Affine, from_corners: bool) -> tuple[Floats, ...] | None:
    """For a map that neither turns nor mirrors: the scale and the offset of boxes, and those of keypoints."""
    if to.xy or to.yx or min(to.xx, to.yy) <= 0:
        return None
    corners = to.between_corners()
    points = corners if from_corners else to
    rows = (to.xx, to.yy) * 2, (corners.x0, corners.y0) * 2, (to.xx, to.yy, 1), (points.x0, points.y0, 0)
    return tuple(np.array(row, np.float32) for row in rows)


def _mapped(points: Floats, matrices: Floats, *, from_corners: bool) -> Floats:
    """N x K x 2 points, through one 3 x 2 matrix or N of them. The matrices map pixels' centres."""
    half = 0.5 * from_corners
    return np.asarray((points - half) @ matrices[:, :2] + (matrices[:, 2:] + half))
