"""YOLOX, and RTMPose on its boxes, with their real weights."""

import itertools
import json

import cv2
import numpy as np
import pytest

from tests.support.command import vulcam
from vulcam import ModelError, Pipeline, UsageError, compare_results
from vulcam.models.detections import boxes_around
from vulcam.pipeline.frame import Frame, as_frame
from vulcam.pipeline.inference.crops import CropEstimator
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.tasks import Task
from vulcam.pipeline.regions.region import Region


@pytest.fixture(scope="module")
def man(data):
    """One man on a beach, 500 x 334."""
    return cv2.resize(cv2.imread(str(data / "photos/pose.jpg")), (500, 334), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def default(catalogue):
    with Pipeline(backend="cpu", outputs=["poses"]) as pipeline:
        yield pipeline


def shifted(picture, right):
    move = np.float32([[1, 0, right], [0, 1, 0]])
    return cv2.warpAffine(picture, move, picture.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


@pytest.mark.parametrize("backend", ["cpu", "compute", "pixel"])
def test_the_command_draws_and_writes_labelled_boxes(man, default, gpu, backend, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "a.png"), man)
    options = ["--model", "yolox-nano", "--size", 128, "--backend", backend, "--precision", "f32"]
    vulcam("run", photo, *options, "-o", tmp_path / "b.png", "--json", tmp_path / "a.jsonl")
    (person,) = json.loads((tmp_path / "a.jsonl").read_text())["objects"]
    assert (person["id"], person["class_id"], person["label"]) == (1, 0, "person")
    np.testing.assert_allclose(person["box"], boxes_around(default.process(man).poses[0].keypoints), atol=30)
    x0, _, _, y1 = map(round, person["box"])
    changed = cv2.absdiff(cv2.imread(str(tmp_path / "b.png")), man).max(axis=2) > 20
    assert changed[y1 - 1 : y1 + 1, x0 + 20].any()
    assert changed.mean() < 0.05


def test_classes_are_checked_and_filtered(data):
    photo = cv2.imread(str(data / "coco/000000000139.jpg"))
    with Pipeline("yolox-nano", backend="cpu") as pipeline:
        assert {"chair", "tv"} <= {thing.label for thing in pipeline.process(photo).objects}
        assert {thing.label for thing in pipeline.variant(classes=["tv"]).process(photo).objects} == {"tv"}
        with pytest.raises(UsageError, match=r"no class 'persn'\. Did you mean 'person'"):
            pipeline.update(classes=["persn"])


def test_yolox_on_a_batch_of_regions_equals_its_single_runs(man, backend):
    regions = [
        Region(250, 200, 300, 300),
        Region(100, 100, 500, 500, 0.3),
        Region(300, 220, 200, 200, flipped=True),
    ]

    def outputs(*chosen):
        def steps():
            found.extend((yield [Run.on(picture, resolved.networks[0], (64, 64), chosen)]))

        found, task = [], Task(steps(), "whole")
        while not task.is_done:
            task.advance()
        return found

    with Pipeline("yolox-nano", backend=backend) as pipeline:
        resolved, picture = pipeline._resolved, pipeline._new_stream().upload(as_frame(man)).picture
        picture.ops.gather([picture])
        assert [*resolved.networks[0].batches(3, (64, 64))] in ([3], [4])
        for region, together in zip(regions, outputs(*regions), strict=True):
            for name, alone in outputs(region)[0].items():
                np.testing.assert_allclose(together[name], alone, atol=1e-4)


def test_only_the_networks_that_are_needed_run(default):
    def names(**settings):
        return {model.name.split("-")[0] for model in default.variant(**settings).models}

    assert names() == {"rtmpose", "yolox"}
    assert names(outputs=["objects"]) == {"yolox"}
    assert names(outputs=["mask", "parts"]) == {"bodypix"}
    assert names(outputs=["people"]) == {"rtmpose", "yolox", "bodypix"}
    with Pipeline(stride=8, backend="cpu") as pipeline:
        assert str(pipeline).startswith("bodypix-mobilenet-075 with cpu")


def test_the_default_has_cocos_keypoints_and_by_name_it_has_feet_too(man, default):
    with Pipeline("rtmpose-s", backend="cpu") as named:
        (full,), (usual,) = named.process(man).poses, default.process(man).poses
    assert (usual.skeleton.name, full.skeleton.name) == ("coco", "halpe26")
    np.testing.assert_allclose(usual.keypoints, full.keypoints[:17], atol=1e-3)
    assert usual.score == pytest.approx(full.score)
    assert full["left_heel"][1] > full["left_ankle"][1] and full["head"][1] < full["nose"][1]


def test_the_default_finds_each_portrait_and_nobody_in_the_rooms(data, default):
    def counts(folder):
        return [
            len(default.process(cv2.imread(str(path))).poses) for path in sorted(data.glob(f"{folder}/*.jpg"))
        ]

    assert counts("portraits") == [1] * 6
    assert counts("rooms") == [0] * 20


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_person_who_lies_or_hangs_gets_the_right_joints(man, default, turns):
    expected, picture = default.process(man).poses[0].keypoints[:, :2], man
    for _ in range(turns):
        expected = np.column_stack([expected[:, 1], picture.shape[1] - 1 - expected[:, 0]])
        picture = np.rot90(picture)
    (pose,) = default.process(picture).poses
    assert np.hypot(*(pose.keypoints[:, :2] - expected).T).max() < 10


def test_a_newcomer_who_hangs_is_found_at_their_first_keyframe(man, default):
    hanging = np.ascontiguousarray(man[::-1, ::-1])
    empty = hanging.copy()
    empty[:, 110:390] = hanging[:, 109:110]
    results = list(default.stream(iter([empty] * 5 + [hanging] * 2)))
    assert not results[4].poses
    np.testing.assert_allclose(
        results[6].poses[0].keypoints, default.process(hanging).poses[0].keypoints, atol=10
    )


def test_a_box_that_holds_nobody_is_turned_once_a_second(data, default, monkeypatch):
    """The detector takes a close-up of a hand for a person."""
    hand, turned, estimate = (
        cv2.VideoCapture(str(data / "video/asl_hand.mp4")).read()[1],
        [],
        CropEstimator.estimate,
    )

    def noting_turns(estimator, scenes, boxes, *views):
        turned.extend([scenes[0].timing.number] * bool(boxes.extras["angle"].any()))
        return estimate(estimator, scenes, boxes, *views)

    monkeypatch.setattr(CropEstimator, "estimate", noting_turns)
    assert not any(result.poses for result in default.stream(iter([hand] * 45)))
    assert len(turned) == 2 and turned[0] == 1 and turned[1] > 30


def test_a_box_may_hang_off_the_picture(man, default):
    whole, (cut,) = default.process(man).poses[0], default.process(man[:270, 200:]).poses
    np.testing.assert_allclose(cut["nose"][:2], whole["nose"][:2] - (200, 0), atol=4)
    assert (cut.box >= 0).all()
    assert (cut.box[2:] <= (300, 270)).all()


def test_a_second_look_finds_small_people_in_a_picture_but_costs_a_stream_nothing(
    man, default, monkeypatch, tmp_path
):
    picture, looks, in_regions = np.full((1080, 1920, 3), 150, np.uint8), [], FullFramePass.in_regions
    monkeypatch.setattr(
        FullFramePass, "in_regions", lambda *given: looks.append(len(given[2])) or in_regions(*given)
    )
    for number, height in enumerate((240, 110, 100, 90)):
        person = cv2.resize(man, (height * 3 // 2, height), interpolation=cv2.INTER_AREA)
        picture[600 - height : 600, 1000 + 190 * number + 170 * bool(number) :][:, : person.shape[1]] = person
    assert len(next(default.stream([picture] * 2)).poses) < 4 and not looks
    assert len(default.process(picture).poses) == 4 and looks == [1]
    assert len(default.process(cv2.resize(man, (1620, 1080))).poses) == 1 and looks == [1]
    cv2.imwrite(str(path := tmp_path / "a.bmp"), picture)
    vulcam("run", path, "--backend", "cpu", "--json", tmp_path / "a.jsonl")
    assert len(json.loads((tmp_path / "a.jsonl").read_text())["poses"]) == 4


def test_a_hundred_people_are_found(man, default):
    crowd = np.tile(cv2.resize(man[120:, 150:370], (110, 107), interpolation=cv2.INTER_AREA), (10, 10, 1))
    poses = default.variant(max_poses=100, size=1100, quality="plain").process(crowd).poses
    assert len({(pose["nose"][0] // 110, pose["nose"][1] // 107) for pose in poses}) == 100


def test_the_detector_runs_seldom_yet_finds_a_newcomer_in_a_quarter_of_a_second(man, default, monkeypatch):
    full_passes, runs = [], FullFramePass.runs
    monkeypatch.setattr(FullFramePass, "runs", lambda *given: full_passes.append(1) or runs(*given))
    frames = [man * 0 + 90] * 7 + [shifted(man, 4 * n) for n in range(14)]
    counts = [len(result.poses) for result in default.stream(iter(frames))]
    assert 7 <= counts.index(1) <= 7 + 0.25 * 30
    assert set(counts[counts.index(1) :]) == {1}
    assert len(full_passes) <= 5
    full_passes.clear()
    list(default.stream(Frame((man,), timestamp=n / 10) for n in range(3)))
    assert len(full_passes) == 3


def test_results_do_not_depend_on_the_schedule(man, default):
    frames, pipeline = [shifted(man, 5 * n) for n in range(9)], default.variant(smooth=False)
    expected = list(pipeline.stream(frames, ahead=False))
    assert not compare_results(pipeline.stream(frames, ahead=True), expected, pixels=1e-3, score=1e-5)
    np.testing.assert_allclose(
        expected[-1].poses[0]["nose"][:2], np.add(expected[0].poses[0]["nose"][:2], (40, 0)), atol=2
    )


def test_the_gpu_agrees_with_the_cpu_and_can_slice(man, gpu):
    settings = {"outputs": ["poses"], "size": 128, "precision": "f32", "smooth": False, "single": True}
    with Pipeline(backend="cpu", **settings) as cpu, Pipeline(backend="compute", **settings) as compute:
        expected = cpu.process(man)
        assert expected.poses
        assert not compare_results(compute.process(man), expected)
        results = compute.stream(itertools.repeat(man), budget_ms=5)
        later = next(result for result in itertools.islice(results, 1, None) if result.fresh)
    assert later.poses[0].id == 1
    np.testing.assert_allclose(later.poses[0]["nose"], expected.poses[0]["nose"], atol=2)


def test_in_a_crowd_the_gpu_agrees_with_the_cpu(data, gpu):
    """With many people, one level's difference in the network's input can pick another pose."""
    crowd = np.tile(cv2.imread(str(data / "photos/pexels-fauxels-3184419.jpg"))[::3, ::3], (2, 3, 1))[
        :-1, :-3
    ]
    luma, chroma = np.split(cv2.cvtColor(crowd, cv2.COLOR_BGR2YUV), [1], axis=2)
    frames = [as_frame(crowd), Frame((luma[..., 0], chroma[::2, ::2]), "nv12", full_range=True)]
    settings = {"size": 481, "precision": "f32", "min_score": 0.1, "max_poses": 24}
    with (
        Pipeline("bodypix-mobilenet-050", backend="cpu", **settings) as cpu,
        Pipeline("bodypix-mobilenet-050", backend="compute", **settings) as compute,
    ):
        for frame in frames:
            assert len((expected := cpu.process(frame)).poses) > 10
            assert not compare_results(compute.process(frame), expected)


@pytest.mark.parametrize("family", ["tinypose", "yolox"])
def test_a_card_cannot_name_a_family_that_the_graph_is_not_of(data, family):
    card = {"family": family, "channel_order": "rgb", "mean": 0, "std": 1}
    with pytest.raises(ModelError, match=f"lacks the outputs of the family '{family}'"):
        Pipeline(data / "onnx/ultraface.onnx", card=card, backend="cpu")
