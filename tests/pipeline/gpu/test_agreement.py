"""The shaders against their NumPy and OpenCV twins."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.support.models import pose_model, red_model
from tests.support.toys import dot_model, dots
from vulcam import Pipeline
from vulcam.pipeline.frame import Frame, Orientation

RANDOM = pose_model(stride=8)
MAPS = ("mask", "parts", "people")


def blobs(width, height, channels=3, seed=0):
    coarse = np.random.default_rng(seed).integers(30, 226, (6, 8, channels), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def halving_threshold(picture):
    """A random network's mask may be anywhere. This threshold makes half of it a person."""
    with Pipeline(RANDOM, backend="cpu", size=161, mask_threshold=0.5) as pipeline:
        return float(np.clip(np.median(pipeline.process(picture).mask), 1, 254) / 255)


def on_both(model, frames, **settings):
    results = []
    for backend in ("cpu", "compute"):
        with Pipeline(model, backend=backend, precision="f32", **settings) as pipeline:
            results.append(list(pipeline.stream(frames, ahead=False)))
    return zip(*results, strict=True)


def share_apart(first, second, levels):
    assert first.shape == second.shape
    return (cv2.absdiff(first, second) > levels).mean()


@pytest.mark.parametrize(
    "settings",
    [{"quality": "plain"}, {"max_poses": 30, "mirror": True}, {"single": True, "quality": "plain"}],
    ids=str,
)
def test_poses_and_maps(gpu, settings):
    frames = [blobs(161, 97, seed=seed) for seed in range(3)]
    settings = {"size": 161, "min_score": 0, "outputs": ["poses", *MAPS], **settings}
    for expected, actual in on_both(RANDOM, frames, mask_threshold=halving_threshold(frames[0]), **settings):
        assert len(actual.poses) == len(expected.poses) > 0
        for ours, theirs in zip(actual.poses, expected.poses, strict=True):
            assert (ours.id, ours.score) == (theirs.id, pytest.approx(theirs.score, abs=1e-4))
            np.testing.assert_allclose(ours.keypoints, theirs.keypoints, atol=0.01)
        for name in MAPS:
            assert getattr(expected, name).any()
            assert share_apart(getattr(actual, name), getattr(expected, name), name == "mask") < 0.003, name


def test_several_passes(gpu):
    picture = dots((128, 64), [(30, 30), (100, 40)], 4)
    for expected, actual in on_both(dot_model(), [picture], size=65, quality="best", min_score=0.3):
        assert len(actual.poses) == len(expected.poses) == 2
        places = [sorted(pose.keypoints[0].tolist() for pose in each.poses) for each in (actual, expected)]
        np.testing.assert_allclose(*places, atol=0.1)
        assert share_apart(actual.mask, expected.mask, 3) < 0.003


@pytest.mark.parametrize(
    "settings",
    [
        {"effect": ["blur", "mask"]},
        {"effect": ["parts", "people"], "background": blobs(50, 70, seed=5)},
        {"effect": ["transparent", "parts"]},
        {"effect": ["skeleton"]},
    ],
    ids=lambda settings: "+".join(settings["effect"]),
)
def test_effects(gpu, settings):
    picture = blobs(161, 97)
    settings = {"size": 161, "min_score": 0, "max_poses": 3, "pictures": ["bgr", "i420"], **settings}
    for expected, actual in on_both(RANDOM, [picture], mask_threshold=halving_threshold(picture), **settings):
        assert share_apart(expected.rendered[..., :3], picture, 20) > 0.005
        levels = 100 if "skeleton" in settings["effect"] else 8  # OpenCV has its own anti-aliasing
        assert share_apart(actual.rendered, expected.rendered, levels) < 0.003
        assert share_apart(actual.i420, expected.i420, levels) < 0.003


@pytest.mark.parametrize("size", [(300, 180), (203, 77)])
def test_every_format_and_orientation(gpu, size):
    half = (size[0] + 1) // 2, (size[1] + 1) // 2
    luma, chroma = blobs(*size, 1), blobs(*half, 2, seed=1) // 4 + 96
    stored = [
        Frame((blobs(*size),)),
        Frame((luma, chroma), "nv12", matrix="bt601"),
        Frame((luma, chroma[..., 0], chroma[..., 1]), "i420", full_range=True),
    ]
    frames = [replace(stored[n % 3], orientation=Orientation(n % 4, n >= 4)) for n in range(8)]
    for expected, actual in on_both(red_model(size=(64, 64)), frames, pictures=["bgr"]):
        assert share_apart(actual.rendered, expected.rendered, 1) == 0
        assert share_apart(actual.mask, expected.mask, 4) < 0.003


def test_any_width_and_any_view_survive_the_round_trip(backend):
    noise = np.random.default_rng(0).integers(0, 256, (9, 1706, 3), np.uint8)
    with Pipeline(red_model(), backend=backend, outputs=[], pictures=["bgr"]) as pipeline:
        for picture in [*(noise[:, :width] for width in (1, 63, 641, 853)), noise[::-2, ::2, ::-1]]:
            rendered = pipeline.process(picture).rendered
            assert np.array_equal(rendered, picture)
            assert not np.shares_memory(rendered, noise)


def test_a_picture_left_on_the_gpu_is_the_rendered_one_while_it_is_held(gpu):
    with Pipeline(
        red_model(size=(64, 64)), backend="compute", effect=["blur"], pictures=["bgr", "gpu"]
    ) as pipeline:
        results = list(pipeline.stream([blobs(75, 41, seed=seed) for seed in range(5)]))
    for result in results:
        layout = {"bytes_per_row": 75 * 4}
        data = gpu.device.queue.read_texture({"texture": result.on_gpu.texture}, layout, (75, 41, 1))
        assert np.array_equal(np.frombuffer(data, np.uint8).reshape(41, 75, 4)[..., :3], result.rendered)


def test_everything_at_once_fits_the_default_limits_of_webgpu(gpu):
    limits = {
        "max-storage-buffers-per-shader-stage": 8,
        "max-compute-invocations-per-workgroup": 256,
        "max-compute-workgroup-storage-size": 16384,
    }
    device = gpu.device.adapter.request_device_sync(required_limits=limits)
    effects = ["blur", "mask", "parts", "people", "skeleton"]
    picture = dots((65, 65), [(16, 16), (48, 40)], 6)
    picture[..., 0] = np.random.default_rng(0).integers(0, 256, (65, 65))  # Something for the blur to hide.

    def rendered(effect, **where):
        with Pipeline(dot_model(), size=65, max_poses=100, effect=effect, **where) as pipeline:
            return next(pipeline.stream([picture])).rendered

    expected = rendered(effects, backend="cpu")
    without = {name: rendered(set(effects) - {name}, backend="cpu") for name in effects}
    # OpenCV has its own anti-aliasing, so only the skeleton's edges may be far off.
    strokes = cv2.dilate(cv2.absdiff(expected, without["skeleton"]).max(axis=2), np.ones((3, 3))) > 0

    def agrees(other):
        return (
            share_apart(other, expected, 100) < 0.003
            and share_apart(other[~strokes], expected[~strokes], 8) < 0.003
        )

    assert agrees(rendered(effects, backend="compute", device=device))
    assert [name for name in effects if agrees(without[name])] == []
