"""Faults that tools for video files are known for, where no one source or sink could show them."""

import gc
import tracemalloc
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from tests.support.clips import scene, write_clip
from tests.support.graphs import GraphBuilder
from tests.support.models import pose_model, red_model
from vulcam import Pipeline, load_model
from vulcam.backends.engine import runner
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.frame import Frame


def test_grey_128_reaches_the_network_as_0_0039_and_is_shown_as_128(backend):
    graph = GraphBuilder()
    magnify = np.array([100, 0, 0], np.float32).reshape(1, 3, 1, 1)
    network = graph.model(graph.Conv(graph.input(1, 3, 64, 64, name="image"), magnify, name="mask"))
    card = {
        "channel_order": "rgb",
        "mean": 127.5,
        "std": 127.5,
        "scores": "probabilities",
        "outputs": {"person": "mask"},
    }
    options = {"quality": "plain", "mask_threshold": 0.5, "pictures": "bgr", "backend": backend}
    with Pipeline(load_model(network, card=card), **options) as pipeline:
        result = pipeline.process(np.full((64, 64, 3), 128, np.uint8))
    assert result.mask / 255 / 100 == pytest.approx(0.0039, abs=0.0001)
    assert (result.rendered == 128).all()


@pytest.mark.parametrize("width", [1, 63, 641, 853])
def test_a_sliced_view_survives_upload_and_readback(backend, width):
    view = np.random.default_rng(width).integers(0, 256, (10, 900, 4), np.uint8)[::-2, 3 : 3 + width, :3]
    with Pipeline(red_model(size=(33, 33)), outputs=(), pictures="bgr", backend=backend) as pipeline:
        assert np.array_equal(pipeline.process(view).rendered, view)


def test_wild_timestamps_give_finite_results(backend):
    times = [-1, -1, 0.5, 0.1, 0.1, 1e9, 0]
    frames = [Frame((scene(index),), index=index, timestamp=time) for index, time in enumerate(times)]
    with Pipeline(pose_model(), size=65, min_score=0, max_poses=2, backend=backend) as pipeline:
        results = list(pipeline.stream(frames))
    assert [result.timestamp for result in results] == times
    assert all(
        result.poses and np.isfinite([pose.keypoints for pose in result.poses]).all() for result in results
    )


def test_a_long_video_takes_no_more_memory_than_a_short_one(tmp_path):
    clip, held = write_clip(tmp_path / "long.mp4", 200), []
    to = Destinations(tmp_path / "out.mp4", json=tmp_path / "poses.jsonl", masks=tmp_path / "masks")

    def measure(progress):
        if progress.frames in (50, 200):
            held.append(tracemalloc.get_traced_memory()[0])

    with Pipeline(
        pose_model(), size=33, min_score=0, max_poses=1, quality="plain", backend="cpu"
    ) as pipeline:
        gc.disable()  # Frames that wait for the collector count as well.
        tracemalloc.start()
        try:
            Batch([clip], to).run(pipeline, on_progress=measure)
        finally:
            tracemalloc.stop()
            gc.enable()
    assert held[1] - held[0] < 150 * scene().nbytes / 10


def test_a_folder_compiles_the_network_once_for_each_size(gpu, tmp_path, monkeypatch):
    heights = [40, 48, 56, 64, 72, 80] * 2
    for number, height in enumerate(heights):
        cv2.imwrite(str(tmp_path / f"{number:02}.png"), scene(size=(96, height)))
    monkeypatch.setattr(runner, "specialise", specialise := Mock(wraps=runner.specialise))
    with Pipeline(red_model(), size=96, quality="plain", backend="compute") as pipeline:
        Batch([tmp_path], Destinations(masks=tmp_path / "masks")).run(pipeline)
    shapes = [call.args[1]["image"] for call in specialise.call_args_list]
    assert len(shapes) == len(set(shapes)) > 1


def test_pycocotools_scores_coco_results(data, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    photos = sorted((data / "coco").rglob("*.jpg"))[:8]
    with Pipeline("posenet", size=513, min_score=0, max_poses=20, backend="cpu") as pipeline:
        Batch(photos, Destinations(coco=tmp_path / "results.json")).run(pipeline)
    truth = COCO(next((data / "coco").glob("*keypoints*.json")))
    evaluation = COCOeval(truth, truth.loadRes(str(tmp_path / "results.json")), "keypoints")
    evaluation.params.imgIds = [int(photo.stem) for photo in photos]
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] > 0.15
