from dataclasses import replace

import numpy as np
import pytest

from benchmarks.crowds import CROWDS, boxes_by_id, idf1, sighted, tracked
from vulcam.models.detections import NOTHING, Detections
from vulcam.pipeline.effects.palette import colour_of, id_with_free_colour
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.tracking.id_tracker import MEMORY_SECONDS, IdTracker, View
from vulcam.pipeline.tracking.thumbnail import Thumbnail

BLANK = np.zeros((360, 640, 3), np.uint8)


def boxes(*lefts, **more):
    sides = np.array([[left, 100, left + 60, 260] for left in lefts], np.float32).reshape(-1, 4)
    return Detections(scores=np.full(len(lefts), 0.9, np.float32), boxes=sides, **more)


class Follower:
    def __init__(self):
        self.tracker = IdTracker()

    def __call__(self, found=NOTHING, weak=NOTHING, seconds=0.1, picture=BLANK, shift=0j):
        view = View(seconds, 640, Thumbnail(Frame((picture,))), shift)
        self.tracker, ids = self.tracker.after(found, weak, view, id_with_free_colour)
        return ids


@pytest.fixture
def follow():
    return Follower()


def test_idf1_counts_a_swap_and_a_miss():
    left, right = boxes(0, 300).boxes
    truth = [{1: left, 2: right}] * 4
    assert idf1(truth, truth) == 1
    assert idf1(truth, [{5: left, 6: right}] * 2 + [{6: left, 5: right}, {5: left}]) == pytest.approx(10 / 15)


@pytest.mark.parametrize("has_keypoints", [False, True])
@pytest.mark.parametrize("name", CROWDS)
def test_ids_hold_in_generated_scenes(name, has_keypoints):
    crowd = replace(CROWDS[name], seconds=3, has_keypoints=has_keypoints)
    shots = list(crowd.shots(seed=10))
    assert idf1([shot.truth for shot in shots], boxes_by_id(tracked(sighted(shots, crowd.rate)))) > 0.85


@pytest.mark.parametrize("rate", [5, 15, 60])
def test_ids_hold_through_a_crossing_in_any_order_with_one_hidden(follow, rate):
    random, ids = np.random.default_rng(0), {}
    for time in np.arange(0, 3, 1 / rate):
        lefts = {"east": 50 + 150 * time, "west": 500 - 150 * time}
        if abs(lefts["east"] - lefts["west"]) < 50:
            del lefts["west"]
        names = random.permutation(list(lefts))
        found = follow(boxes(*(lefts[name] + random.normal(0, 2) for name in names)), seconds=1 / rate)
        assert [ids.setdefault(name, each) for name, each in zip(names, found, strict=True)] == found
    assert sorted(ids.values()) == [1, 2]


def test_someone_lost_is_remembered_for_a_while_and_a_stranger_is_new(follow):
    assert follow(boxes(100)) == [1]
    assert follow(boxes(500)) == [2]
    follow(seconds=MEMORY_SECONDS / 2)
    assert follow(boxes(100)) == [1]
    follow(seconds=MEMORY_SECONDS)
    assert follow(boxes(100, 500)) == [3, 4]


def test_someone_alone_keeps_their_id_through_a_fall_in_a_flash(follow):
    for _ in range(10):
        assert follow(boxes(200)) == [1]
    standing = boxes(200).boxes[0]
    width, height = standing[2:] - standing[:2]
    lying = np.float32([[200, standing[3] - width, 200 + height, standing[3]]])
    assert follow(boxes(200).changed(boxes=lying), picture=BLANK + 200) == [1]


def test_weak_detections_keep_a_track_alive_but_start_none(follow):
    follow(boxes(100))
    for _ in range(30):
        assert follow(weak=boxes(100, 500)) == []
    assert follow(boxes(500, 100)) == [2, 1]


def test_the_assignment_is_best_for_all_and_not_nearest_first(follow):
    for _ in range(5):
        follow(boxes(100, 130, 160))
    assert follow(boxes(120, 150, 180)) == [1, 2, 3]


def test_the_cameras_motion_is_allowed_for(follow):
    for _ in range(5):
        follow(boxes(100, 200, 300))
    assert follow(boxes(200, 300, 400), shift=100 + 0j) == [1, 2, 3]


def test_colours_tell_apart_two_who_changed_places_unseen(follow):
    def painted(red, blue):
        picture = BLANK.copy()
        picture[100:260, red : red + 60, 2] = picture[100:260, blue : blue + 60, 0] = 255
        return picture

    for _ in range(5):
        follow(boxes(200, 270), picture=painted(200, 270))
    follow(seconds=1)
    assert follow(boxes(200, 270), picture=painted(270, 200)) == [2, 1]


def test_things_of_two_classes_in_one_place_keep_their_own_ids(follow):
    follow(boxes(100, 104, class_ids=np.array([0, 16])))
    assert follow(boxes(100, 104, class_ids=np.array([16, 0]))) == [2, 1]


def test_people_in_view_differ_in_colour(follow):
    for _ in range(70):
        resident, visitor = follow(boxes(50, 500))
        assert resident == 1
        assert np.abs(colour_of(resident).astype(int) - colour_of(visitor)).sum() >= 50
        for _ in range(2):
            follow(boxes(50), seconds=MEMORY_SECONDS / 2)
    assert visitor > 70


def test_memory_is_bounded_when_every_frame_holds_other_things(follow):
    for step in range(12):
        follow(boxes(*(10_000 * step + 100 * np.arange(60))), seconds=0.01)
    assert 60 < len(follow.tracker.tracks) <= 260
