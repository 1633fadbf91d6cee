"""What a frame yields. Arrays belong to their result and stay valid for ever."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from vulcam.errors import UsageError
from vulcam.models.angles import angle_at, angle_between
from vulcam.models.coco import COCO, SIDES, usual_skeleton
from vulcam.models.detections import Detections, Floats, boxes_around, boxes_of
from vulcam.models.families.mediapipe.fields import expression_fields
from vulcam.models.family import KINDS
from vulcam.models.geometry import Affine, at_most
from vulcam.models.skeleton import Keypoint, Skeleton
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.tracking.details import WITH_DEPTH, WITH_FEET
from vulcam.pipeline.values import Shapes, Values, plain_value, rows_of

_DECIMALS, _TIME_DECIMALS = 4, 6
_NOTEBOOK_SIDE = 1280  # pixels at most, since a notebook stores each picture that it shows
_DERIVED: Any = None  # as a default: worked out from the keypoints


@dataclass(frozen=True, eq=False)
class Pose:
    """One person, hand or face. In a stream the id follows it; for a lone picture it counts from 1."""

    id: int
    score: float
    keypoints: Floats = field(repr=False)  # K x (x, y, score); the top left pixel's centre is (0, 0)
    box: Floats = _DERIVED  # x0, y0, x1, y1: the model's own, or else around the sure keypoints
    skeleton: Skeleton = _DERIVED
    world: Floats | None = field(default=None, repr=False)  # K x metres: x to the right, y down and z away
    side: str | None = None  # of a hand: "left" or "right", the person's own
    owner: int | None = None  # of a hand or a face: the id of the pose that it belongs to
    bridged: bool = False  # whether it was missed in this frame, and is filled in from those around
    values: Values = field(default_factory=dict, repr=False)  # whatever else its decoder gave, by name
    blendshapes: dict[str, float] | None = field(default=None, repr=False)  # of a face: 0 to 1, by name
    head: Floats | None = field(default=None, repr=False)  # of a face: 4 x 4, metres, in the axes of `world`
    gesture: str | None = None  # of a hand, such as "thumb_up"

    def __post_init__(self) -> None:
        if self.box is _DERIVED:
            object.__setattr__(self, "box", boxes_around(self.keypoints))
        if self.skeleton is _DERIVED:
            object.__setattr__(self, "skeleton", usual_skeleton(len(self.keypoints)))

    def __getitem__(self, keypoint: Keypoint) -> Floats:
        """The x, y and score of a keypoint, by its name or its row."""
        return np.asarray(self.keypoints[self.skeleton.index(keypoint)])

    def angle(self, joint: Keypoint, between: tuple[Keypoint, Keypoint] | None = None) -> float | None:
        """Degrees at a joint, from 0 to 180 (straight), in 3D if there are world points. None if unsure.

        The skeleton says which two keypoints the angle lies between, unless `between` names them.
        """
        if between is None:
            return angle_at(self.skeleton, joint, self.keypoints, self.world)
        rows = (self.skeleton.index(joint), *self.skeleton.pair(between))
        return angle_between(self.keypoints, self.world, rows)

    def to_dict(self) -> dict[str, Any]:
        points = {"keypoints": _plain(self.keypoints), "box": _plain(self.box)}
        world, head = (None if each is None else _plain(each) for each in (self.world, self.head))
        shapes = self.blendshapes and {name: round(x, _DECIMALS) for name, x in self.blendshapes.items()}
        own = {"blendshapes": shapes, "head": head, "gesture": self.gesture}
        return _record(self, **points, world=world, side=self.side, owner=self.owner, **own)


@dataclass(frozen=True, eq=False)
class DetectedObject:
    """Something that a detector found. Its id is like a pose's."""

    id: int
    score: float
    box: Floats  # x0, y0, x1, y1; the whole picture is 0, 0, width, height
    class_id: int
    label: str
    bridged: bool = False  # as for a pose
    values: Values = field(default_factory=dict, repr=False)  # likewise

    def to_dict(self) -> dict[str, Any]:
        return _record(self, box=_plain(self.box), class_id=self.class_id, label=self.label)


Things = list[Any]  # poses, or detected objects


class Doubt(NamedTuple):
    """A place at which `anonymise` may have left a head in view. sinks/review.py lists the reasons."""

    reason: str
    track: int  # the number of the head's track, which is no person's id
    x: float
    y: float
    radius: float
    weight: float  # from 0 to 1: how likely it is that there is a head


@dataclass(eq=False)
class GpuPicture:
    """A finished picture on the pipeline's device. Its texture is reused once this object is dropped."""

    texture: Any  # wgpu.GPUTexture: bgra8unorm, gamma-encoded, straight alpha


@dataclass(frozen=True, eq=False)
class Result:
    """Everything asked for about one frame, in pixels of the upright source. The rest is empty, or None."""

    index: int
    timestamp: float
    width: int
    height: int
    poses: list[Pose] = field(default_factory=list)  # best first, as are all four lists
    mask: Pixels | None = field(default=None, repr=False)  # person where >= 128
    parts: Pixels | None = field(default=None, repr=False)  # part id + 1; 0 is background
    people: Pixels | None = field(default=None, repr=False)  # position in `poses` + 1
    classes: Pixels | None = field(default=None, repr=False)  # position in the model card's labels
    rendered: Pixels | None = field(default=None, repr=False)  # BGR; BGRA with the transparent effect
    # BT.709 limited-range I420, sides padded to even, stacked as (H * 3 / 2, W) for an encoder.
    i420: Pixels | None = field(default=None, repr=False)
    on_gpu: GpuPicture | None = field(default=None, repr=False)
    # Under a time budget, poses and masks may come from an earlier frame than the picture does.
    lag: int = 0  # by how many frames
    age: float = 0.0  # by how many seconds
    fresh: bool = True  # whether this is the first result to carry them
    duration: float | None = field(default=None, repr=False)  # These two are its frame's.
    arrival: float | None = field(default=None, repr=False)
    source: str = field(default="", repr=False)  # of a result that was loaded: its input's name
    hands: list[Pose] = field(default_factory=list)
    faces: list[Pose] = field(default_factory=list)
    objects: list[DetectedObject] = field(default_factory=list)
    #: What was asked for, which tells an empty list from one that was never looked for.
    outputs: tuple[str, ...] = field(default=(), repr=False)
    skeleton: Skeleton | None = field(default=None, repr=False)  # of the poses, even where there are none
    #: Draws it for `plot`, where there is no `rendered`.
    preview: Callable[["Result"], Pixels] | None = field(default=None, repr=False)
    #: By kind, the things that were found only for an effect or a sink. No file or message lists them.
    private: Mapping[str, Things] = field(default_factory=dict, repr=False)
    #: With `person`, `uncover` or `tracks_people`: all people in view, kept or not. Only the window reads it.
    everyone: Things | None = field(default=None, repr=False)
    # For a table's columns, even where it has no such things: their values' shapes, and skeletons by kind.
    value_shapes: Shapes = field(default_factory=dict, repr=False)
    part_skeletons: Mapping[str, Skeleton] = field(default_factory=dict, repr=False)
    doubts: tuple[Doubt, ...] = field(default=(), repr=False)  # under `anonymise`, for a review
    slow: float = field(default=1.0, repr=False)  # the setting: `timestamp` times this is the footage's own
    mirrored: bool = field(default=False, repr=False)  # the setting `mirror`
    #: With the setting `count`: by joint and then by id, the repetitions so far.
    counts: Mapping[str, Mapping[int, int]] = field(default_factory=dict, repr=False)
    #: With the setting `rig`, or the effect `avatar`: a `Body` for each person.
    bodies: Sequence[Any] = field(default=(), repr=False)

    def with_private(self, *, depth: bool = False) -> Self:
        """A result that lists its `private` things too, and whose poses have their feet if those were found.

        With `depth`, a pose is BlazePose's instead, with `world`, wherever that was found for the rig.
        """
        if not self.private:
            return self
        lists: dict[str, Any] = {kind: self.private[kind] for kind in KINDS if kind in self.private}
        outputs = (*self.outputs, *lists)
        if (detail := self.private.get(WITH_DEPTH if depth else WITH_FEET)) is not None:
            poses = lists.get("poses", self.poses)
            own = {pose.id: pose for pose in [*poses * depth, *detail]}
            lists["poses"] = [own[pose.id] for pose in poses if pose.id in own]
        return replace(self, **lists, outputs=outputs, private={})

    @property
    def kinds(self) -> tuple[str, ...]:
        """Those of its four lists that were asked for, or that hold something."""
        return tuple(kind for kind in KINDS if kind in self.outputs or getattr(self, kind))

    @property
    def main_kind(self) -> str:
        """The list to use where only one fits: poses, or else objects, or else hands or faces."""
        # A user's decoder offers poses and objects. With no skeleton, it has given only objects.
        if "objects" in self.kinds and not ("poses" in self.kinds and "poses" in self.skeletons):
            return "objects"
        return (*self.kinds, "poses")[0]

    @property
    def skeletons(self) -> dict[str, Skeleton]:
        """By kind, those of the poses, hands and faces, as far as this result shows them."""
        known = {"poses": self.skeleton} if self.skeleton else {}
        lists = {"poses": self.poses, "hands": self.hands, "faces": self.faces}
        return known | {kind: poses[0].skeleton for kind, poses in lists.items() if poses}

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers, lists and text: a line of `--json`, but for its source. It holds no pictures."""
        record: dict[str, Any] = {"frame": self.index, "time": round(self.timestamp, _TIME_DECIMALS)}
        record |= {"width": self.width, "height": self.height, "poses": []}
        record |= {"mirrored": True} if self.mirrored else {}
        record |= {kind: [thing.to_dict() for thing in getattr(self, kind)] for kind in self.kinds}
        skeleton = self.poses[0].skeleton if self.poses else self.skeleton
        if skeleton is not None and skeleton.names != COCO.names:
            bones = [list(bone) for bone in skeleton.bones]
            record["skeleton"] = {"name": skeleton.name, "names": list(skeleton.names), "bones": bones}
        return record

    def plot(self) -> Pixels:
        """A new BGR picture: the finished one, or else the findings drawn on the frame.

        It never shows what an effect hides. A cut-out stands on black.
        """
        if self.rendered is None:
            if self.preview is None:
                raise UsageError("Only a result from a pipeline or from load_results can be plotted.")
            return self.preview(self)
        if self.rendered.shape[2] == 3:
            return self.rendered.copy()
        import cv2  # It is slow to load.

        return np.asarray(cv2.cvtColor(cv2.cvtColor(self.rendered, cv2.COLOR_RGBA2mRGBA), cv2.COLOR_BGRA2BGR))

    def _repr_jpeg_(self) -> bytes | None:
        """What a notebook shows."""
        is_drawable = self.preview if self.rendered is None else self.rendered.shape[2] == 3
        return _encoded(self.plot(), ".jpg") if is_drawable else None

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows of a cut-out, whose transparency a JPEG would lose."""
        picture = self.rendered
        return _encoded(picture, ".png") if picture is not None and picture.shape[2] == 4 else None


def _encoded(picture: Pixels, suffix: str) -> bytes:
    import cv2  # It is slow to load.

    shown = at_most((picture.shape[1], picture.shape[0]), _NOTEBOOK_SIDE)
    return cv2.imencode(suffix, cv2.resize(picture, shown, interpolation=cv2.INTER_AREA))[1].tobytes()


def _record(thing: Pose | DetectedObject, **own: object) -> dict[str, Any]:
    """A thing's JSON. Keys that would be null are left out."""
    values = {name: plain_value(value) for name, value in thing.values.items()}
    last = {"bridged": thing.bridged or None, "values": values or None}
    record = {"id": thing.id, "score": _plain(thing.score), **own, **last}
    return {key: each for key, each in record.items() if each is not None}


def _plain(numbers: ArrayLike) -> Any:
    """Rounded, and with a row of zeros in place of one that is not finite: JSON has no NaN."""
    array = np.asarray(numbers, np.float64).round(_DECIMALS)
    if not math.isfinite(array.sum()):
        array = np.where(np.isfinite(array).all(axis=-1, keepdims=True) if array.ndim else False, array, 0.0)
    return array.tolist()


def things_from(kind: str, ids: list[int], found: Detections, mirror_width: int | None = None) -> Things:
    """Detections as a result holds them, in a mirrored picture if its width is given. Left stays left."""
    if not ids:
        return []
    if mirror_width is not None:
        world = None if found.world is None else found.world * np.array([-1, 1, 1], np.float32)
        found = found.moved(Affine.mirroring(mirror_width)).changed(world=world)
    scores, nothing = found.scores.tolist(), [None] * len(ids)
    bridged = found.extras["bridged"].tolist() if "bridged" in found.extras else [False] * len(ids)
    boxes, values = boxes_of(found), rows_of(found.values, len(ids))
    if found.keypoints is None:
        class_ids = [0] * len(ids) if found.class_ids is None else found.class_ids.tolist()
        return list(map(DetectedObject, ids, scores, boxes, class_ids, found.label_names(), bridged, values))
    worlds: Any = nothing if found.world is None else found.world
    skeletons = [found.skeleton or usual_skeleton(found.keypoints.shape[1])] * len(ids)
    rightness, owner_ids = found.extras.get("rightness"), found.extras.get("owner")
    sides: Any = nothing if rightness is None else [SIDES[each >= 0.5] for each in rightness.tolist()]
    owners: Any = (
        nothing if owner_ids is None else [None if each < 0 else each for each in owner_ids.tolist()]
    )
    others = sides, owners, bridged, values, *expression_fields(found, mirrored=mirror_width is not None)
    return list(map(Pose, ids, scores, found.keypoints, boxes, skeletons, worlds, *others))
