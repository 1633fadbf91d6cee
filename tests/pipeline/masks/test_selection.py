"""Masks and label maps under `person` and `single`."""

import cv2
import numpy as np
import pytest

from benchmarks.call_pictures import read
from tests.support.exports import yolo
from tests.support.toys import GREEN, YELLOW, dot_model, dots
from vulcam import Pipeline
from vulcam.models.coco import COCO
from vulcam.models.detections import Detections
from vulcam.pipeline.cpu.masks import labels
from vulcam.pipeline.effects.maps import Maps, resolutions_for
from vulcam.pipeline.masks.selection import keep_only

SOURCE = (640, 480)
# A person from the front: x from their middle and y, for the right side of each of COCO's pairs.
SIDE = [(8, 50), (18, 55), (40, 110), (55, 180), (60, 240), (25, 230), (28, 330), (28, 420)]


def standing(x, **moved):
    points = [(x, 60), *((x + sign * dx, y) for dx, y in SIDE for sign in (1, -1))]
    return [(*moved.get(name, point), 1) for name, point in zip(COCO.names, points, strict=True)]


def poses(*people):
    keypoints = np.array(people, np.float32).reshape(-1, 17, 3)
    return Detections(scores=np.ones(len(people), np.float32), keypoints=keypoints, skeleton=COCO)


def kept(person, others):
    keep_only(maps := Maps(resolutions_for(SOURCE, 256, 1, "refined")), SOURCE, person, others)
    return labels(maps.kept, SOURCE, SOURCE)


def test_an_arm_that_reaches_into_another_persons_box_stays_its_owners():
    first, second = standing(200), standing(350, right_elbow=(270, 80), right_wrist=(235, 20))
    for person, other, expected in ((first, second, 0), (second, first, 1)):
        mine = kept(poses(person), poses(other))
        assert (mine[45, 250], mine[150, 350]) == (expected, expected)
        assert (mine[55, 200], mine[150, 200]) == (1 - expected, 1 - expected)


def test_a_whole_head_shows_above_its_keypoints_and_a_neighbour_without_a_pose_does_not():
    mine = kept(poses(standing(200)), poses())
    assert mine[20, 200]
    assert not mine[:, 310:].any()


def test_somebody_who_is_only_filled_in_shows_nothing_of_whoever_hides_them():
    def share(is_bridged):
        hidden = poses(standing(100)).changed(extras={"bridged": np.array([is_bridged])})
        return kept(
            hidden, poses(standing(100)).changed(extras={"bridged": np.array([not is_bridged])})
        ).mean()

    assert share(True) == 0 < share(False)


def test_boxes_are_enough():
    boxes = np.array([[100, 50, 300, 450], [240, 50, 440, 450]], np.float32)
    people = Detections(scores=np.ones(2, np.float32), boxes=boxes)
    row = kept(people.first(1), people.between(1))[250]
    assert row[100:265].all()
    assert not row[275:].any()


def test_nothing_shows_while_the_person_is_out_of_view():
    assert not kept(poses(), poses(standing(200))).any()


def test_every_map_is_cut_alike(backend):
    places, outputs = [(60, 80), (260, 80)], ["poses", "mask", "parts", "people"]
    picture = dots((320, 160), places, 7)
    with Pipeline(dot_model(), backend=backend, size=321, outputs=outputs, effect="replace") as pipeline:
        everyone = pipeline.process(picture)
        for pose in everyone.poses:
            pipeline.update(person=pose.id)
            result = pipeline.process(picture)
            for x, y in places:
                is_own = abs(pose["nose"][0] - x) < 10
                assert [bool(getattr(result, name)[y, x]) for name in outputs[1:]] == [is_own] * 3
                assert tuple(result.rendered[y, x]) == (YELLOW if is_own else GREEN)
    assert len(everyone.poses) == 2


@pytest.fixture(scope="module")
def group(data):
    """Five people who touch, and their poses."""
    picture = read(data / "photos/pexels-fauxels-3184419.jpg")
    picture = cv2.resize(picture, (640, 640 * len(picture) // picture.shape[1]), interpolation=cv2.INTER_AREA)
    with Pipeline(backend="cpu", outputs="poses") as pipeline:
        return picture, np.array([pose.keypoints[:, :2] for pose in pipeline.process(picture).poses], int)


@pytest.mark.parametrize("model", [None, "selfie", "bodypix", "rvm", "blazepose"])
def test_one_of_a_group_shows(model, group):
    picture, people = group
    with Pipeline(model, backend="cpu", outputs="mask", effect="blur", single=True) as pipeline:
        mask = pipeline.process(picture).mask >= 128
    # Each one's nose, and the middles of their shoulders and of their trunk.
    x, y = np.array([people[:, rows].mean(axis=1) for rows in ([0], [5, 6], [5, 6, 11, 12])], int).T
    assert sorted(mask[y, x].sum(axis=1)) == [0, 0, 0, 0, 3]


def test_a_model_that_gives_each_person_a_mask_decides_whose_a_pixel_is(backend):
    """Both have the same box but for a shift. One's mask fills its upper half, and the other's its lower."""
    prototypes = np.full((1, 16, 16), 8.0)
    prototypes[:, 8:] = -8
    model = yolo(
        [[4, 20, 40, 44, 0.9, 0, 1], [24, 20, 60, 44, 0.8, 0, -1]], names=["person"], prototypes=prototypes
    )
    for person, expected in ((1, [True, False]), (2, [False, True])):
        with Pipeline(model, backend=backend, outputs=["objects", "mask"], person=person) as pipeline:
            mask = pipeline.process(np.zeros((64, 128, 3), np.uint8)).mask >= 128
        assert mask[[16, 48], 54].tolist() == mask[[16, 48], 74].tolist() == expected
