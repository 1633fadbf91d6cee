"""One id for each person, and keeping one person, as a user meets them."""

import json
from itertools import islice

import cv2
import numpy as np
import pytest

from benchmarks.steadiness import against_truth, faults, results_for
from tests.pipeline.tracking.test_tracking import SIZE, dot_pipeline
from tests.support.clips import write_clip
from tests.support.command import vulcam
from tests.support.toys import dots
from vulcam import Pipeline, UnknownPersonError, UsageError
from vulcam.models.detections import NOTHING, Detections, overlaps
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.tracking.selection import Subject
from vulcam.pipeline.tracking.tracked import Tracked


@pytest.fixture(scope="module")
def pair(data):
    """Two people, a little apart."""
    with open_source(data / "mocap/rendered/pair/cam3.mp4") as source:
        return [cv2.resize(frame.to_bgr(), (640, 360)) for frame in islice(source, 66, 70)]


def ids_in(results, kind="poses"):
    return [sorted(thing.id for thing in getattr(result, kind)) for result in results]


def test_a_persons_box_has_their_poses_id_and_other_objects_have_nobodys(data):
    picture = cv2.imread(str(data / "coco/000000060623.jpg"))
    with Pipeline(outputs=["poses", "objects"], backend="cpu") as pipeline:
        for result in (pipeline.process(picture), *pipeline.stream([picture] * 2)):
            poses = {pose.id: pose for pose in result.poses}
            shared = [thing for thing in result.objects if thing.id in poses]
            assert 0 < len(shared) < len(result.objects) == len({thing.id for thing in result.objects})
            for thing in shared:
                assert thing.label == "person" and overlaps(thing.box[None], poses[thing.id].box[None]) > 0.5


def test_drawn_boxes_have_the_ids_that_a_table_gets_in_another_run(pair):
    with Pipeline(outputs=["poses"], backend="cpu") as pipeline:
        listed = [*pipeline.stream(pair)]
        drawn = [*pipeline.variant(outputs=[], effect="boxes").stream(pair)]
    for ours, theirs in zip(drawn, listed, strict=True):
        boxes = {thing.id: thing.box for thing in ours.objects}
        assert len(theirs.poses) == 2
        assert all(overlaps(boxes[pose.id][None], pose.box[None]) > 0.7 for pose in theirs.poses)


def test_peoples_ids_skip_the_blocks_that_other_things_use(monkeypatch):
    monkeypatch.setattr("vulcam.pipeline.tracking.people.ID_BLOCK", 2)
    frames = [dots(SIZE, [(20 + 25 * place, 32) for place in range(4)], 3)]
    with dot_pipeline(outputs=["poses"]) as pipeline:
        (ids,) = ids_in(pipeline.stream(frames, first_id=11))
    assert len(ids) == 4 and {(id - 11) % 4 for id in ids} == {0, 1}


@pytest.mark.parametrize("person", [1, 2])
def test_person_keeps_one_in_every_list_and_changes_nothing_of_them(pair, person):
    with Pipeline(outputs=["poses", "objects"], backend="cpu") as pipeline:
        everybody, kept = [*pipeline.stream(pair)], [*pipeline.variant(person=person).stream(pair)]
    assert ids_in(everybody) == [[1, 2]] * 4 and ids_in(kept) == [[person]] * 4
    for ours, theirs in zip(kept, everybody, strict=True):
        assert ours.to_dict()["poses"] == [each for each in theirs.to_dict()["poses"] if each["id"] == person]
        assert [thing.id for thing in ours.objects if thing.label == "person"] == [person]


@pytest.mark.parametrize("keeping", [{"person": 2}, {"single": True}], ids=str)
def test_keeping_one_person_removes_no_cover(pair, keeping):
    with Pipeline(outputs=["poses"], effect="anonymise", backend="cpu") as pipeline:
        everybody, kept = [*pipeline.stream(pair[:2])], [*pipeline.variant(**keeping).stream(pair[:2])]
    assert len(kept[-1].poses) == 1 and np.array_equal(kept[-1].rendered, everybody[-1].rendered)
    assert not np.array_equal(kept[-1].rendered, pair[1])


@pytest.mark.parametrize("budget", [None, 1000])
def test_an_id_that_never_appears_is_an_error_that_lists_those_that_do(budget):
    frames, results = [dots(SIZE, [(20, 32), (90, 32)], 3)] * 3, []
    with dot_pipeline(outputs=["poses"], person=7) as pipeline:
        with pytest.raises(UnknownPersonError, match=r"id 7\. The ids are 1, 2;"):
            results.extend(pipeline.stream(frames, budget_ms=budget))
        with pytest.raises(UnknownPersonError, match="Nobody was found"):
            pipeline.process(frames[0] * 0)
    assert ids_in(results) == [[]] * 3


@pytest.mark.parametrize("person", [0, -1, 1.5, "one", True])
def test_an_id_is_a_whole_number(person):
    with pytest.raises(UsageError, match="whole number"):
        dot_pipeline(person=person)


def test_run_keeps_one_person_and_names_a_missing_one(pair, tmp_path):
    clip = tmp_path / "pair.mp4"
    write_clip(clip, len(pair), (640, 360), pictures=pair)
    words = ["run", clip, "--backend", "cpu", "--overwrite", "--json", tmp_path / "a.jsonl", "--person"]
    vulcam(*words, "2")
    assert "The ids are 1, 2" in vulcam(*words, "5", code=2).stderr
    lines = map(
        json.loads, (tmp_path / "a.jsonl").read_text().splitlines()
    )  # The failed run has left it alone.
    assert [[pose["id"] for pose in line["poses"]] for line in lines] == [[2]] * 4


def people(*ids_and_boxes):
    ids, boxes = zip(*ids_and_boxes, strict=True)
    found = Detections(scores=np.ones(len(ids), np.float32), boxes=np.float32(boxes), labels=["person"])
    return Tracked([*ids], found, 0.0, (1000, 1000))


def test_single_takes_the_largest_and_stays_with_them_while_their_track_lasts():
    small, large, larger = [0, 0, 50, 100], [200, 0, 300, 200], [500, 0, 700, 400]
    subject = Subject.after(None, people((1, small), (2, large)), {1, 2})
    assert subject.id == 2
    for seen in (people((1, small), (2, large), (3, larger)), people((1, large), (3, larger))):
        assert (subject := Subject.after(subject, seen, {1, 2, 3})).id == 2
    assert Subject.after(subject, Tracked([], NOTHING, 0.0, (1000, 1000)), {2}).id == 2
    assert (
        Subject.after(subject, people((3, larger), (4, large)), {2, 3, 4}).id == 4
    )  # a new id in their place
    assert Subject.after(subject, people((1, small), (3, larger)), {1, 3}).id == 3


@pytest.mark.parametrize("models", [["hands"], ["tinypose", "hands", "face"]], ids=str)
def test_a_signer_has_one_face_and_two_hands_that_keep_their_ids_and_sides(data, models):
    with Pipeline(models, backend="cpu") as pipeline:
        results = [*pipeline.stream(data / "video/walk.mkv", end=2.25)]
    hands = [hand for result in results for hand in result.hands]
    assert len(hands) > 1.8 * len(results) and max(len(result.hands) for result in results) == 2
    # She faces the camera, and her wrists never cross the picture's middle.
    assert len({(hand.id, hand.side, hand["wrist"][0] > 300) for hand in hands}) == 2
    assert all((hand.side == "left") == (hand["wrist"][0] > 300) for hand in hands)
    if len(models) > 1:
        assert ids_in(results) == ids_in(results, "faces") == [[1]] * len(results)
        assert {thing.owner for result in results for thing in (*result.hands, *result.faces)} == {1}


@pytest.mark.parametrize("settings", [{"single": True, "effect": "boxes"}, {"person": 1}], ids=str)
def test_one_person_keeps_both_hands_with_only_a_model_of_hands(data, settings):
    with Pipeline("hands", backend="cpu", **settings) as pipeline:
        results = [*pipeline.stream(data / "video/walk.mkv", end=0.1)]
    assert [sorted(hand.side for hand in each.hands) for each in results] == [["left", "right"]] * 3
    assert not any(each.poses for each in results)


def test_hands_alone_are_no_person(data):
    with (
        Pipeline(outputs=["poses"], backend="cpu") as pipeline,
        open_source(data / "video/asl_hand.mp4") as clip,
    ):
        assert not any(pipeline.process(frame).poses for frame in islice(clip, 64, 220, 12))


@pytest.mark.parametrize(
    ("clip", "way"), [("pair/cam3", "file"), ("pair/cam3", "live"), ("solo/cam1", "file")]
)
def test_rendered_people_keep_their_ids_and_sides_through_crossings_and_jumps(data, clip, way):
    path = data / "mocap/rendered" / f"{clip}.mp4"
    with Pipeline(outputs=["poses"], backend="cpu") as pipeline:
        ids, wrong_sides = against_truth(results_for(pipeline, path, way), path)
    assert ids == 1 and wrong_sides < 0.01


def test_an_athlete_has_one_id_from_his_jump_to_his_landing(data):
    with Pipeline(outputs=["poses"], backend="cpu") as pipeline:
        results = [*pipeline.stream(data / "video/backflip.mp4", start=4.2, end=6.6)]
    counts = faults(results)
    assert (counts["ids"], counts["lost"]) == (2, 0)  # The other walks by below.
