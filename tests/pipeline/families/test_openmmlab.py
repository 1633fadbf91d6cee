"""RTMPose, RTMDet and RTMO, in tiny graphs."""

import numpy as np
import pytest

from tests.references.agreement import fixed_detector
from tests.support.exports import SIDE, mmdetection, rtmo, rtmpose, simcc
from tests.support.graphs import GraphBuilder
from vulcam import ModelError, Pipeline, load_model
from vulcam.models.families.openmmlab.skeletons import HALPE, WHOLE_BODY

PICTURE = np.zeros((2 * SIDE, 2 * SIDE, 3), np.uint8)
# Grown by 1.25, this is the 48 x 64 pixels from (20, 30).
BOX = [24.8, 36.4, 63.2, 87.6]


def poses_in_box(model, backend="cpu", quality="plain", **settings):
    detector = fixed_detector([BOX], PICTURE.shape[1::-1])
    with Pipeline(model, detector=detector, backend=backend, quality=quality, **settings) as pipeline:
        return pipeline.process(PICTURE).poses


@pytest.mark.parametrize(
    ("count", "name"), [(17, "coco"), (26, "halpe26"), (133, "wholebody"), (21, "points21")]
)
def test_rtmpose_keypoints_are_half_their_best_bins(count, name, backend):
    points = np.random.default_rng(0).integers(0, 96, (count, 2)) / 2
    heights = np.resize([0.1, 0.6, 5], count)
    (pose,) = poses_in_box(rtmpose(points, heights), backend)
    assert pose.skeleton.name == name
    assert np.allclose(
        pose.keypoints, np.column_stack([points + np.array([20, 30]), heights.clip(0, 1)]), atol=1e-3
    )
    assert pose.score == pytest.approx(heights[heights > 0.2].clip(0, 1).mean())


def test_refined_peaks_lie_between_bins_and_ignore_a_second_peak(backend):
    points = np.random.default_rng(0).uniform(16, 60, (17, 2))
    heights = np.resize([0.3, 0.5, 0.7, 1], 17)[:, None]

    def axis(count, centres):
        bumps = [np.exp(-(((np.arange(count) - centres[:, None] - gap) / 5) ** 2) / 2) for gap in (0, 30)]
        return heights * np.maximum(bumps[0], 0.95 * bumps[1])

    (pose,) = poses_in_box(simcc(axis(96, points[:, 0]), axis(128, points[:, 1])), backend, "refined")
    expected = (points / 2 - (24, 32)) * 1.15 / 1.25 + (44, 62)  # Its crop is tighter.
    assert np.abs(pose.keypoints[:, :2] - expected)[heights[:, 0] >= 0.5].max() < 0.03
    assert pose.keypoints[:4, 2] == pytest.approx([0.18, 0.5, 0.82, 1], abs=0.01)
    assert pose.score == pytest.approx(np.sqrt((4 * 1 + 3 * 0.82) / 7), abs=0.01)


@pytest.mark.parametrize("is_rtmw", [True, False])
def test_rtmws_large_files_are_scored_by_mmposes_visibility(is_rtmw, backend):
    """Each peak is over 1. The wider it is, the more bins share the softmax."""
    widths, heights = np.geomspace(6, 600, 133)[:, None], np.linspace(6, 1.5, 133)[:, None]
    axes = [heights * np.exp(-(((np.arange(bins) - 300) / widths) ** 2) / 2) for bins in (576, 768)]
    (pose,) = poses_in_box(simcc(*axes, pixel_shuffle=is_rtmw), backend, min_score=0)
    sharpened = [np.exp(150 * sigma * (axis - heights)) for axis, sigma in zip(axes, (6, 6.93), strict=True)]
    visibility = np.min([1 / each.sum(axis=1) for each in sharpened], axis=0)
    assert visibility.min() < 0.05 and visibility.max() > 0.95
    assert np.allclose(pose.keypoints[:, 2], visibility if is_rtmw else 1, atol=2e-3)


@pytest.mark.parametrize("quality", ["plain", "refined"])
@pytest.mark.parametrize("height", [np.nan, 0.25])
def test_rtmpose_finds_nobody_in_nan_or_faint_scores(height, quality, backend):
    assert poses_in_box(rtmpose(np.ones((17, 2)), [height] * 17), backend, quality) == []


@pytest.mark.parametrize("skeleton", [HALPE, WHOLE_BODY], ids=repr)
def test_a_skeleton_is_its_own_mirror_image(skeleton):
    opposites, bones = skeleton.opposites, set(map(frozenset, skeleton.bones))
    assert {frozenset(opposites[list(bone)].tolist()) for bone in bones} == bones
    assert opposites[opposites].tolist() == list(range(len(skeleton)))
    assert {end for bone in bones for end in bone} == set(range(len(skeleton)))
    assert opposites[skeleton.index("left_heel")] == skeleton.index("right_heel")


def test_mmdetections_yolox_is_recognised_and_its_padding_dropped(backend):
    model = load_model(mmdetection([[1, 2, 30, 40, 0.9, 3], [np.nan, 2, 3, 4, 0.8, 0]], stem_channels=12))
    assert (model.card.mean, model.card.std) == ((0, 0, 0), (1, 1, 1))
    with Pipeline(model, backend=backend, min_score=0) as pipeline:
        (thing,) = pipeline.process(PICTURE).objects
    assert (thing.class_id, list(thing.box)) == (3, [2, 4, 60, 80])


def test_another_detector_with_those_outputs_needs_its_normalisation():
    model = mmdetection([[1, 2, 30, 40, 0.9, 0]], stem_channels=3)
    with pytest.raises(ModelError, match="no model card"):
        Pipeline(model, backend="cpu")
    card = {"family": "rtmdet", "channel_order": "rgb", "mean": 0, "std": 255}
    with Pipeline(model, backend="cpu", card=card) as pipeline:
        assert len(pipeline.process(PICTURE).objects) == 1


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.9, 0.8, 0.7, 0.6, 0.05, 0.05], [0, 3]),  # The padding row would show the last anchor.
        ([0.05, 0.05, 0.05, 0.05, 0.05, 0.05], []),
        ([0.9, 0.05, 0.05, 0.6, 0.5, 0.4], [0, 3, 4, 5]),  # A full table has no padding.
    ],
)
def test_rtmo_gives_the_same_people_with_and_without_its_tail(scores, expected, backend):
    """The first four boxes are a chain, in which each overlaps the next enough to suppress it."""
    lefts = np.array([0, 2, 4, 8, 30, 46])
    boxes = np.column_stack([lefts, [5] * 6, lefts + 16, [50] * 6])
    keypoints = np.tile(np.column_stack([lefts, lefts, [0.5] * 6])[:, None], (1, 17, 1))
    with Pipeline(
        rtmo(np.column_stack([boxes, scores]), keypoints), backend=backend, min_score=0
    ) as pipeline:
        poses = pipeline.process(PICTURE).poses
        assert not pipeline._resolved.networks[0].worker.tail
    assert [pose["nose"][0] for pose in poses] == (2 * lefts[expected]).tolist()


@pytest.mark.parametrize("names", [("simcc_x", "simcc_y"), ("dets", "keypoints")])
def test_outputs_that_only_have_the_names_give_one_line(names):
    graph = GraphBuilder()
    picture = graph.input(1, 3, SIDE, SIDE)
    with pytest.raises(ModelError, match=r"^[^\n]*is not laid out as RTM[^\n]*$"):
        Pipeline(graph.model(*(graph.Relu(picture, name=name) for name in names)), backend="cpu")
