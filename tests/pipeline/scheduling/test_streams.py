"""`Pipeline.streams`: shared batches, and sources that keep to themselves."""

import gc
import threading
from collections import defaultdict
from contextlib import closing, nullcontext
from itertools import count, cycle, islice
from queue import SimpleQueue
from time import monotonic
from unittest.mock import patch

import numpy as np
import pytest

from tests.support.batches import outcomes_of
from tests.support.clips import write_clip
from tests.support.toys import dot_model, dots
from vulcam import Detections, DeviceError, ModelError, Pipeline, SourceError, UsageError, compare_results
from vulcam.backends.device import native
from vulcam.backends.device.transfer import Transfer
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.gpu.ops import GpuOps
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.loop import FrameLoop
from vulcam.pipeline.scheduling.reading import SourceReader
from vulcam.pipeline.sources.camera import Camera
from vulcam.pipeline.sources.video import VideoSource


def walk(size, start, frames=6):
    return [dots(size, [(start + 2 * step, size[1] / 2)], max(size) / 12) for step in range(frames)]


def by_name(pairs):
    results = defaultdict(list)
    for name, result in pairs:
        results[name].append(result)
    return results


@pytest.fixture
def pipeline(backend):
    with Pipeline(dot_model(), backend=backend, size=65, precision="f32") as pipeline:
        yield pipeline


def test_each_stream_equals_running_it_alone(pipeline, tmp_path):
    sources = {
        "a": walk((96, 64), 20),
        "same shape": walk((192, 128), 120, 9),
        "tall": walk((64, 96), 30, 3),
        "file": write_clip(tmp_path / "clip.mp4", pictures=walk((96, 64), 40, 14), rate=30),
        "empty": [],
    }
    pipeline.update(effect=["blur", "skeleton"], max_poses=1)
    together = by_name(pipeline.streams(sources))
    for name, source in sources.items():
        alone = list(pipeline.stream(source))
        assert all(len(result.poses) == 1 and result.mask.any() for result in alone)
        assert len(together[name]) == len(alone)
        for ours, theirs in zip(together[name], alone, strict=True):
            assert not compare_results(theirs, ours)
            assert ours.poses[0].id == theirs.poses[0].id
            assert np.abs(ours.rendered.astype(int) - theirs.rendered).mean() < 0.1


def test_two_stage_streams_equal_running_alone(data):
    clips = {}
    for name in ("mmpose_demo.mp4", "pose_squats.mp4"):
        with VideoSource(data / "video" / name) as video:
            clips[name] = list(islice(video, 8))
    with Pipeline(backend="cpu", outputs="poses") as pipeline:
        together = by_name(pipeline.streams(clips))
        for name, frames in clips.items():
            alone = list(pipeline.stream(frames))
            assert alone[-1].poses and not compare_results(alone, together[name])


def test_a_batch_of_many_streams_is_one_call_and_one_submit(gpu, monkeypatch):
    submits, batches = [], []
    submit, infer = native.submit, GpuOps.infer
    with Pipeline(dot_model(), backend="compute", size=65, outputs="poses") as pipeline:
        frames = [Frame((dots((96, 64), [(15 + 8 * n, 30)], 5),)) for n in range(8)]
        monkeypatch.setattr(native, "submit", lambda *given: submits.append(1) or submit(*given))
        monkeypatch.setattr(GpuOps, "infer", lambda *given: batches.append(given[2]) or infer(*given))
        results = outcomes_of(pipeline, frames, 3)
    assert (batches, len(submits)) == ([8] * 3, 3)
    places = [result.poses[0].keypoints[0, 0] for result in results]
    assert places == pytest.approx([15 + 8 * n for n in range(8)] * 3, abs=1)


def test_a_source_that_stalls_or_dies_delays_no_other(pipeline, caplog):
    frames, release = walk((96, 64), 20, 12), threading.Event()

    def stalls():
        yield frames[0]
        release.wait()

    def dies():
        yield from frames[:2]
        raise SourceError("Unplugged.")

    seen = defaultdict(int)
    with pytest.raises(SourceError):
        for name, _ in pipeline.streams({"stalls": stalls(), "dies": dies(), "none": "no.mp4", "ok": frames}):
            seen[name] += 1
            if seen == {"stalls": 1, "dies": 2, "ok": 12}:
                release.set()
    assert release.is_set()
    assert "dies has failed: Unplugged" in caplog.text and "none has failed" in caplog.text


def test_a_source_may_reuse_its_array(pipeline):
    frames, shared = walk((96, 64), 20), np.zeros((64, 96, 3), np.uint8)

    def reusing():
        for frame in frames:
            shared[:] = frame
            yield shared

    results = by_name(pipeline.streams({"reuses": reusing(), "list": frames}))
    assert not compare_results(results["list"], results["reuses"])


def test_reading_stays_near_and_closing_ends_it(pipeline):
    read, frame, closed = count(), walk((96, 64), 20)[0], threading.Event()

    def endless():
        try:
            while next(read) >= 0:
                yield frame
        finally:
            closed.set()

    with closing(pipeline.streams({"a": endless()})) as results:
        assert len(list(islice(results, 10))) == 10
    assert closed.wait(10) and next(read) <= 14


def test_leaving_the_loop_early_harms_no_later_one(pipeline):
    pipeline.update(outputs="poses")
    for _ in range(8):
        with closing(pipeline.streams({name: walk((96, 64), 20) for name in "abc"})) as results:
            assert all(result.poses for _, result in islice(results, 4))


@pytest.mark.parametrize("effect", ["none", "skeleton"])
def test_a_change_of_settings_reaches_the_very_next_result_of_every_stream(pipeline, tmp_path, effect):
    frames = walk((96, 64), 20, 12)
    clip = write_clip(tmp_path / "clip.mp4", pictures=frames, rate=30)
    pipeline.update(effect=() if effect == "none" else effect)
    results = pipeline.streams({"a": frames, "b": frames, "c": clip, "d": clip})
    seen = list(islice(results, 5))
    for colour in cycle([(255, 0, 0), (0, 0, 255)]):
        pipeline.update(background=colour)
        if (pair := next(results, None)) is None:
            break
        assert tuple(pair[1].rendered[0, -1]) == colour
        seen.append(pair)
    assert [[each.index for each in own] for own in by_name(seen).values()] == [[*range(12)]] * 4


def test_an_exit_in_a_source_that_is_read_ahead_reaches_the_caller(pipeline):
    def frames():
        yield from walk((96, 64), 20, 2)
        raise SystemExit(3)

    for results in (pipeline.stream(frames(), ahead=True), pipeline.streams({"a": frames()})):
        with pytest.raises(SystemExit):
            list(results)


def test_a_frame_that_fails_in_a_batch_fails_alone():
    def decode(outputs, size):
        if not outputs["segments"].max() > 0:
            raise ValueError("nobody")
        return Detections(scores=np.ones(1, np.float32))

    with Pipeline(dot_model(), decoder=decode, backend="cpu", size=64) as pipeline:
        frames = [Frame((dots((96, 64), [(30, 30)] * n, 9),), index=n) for n in (1, 0, 1)]
        outcomes = outcomes_of(pipeline, frames)
        assert [len(outcomes[place].objects) for place in (0, 2)] == [1, 1]
        assert "on frame 0" in str(outcomes[1].error)
        with pytest.raises(ModelError, match="nobody"):
            list(pipeline.streams({"a": frames}))


def test_shared_batches_need_no_second_try(pipeline, monkeypatch):
    monkeypatch.delattr(FrameLoop, "_recover")
    assert len(list(pipeline.streams({name: walk((96, 64), 20) for name in "abc"}))) == 18


@pytest.mark.parametrize("sources", [["a.mp4"], {"a": 1.5}])
def test_wrong_sources_are_refused_at_once(sources):
    with Pipeline(dot_model(), backend="cpu") as pipeline, pytest.raises(UsageError):
        pipeline.streams(sources)


def test_crops_of_several_streams_share_batches(backend, monkeypatch):
    def brightest(outputs, size):
        heat = outputs["segments"][0, 0]
        y, x = np.unravel_index(heat.argmax(), heat.shape)
        return Detections(scores=np.ones(1), keypoints=np.array([[[8.0 * x, 8.0 * y, 1]]]))

    monkeypatch.delattr(FrameLoop, "_recover")
    options = {"decoder": brightest, "detector": dot_model(), "size": 65, "precision": "f32"}
    options["card"] = {"size": [65, 65]}  # of the crops
    with Pipeline(dot_model(), backend=backend, quality="plain", outputs="poses", **options) as pipeline:
        sources = {start: walk((96, 64), start) for start in (20, 45, 70)}
        together = by_name(pipeline.streams(sources))
        for start, frames in sources.items():
            assert abs(together[start][0].poses[0].keypoints[0, 0] - start) < 9
            assert not compare_results(list(pipeline.stream(frames)), together[start])
        with patch.object(Network, "batches", autospec=True, side_effect=Network.batches) as planned:
            outcomes_of(pipeline, [Frame((frames[0],)) for frames in sources.values()])
        assert [call.args[1] for call in planned.call_args_list] == [3, 3]  # frames, then crops


def test_a_drawing_that_cannot_be_sent_ends_its_stream_and_leaves_nothing_stale(gpu, monkeypatch):
    def send_only_networks(transfer, pool, commands, send=Transfer.__init__):
        if next(sends):
            raise DeviceError("No room.")
        send(transfer, pool, commands)

    frames, blue = [Frame((dots((96, 64), [(30, 30)], 7),))] * 2, np.full((64, 96, 3), (255, 0, 0), np.uint8)
    with Pipeline(dot_model(), backend="compute", size=65, background="red") as pipeline:
        pipeline.process(frames[0])
        pipeline.update(background=blue)
        with monkeypatch.context() as patch:
            sends = count()
            patch.setattr(Transfer, "__init__", send_only_networks)
            assert [str(ending.error) for ending in outcomes_of(pipeline, frames)] == ["No room."] * 2
        assert [each.rendered[0, -1].tolist() for each in outcomes_of(pipeline, frames)] == [[255, 0, 0]] * 2


def test_a_stream_that_the_garbage_collector_closes_harms_no_later_one(gpu):
    frame = Frame((dots((96, 64), [(30, 30)], 7),))
    with Pipeline(dot_model(), backend="compute", size=65) as pipeline:
        cycle = [pipeline.stream(iter([frame] * 2))]
        expected = next(cycle[0])
        cycle.append(cycle)  # as an exception's traceback makes
        del cycle
        gc.collect()
        assert not compare_results(expected, pipeline.process(frame))


def test_cameras_are_opened_on_the_callers_thread_and_one_that_is_missing_fails_alone(pipeline, monkeypatch):
    def refuse(camera, number):
        threads.append(threading.current_thread())
        raise SourceError("No such camera.")

    threads, names = [], []
    monkeypatch.setattr(Camera, "__init__", refuse)
    with pytest.raises(SourceError, match="No such camera"):
        names.extend(name for name, _ in pipeline.streams({"camera": 0, "list": walk((96, 64), 20)}))
    assert (threads, names) == ([threading.current_thread()], ["list"] * 6)


def test_a_camera_is_waited_for_only_while_its_next_frame_is_due():
    """Its frames come 20 ms apart, and the last but one was dropped."""
    frames = [
        Frame((picture,), arrival=time)
        for picture, time in zip(walk((96, 64), 20, 3), (5, 5.02, 5.06), strict=True)
    ]
    with Pipeline(dot_model(), backend="cpu", size=65) as pipeline:
        news = SimpleQueue()
        reader = SourceReader(pipeline._new_stream(), lambda wakers: nullcontext(frames), news, room=9)
        reader.join(monotonic() + 60)
        assert not reader.is_due(5.02)
        for _ in frames:
            reader.take()
    assert [reader.is_due(now) for now in (5.07, 5.08, 5.09, 5.11)] == [False, True, True, False]
