"""Models with memory: a card's [state] and [constants], and Robust Video Matting."""

import cv2
import numpy as np
import onnxruntime
import pytest

from tests.support.graphs import GraphBuilder
from tests.support.toys import RGB, room
from vulcam import ModelError, Pipeline, load_model
from vulcam.backends.device.tensor import GpuTensor
from vulcam.pipeline.inference.whole_frame import MapFinder

CARD = RGB | {
    "scores": "probabilities",
    "outputs": {"person": "total"},
    "state": {"before": "total"},
    "constants": {"step": 0.05},
}
SETTINGS = {"size": 64, "quality": "plain", "smooth": False, "mask_threshold": 0.5}
FRAME = room((64, 48))


def counter(**card):
    """Its mask rises by `step` with every frame. The picture is not its first input."""
    graph = GraphBuilder()
    before, step = graph.input(1, 1, "rows", "columns", name="before"), graph.input(1, name="step")
    picture = graph.ReduceMean(graph.input(1, 3, "height", "width", name="picture"), [1])
    total = graph.Add(graph.Add(graph.Mul(picture, 1e-6), step), before, name="total")
    return load_model(graph.model(total), card=[CARD, card])


def count(result):
    return round(result.mask.mean() / 255 / 0.05)


@pytest.mark.parametrize("schedule", [{"ahead": True}, {"ahead": False}], ids=str)
def test_each_stream_has_its_own_state_and_a_picture_has_none(backend, schedule):
    with Pipeline(counter(), backend=backend, **SETTINGS) as pipeline:
        for _ in range(2):  # The second time, the streams take over the first ones' memory.
            first, second = (pipeline.stream([FRAME] * 6, **schedule) for _ in range(2))
            assert [count(next(first)) for _ in range(2)] == [1, 2]
            assert count(pipeline.process(FRAME)) == 1
            assert [(count(a), count(b)) for a, b in zip(first, second, strict=False)] == [
                (n + 2, n) for n in range(1, 5)
            ]
            second.close()


def test_a_frame_that_is_started_again_counts_once(backend):
    with Pipeline(counter(), backend=backend, **SETTINGS) as pipeline:
        counts = []
        for result in pipeline.stream([FRAME] * 8):
            counts.append(count(result))
            pipeline.update(max_poses=len(counts))
    assert counts == [*range(1, 9)]


def test_under_a_budget_the_frames_that_run_count(backend):
    with Pipeline(counter(), backend=backend, **SETTINGS) as pipeline:
        counts = [count(each) for each in pipeline.stream([FRAME] * 12, budget_ms=50) if each.fresh]
    assert counts == [*range(1, len(counts) + 1)]


def test_a_cut_forgets_the_state(backend, data):
    shots = [cv2.imread(str(data / "photos" / name)) for name in ("pose.jpg", "test_couple.jpg")]
    frames = [cv2.resize(shot, (320, 240)) for shot in shots for _ in range(4)]
    with Pipeline(counter(), backend=backend, **SETTINGS) as pipeline:
        assert [*map(count, pipeline.stream(frames))] == [1, 2, 3, 4] * 2


def test_an_option_overrides_one_constant():
    model = load_model(counter(), card=["constants.step=[0.2]"])
    with Pipeline(model, backend="cpu", **SETTINGS | {"quality": "best"}) as pipeline:
        assert [*map(count, pipeline.stream([FRAME] * 2))] == [4, 8]


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ({"state": {"past": "total"}}, "names the input 'past'"),
        ({"state": {"before": "sum"}}, "names the output 'sum'"),
        ({"constants": {"before": 0}}, "in both"),
        ({"constants": {"step": [1, 2]}}, "does not fit"),
        ({"constants": {"step": "big"}}, "a number or a list of numbers"),
        ({"constants": {"step": float("nan")}}, "a number or a list of numbers"),
        ({"constants": {"picture": 0}}, "one input is a picture"),
    ],
    ids=str,
)
def test_a_wrong_card_is_refused(card, message):
    with pytest.raises(ModelError, match=message):
        counter(**card)


def test_rvm_matches_onnxruntime_in_two_streams_at_once(backend, data, monkeypatch):
    video = cv2.VideoCapture(str(data / "video/pose_squats.mp4"))
    frames = [cv2.resize(video.read()[1], (96, 64), interpolation=cv2.INTER_AREA) for _ in range(30)]
    clips, mattes = (frames, [frame[:, ::-1].copy() for frame in frames]), []
    find = MapFinder.find

    def noting(finder, scene):
        yield from find(finder, scene)
        mattes.append(read_back(scene))

    monkeypatch.setattr(MapFinder, "find", noting)
    with Pipeline(
        "rvm", backend=backend, precision="f32", card={"constants": {"downsample_ratio": 0.75}}
    ) as pipeline:
        list(zip(*(pipeline.stream(clip, ahead=False) for clip in clips), strict=True))
    session = onnxruntime.InferenceSession(data / "models/rvm/rvm_mobilenetv3_fp32.onnx")
    for number, clip in enumerate(clips):
        feeds = {f"r{n}i": np.zeros((1, 1, 1, 1), np.float32) for n in range(1, 5)}
        feeds["downsample_ratio"] = np.array([0.75], np.float32)
        for frame, matte in zip(clip, mattes[number::2], strict=True):
            feeds["src"] = frame[None, ..., ::-1].transpose(0, 3, 1, 2) / np.float32(255)
            _, expected, *state = session.run(None, feeds)
            feeds |= {f"r{n}i": each for n, each in enumerate(state, 1)}
            assert np.abs(matte - expected[0, 0]).max() < 1e-3
        assert expected.max() > 0.5


def read_back(scene):
    values = scene.maps.mask[0].values
    if isinstance(values, np.ndarray):
        return values[..., 0]
    return GpuTensor(scene.picture.workspace.gpu, values.array.span, values.shape[:2], np.dtype("f4")).numpy()


def test_rvm_takes_its_ratio_from_the_pictures_size(backend, data):
    picture = cv2.resize(cv2.imread(str(data / "photos/portrait.jpg"))[200:400], (640, 64))
    masks = []
    for card in ({}, {"constants": {"downsample_ratio": 0.75}}):
        with Pipeline(data / "models/rvm/rvm_mobilenetv3_fp32.onnx", backend=backend, card=card) as pipeline:
            masks.append(pipeline.process(picture).mask)
    assert masks[0].any()
    assert cv2.absdiff(*masks).max() <= 1
