"""Finding the heads that `anonymise` covers. Its models run on every frame, and no setting weakens them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from vulcam.models.detections import NOTHING, Detections, boxes_around, boxes_from_centres, joined
from vulcam.models.detector import HEAD_LABELS
from vulcam.pipeline.inference.finder import BatchFinder
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.scene import FrameTiming, Scene, shots_in
from vulcam.pipeline.inference.tasks import Steps, together
from vulcam.pipeline.privacy.heads import (
    FACE_SCORES,
    NO_HEADS,
    Grade,
    Heads,
    has_body,
    heads_in,
    on_keypoints,
)
from vulcam.pipeline.privacy.search import PeopleSearch
from vulcam.pipeline.privacy.tracks import HeadTracks, Pairs, is_held, matches, tracks_after
from vulcam.pipeline.privacy.views import DECODING, ViewDetector, at_any_size, has_failed

# A person whom the detector has lost is cropped again where they are expected: for so long after their head
# was last seen, and after it was last clear.
_RETRY_SECONDS, _FOLLOW_SECONDS = 0.25, 2.0
_FOLLOW_TURNS = np.radians([0, -50, 50])  # of those crops, from the way that the body lay
_FOLLOWED_POSE = 0.4  # the least score of a pose in them


class HeadFinder(BatchFinder):
    """Leaves each scene's `HeadTracks` in its notes, under that class."""

    def __init__(
        self, pose_network: Network, people: FullFramePass, faces: FullFramePass, *added: FullFramePass
    ):
        """What the user's `added` detectors find is covered as well."""
        self._pose_network, self._added = pose_network, added
        self._networks = [pose_network, *(each.network for each in (people, *added, faces))]
        self._people, self._faces = ViewDetector(people), ViewDetector(faces, FACE_SCORES[0])

    @property
    def networks(self) -> Sequence[Network]:
        return self._networks

    @property
    def essential_networks(self) -> Sequence[Network]:
        """All but the detector of faces, so that runs which a release began without it can be continued."""
        return self._networks[:-1]

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return self._added

    def find_all(self, scenes: Sequence[Scene]) -> Steps[None]:
        search = PeopleSearch(scenes, self._people, self._pose_network)
        poses, faces = yield from together(
            [search.everybody(), search.detect(self._faces.upright_views(scenes), self._faces)]
        )
        for detector in self._added:
            bodies, others = yield from _added_boxes(search, detector)
            poses, faces = (
                joined([poses, (yield from search.poses_in(bodies, poses))]),
                joined([faces, others]),
            )
        heads = heads_in(poses, faces)
        bounds = pairwise(heads["frame"].searchsorted(np.arange(len(scenes) + 1)).tolist())
        seen = [heads[start:stop] for start, stop in bounds]
        yield from together([_track(search, shot, seen) for shot in shots_in(scenes)])


def _added_boxes(search: PeopleSearch, detector: FullFramePass) -> Steps[tuple[Detections, Detections]]:
    """The bodies and the heads that a user's detector finds. A head counts as clear from its usual score."""
    scenes, labels = search.scenes, HEAD_LABELS.intersection(detector.family.labels)
    for frame, scene in enumerate(scenes):
        if any(map(has_failed, (yield from scene.outputs(detector)))):
            search.failed.add(frame)
    frames = [frame for frame in range(len(scenes)) if frame not in search.failed]
    bodies = heads = NOTHING
    if labels:
        decoding = DECODING._replace(min_score=detector.family.min_score, favours_people=False)
        heads = joined(
            (yield from together([at_any_size(scenes, at, detector, decoding, labels) for at in frames]))
        )
    if (classes := detector.person_classes) or not labels:
        bodies = joined(
            (yield from together([at_any_size(scenes, at, detector, DECODING, classes) for at in frames]))
        )
    return bodies, heads.changed(scores=np.ones_like(heads.scores))


def _track(search: PeopleSearch, shot: list[int], seen: Sequence[Heads]) -> Steps[None]:
    """A frame waits for the GPU here only if somebody has just been lost."""
    tracks = (yield from search.scenes[shot[0]].note_before(HeadTracks)) or HeadTracks()
    for frame in shot:
        scene, heads = search.scenes[frame], seen[frame]
        expected, first_track = tracks.expected(scene.timing.seconds), int(scene.new_numbers(1)[0])
        pairs = matches(expected, heads)
        if len(followed := (yield from _followed(search, frame, _to_follow(expected, heads, pairs), heads))):
            heads = np.concatenate([heads, followed])
            pairs = matches(expected, heads)
        tracks = tracks_after(expected, heads, pairs, scene.timing, first_track)
        scene.notes[HeadTracks] = tracks = tracks._replace(has_failed=frame in search.failed)


def _to_follow(expected: Heads, seen: Heads, pairs: Pairs) -> Heads:
    """The people who have just been lost, or of whom no more than a faint head is seen."""
    is_lost = np.ones(len(expected), bool)
    is_lost[pairs[0]] = seen["grade"][pairs[1]] == Grade.FAINT
    if not is_lost.any():
        return NO_HEADS
    is_recent = (expected["unseen"] <= _RETRY_SECONDS) & (expected["unsure"] <= _FOLLOW_SECONDS)
    return expected[is_lost & is_recent & is_held(expected) & has_body(expected)]


def _followed(search: PeopleSearch, frame: int, lost: Heads, seen: Heads) -> Steps[Heads]:
    """The heads in crops of where lost people are expected, but for those that are among the `seen`."""
    if not len(lost):
        return NO_HEADS
    crops = lost.repeat(len(_FOLLOW_TURNS))
    moves = crops["velocity"] * crops["unseen"]
    boxes = crops["box"] + np.column_stack([moves.real, moves.imag] * 2)
    extras = {"frame": np.full(len(crops), frame), "box_score": np.zeros(len(crops), np.float32)}
    angles = (lost["angle"][:, None] + _FOLLOW_TURNS).ravel()
    poses = yield from search.cropped(Detections(scores=crops["score"], boxes=boxes, extras=extras), angles)
    best = poses.scores.reshape(len(lost), -1).argmax(axis=1) + len(_FOLLOW_TURNS) * np.arange(len(lost))
    poses, boxes = poses.take(best), boxes[best]
    assert poses.keypoints is not None
    # The box keeps its long side, or a body of which less and less is sure would shrink out of its crop.
    around = boxes_around(poses.keypoints)
    sides, longest = np.maximum(around[:, 2:] - around[:, :2], 1), (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    sides *= (longest / sides.max(axis=1))[:, None]
    heads, _ = on_keypoints(
        poses.changed(boxes=boxes_from_centres((around[:, :2] + around[:, 2:]) / 2, sides))
    )
    heads["grade"], heads["score"] = Grade.LIKELY, poses.scores / 2
    others = seen[seen["grade"] > Grade.FAINT]
    is_known = (np.abs(heads["centre"][:, None] - others["centre"]) < others["radius"]).any(axis=1)
    return np.asarray(heads[(poses.scores >= _FOLLOWED_POSE) & ~is_known])
