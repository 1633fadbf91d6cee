"""A limit that cuts results says so, once."""

import cv2
import numpy as np
import pytest

import vulcam
from tests.support.arrows import arrow_model
from tests.support.exports import yolo
from tests.support.models import red_model
from tests.support.toys import dot_model, dots
from vulcam.pipeline.sinks.osc_messages import PoseOscMessages

CROWD = dots((513, 513), [(x, y) for x in range(32, 500, 64) for y in range(32, 400, 64)], 6)


def boxes(count):
    def decode(outputs, size):
        corners = np.array([divmod(number, 16) for number in range(count)]) * 4
        return vulcam.Detections(scores=np.ones(count), boxes=np.hstack([corners, corners + 3]))

    return arrow_model(decode)


def test_a_crowd_is_kept_whole_by_default(backend, caplog):
    with vulcam.Pipeline(dot_model(), backend=backend, outputs="poses") as pipeline:
        assert len(pipeline.process(CROWD).poses) == 48 and not caplog.messages


def test_max_poses_warns_once_and_only_when_it_cuts(caplog):
    with vulcam.Pipeline(dot_model(), backend="cpu", outputs="poses", max_poses=48) as pipeline:
        assert len(pipeline.process(CROWD).poses) == 48
        assert len(pipeline.variant(single=True).process(CROWD).poses) == 1 and not caplog.messages
        pipeline.update(max_poses=47)
        assert [len(result.poses) for result in pipeline.stream([CROWD] * 2)] == [47, 47]
        pipeline.variant(mirror=True).process(CROWD)
    assert caplog.messages == [
        "Some poses are left out, since max_poses is 47. Raise it (--max-poses), up to 100."
    ]


@pytest.mark.parametrize(("count", "warnings"), [(100, 0), (101, 1)])
def test_max_objects_warns(caplog, count, warnings):
    with vulcam.Pipeline(boxes(count), backend="cpu") as pipeline:
        assert len(pipeline.process(CROWD).objects) == 100
    assert caplog.text.count("max_objects is 100") == warnings


@pytest.mark.parametrize(("model", "kind"), [("tinypose", "poses"), ("face", "faces")])
def test_models_of_two_stages_warn_of_a_newcomer(data, caplog, model, kind):
    one = cv2.resize(cv2.imread(str(data / "photos/portrait.jpg")), (256, 320))
    alone, pair = np.hstack([one, one * 0]), np.hstack([one, one])
    pair[:, 256:] //= 2  # so that it is no cut
    with vulcam.Pipeline(model, backend="cpu", max_poses=1) as pipeline:
        results = pipeline.stream([alone] * 2 + [pair] * 6, ahead=False)
        assert len(getattr(next(results), kind)) == 1 and not caplog.messages
        assert {len(getattr(result, kind)) for result in results} == {1}
    assert caplog.text.count(f"Some {kind} are left out") == 1


@pytest.mark.parametrize(("count", "warnings"), [(32, 0), (33, 1)])
def test_the_guard_warns_when_it_hides_people(caplog, count, warnings):
    with vulcam.Pipeline(red_model(), backend="cpu", effect="blur", detector=boxes(count)) as pipeline:
        for _ in range(2):  # In a stream, these small and still figures would be hidden anyway.
            pipeline.process(CROWD)
    assert caplog.text.count("Only 32 people show") == warnings


def test_poseosc_warns_of_the_sixth_person(caplog):
    messages, pose = PoseOscMessages(), vulcam.Pose(1, 1, np.ones((17, 3), np.float32))
    for count, warnings in ((5, 0), (6, 1), (7, 1)):
        list(messages.of("a", vulcam.Result(0, 0, 9, 9, [pose] * count)))
        assert caplog.text.count("only 5 people") == warnings


def separate_boxes(count):
    corners = np.array([divmod(number, 32) for number in range(count)]) * 2
    return np.hstack([corners, corners + 1, np.linspace((0.9, 0), (0.8, 0), count)])


@pytest.mark.parametrize(("count", "warnings"), [(299, 0), (300, 1)])
def test_an_export_whose_table_is_full_warns(caplog, count, warnings):
    model = vulcam.load_model(yolo(separate_boxes(count), "end2end"))
    with vulcam.Pipeline(model, backend="cpu", max_objects=1000) as pipeline:
        assert [len(result.objects) for result in pipeline.stream([CROWD] * 2)] == [count] * 2
    assert caplog.text.count("only its 300 best candidates") == warnings


@pytest.mark.parametrize(("count", "warnings"), [(1023, 0), (1030, 1)])
def test_candidates_that_are_not_read_back_warn(caplog, count, warnings):
    rows = np.tile([4, 4, 40, 40, 0.9, 0, 20, 20, 1], (count, 1))
    model = vulcam.load_model(yolo(rows, kpt_shape=[1, 3]))
    with vulcam.Pipeline(model, backend="cpu") as pipeline:
        assert len(pipeline.process(CROWD).poses) == 1
    assert caplog.text.count("only its 1024 best candidates") == warnings


def test_thousands_of_candidates_for_one_thing_crowd_out_no_other():
    rows = [[4, 4, 20, 20, 0.9, 0]] * 3500 + [[30, 30, 50, 50, 0.5, 0]]
    model = vulcam.load_model(yolo(rows, anchors=4000))
    with vulcam.Pipeline(model, backend="cpu") as pipeline:
        assert [thing.score for thing in pipeline.process(CROWD).objects] == pytest.approx([0.9, 0.5])


@pytest.mark.parametrize(("count", "warnings"), [(255, 0), (256, 1)])
def test_the_people_map_warns_when_its_labels_run_out(caplog, count, warnings):
    rows = np.hstack([separate_boxes(count), np.ones((count, 1))])
    model = vulcam.load_model(yolo(rows, prototypes=np.ones((1, 16, 16))))
    with vulcam.Pipeline(model, backend="cpu", outputs="people", max_objects=1000) as pipeline:
        assert len(pipeline.process(CROWD).objects) == count
    assert caplog.text.count("holds only the best 255") == warnings
