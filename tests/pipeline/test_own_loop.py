"""`Pipeline.tracker`, for programs that have a loop of their own."""

import threading
from itertools import count

import numpy as np
import pytest

from tests.support.toys import GREEN, dot_model, dots
from tests.support.waiting import eventually
from vulcam import Detections, ModelError, Pipeline, SourceError, UsageError
from vulcam.pipeline.frame import Frame

FRAMES = [dots((96, 64), [(20 + 2 * step, 32)], 8) for step in range(8)]


@pytest.fixture
def pipeline(backend):
    with Pipeline(dot_model(), backend=backend, size=65) as pipeline:
        yield pipeline


def test_process_gives_what_a_stream_of_an_iterator_does(pipeline):
    tracker = pipeline.tracker(first_id=7)
    for frame, expected in zip(FRAMES, pipeline.stream(iter(FRAMES), first_id=7), strict=True):
        result = tracker.process(frame)
        assert result.poses[0].id >= 7
        assert result.to_dict() == expected.to_dict() and np.array_equal(result.mask, expected.mask)
    assert tracker.latest() is result


def test_timestamps_drive_the_smoothing(pipeline):
    timed = [Frame((frame,), index=n, timestamp=n / 7) for n, frame in enumerate(FRAMES)]
    tracker = pipeline.tracker()
    results = [tracker.process(frame, n / 7).to_dict() for n, frame in enumerate(FRAMES)]
    assert results == [each.to_dict() for each in pipeline.stream(iter(timed))]


def test_submit_waits_for_no_network_and_the_newest_frame_wins():
    def held(outputs, size):
        entered.set()
        assert may_go_on.wait(60)
        seen.append(int(outputs["segments"][0, 0].max(axis=0).argmax()))
        return Detections(scores=[1.0])

    entered, may_go_on, seen, buffer = threading.Event(), threading.Event(), [], np.empty_like(FRAMES[0])
    with (
        Pipeline(dot_model(), decoder=held, backend="cpu", size=97) as pipeline,
        pipeline.tracker() as tracker,
    ):
        for x in (16, 40, 56, 72):
            buffer[:] = dots((96, 64), [(x, 32)], 3)
            tracker.submit(buffer)
            assert entered.wait(60) and tracker.latest() is None
        buffer[:] = 0  # The caller may use its array again at once.
        may_go_on.set()
        eventually(lambda: tracker.latest() and tracker.latest().index == 3)
    assert seen == [16 // 8, 72 // 8]


def test_a_failure_on_the_thread_reaches_the_caller():
    def fail(outputs, size):
        tracker.submit(FRAMES[1])  # A frame that is waiting must not hide the cause.
        return 1 / 0

    with Pipeline(dot_model(), decoder=fail, backend="cpu", size=65) as pipeline:
        tracker = pipeline.tracker()
        tracker.submit(FRAMES[0])
        eventually(lambda: tracker._stream.is_closed and not tracker._is_scheduled)
        with pytest.raises(ModelError, match="ZeroDivisionError"):
            eventually(tracker.latest)
        with pytest.raises(UsageError, match="has failed"):
            tracker.submit(FRAMES[0])


def test_under_a_budget_a_hidden_room_never_shows(pipeline):
    tracker, results = pipeline.variant(effects=["replace"]).tracker(budget_ms=1e-6), []
    while sum(result.fresh for result in results) < 3:
        results.append(tracker.process(FRAMES[len(results) % len(FRAMES)]))
    assert all(result.lag == 0 and (result.rendered[0, 0] == GREEN).all() for result in results)


def test_under_a_budget_a_repeated_frame_keeps_its_own_picture(pipeline):
    pipeline.update(effects=["skeleton"])
    frames = [Frame((np.full((64, 96, 3), (blue, 0, 0), np.uint8),)) for blue in (50, 200)]
    pairs = [(pipeline.tracker(budget_ms=1e-6), frame) for frame in frames]
    assert [tracker.process(frame).rendered[0, 0, 0] for tracker, frame in pairs * 4] == [50, 200] * 4


def test_wrong_arguments_are_refused_and_harm_nothing(pipeline):
    with pytest.raises(UsageError, match="budget_ms"):
        pipeline.tracker(budget_ms=0)
    with pipeline.tracker() as tracker:
        for call in (tracker.process, tracker.submit):
            with pytest.raises(SourceError, match="H x W x 3"):
                call(None)
            with pytest.raises(UsageError, match="timestamp"):
                call(FRAMES[0], "noon")
        assert tracker.process(FRAMES[0]).poses
    with pytest.raises(UsageError, match="closed"):
        tracker.process(FRAMES[0])


def test_it_goes_on_after_an_interruption():
    def decode(outputs, size):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return Detections(scores=[1.0], boxes=[[8, 8, 40, 40]])

    calls = count()
    with Pipeline(dot_model(), backend="cpu", size=65, decoder=decode) as pipeline:
        tracker = pipeline.tracker()
        with pytest.raises(KeyboardInterrupt):
            [*map(tracker.process, FRAMES)]
        results = [*map(tracker.process, FRAMES)]
    assert [(result.index, len(result.objects)) for result in results] == [(n, 1) for n in range(3, 11)]


def test_a_timestamp_may_leap_but_must_be_finite(pipeline):
    tracker = pipeline.tracker(budget_ms=np.float32(1000))
    with pytest.raises(UsageError, match="number of seconds, not nan"):
        tracker.process(FRAMES[0], float("nan"))
    assert all(tracker.process(FRAMES[0], seconds).poses for seconds in (0, 1e18, 0, 0.1, 0.2))
