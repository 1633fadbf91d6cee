import itertools
import threading
import time

import numpy as np
import pytest

from tests.support.models import red_model
from tests.support.toys import GREEN, RED, room, with_person
from vulcam import Pipeline, SourceError, UsageError
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources.source import Source

MODEL = red_model(size=(64, 48))
EMPTY = np.full((120, 160, 3), (90, 60, 0), np.uint8)


def left_of(index):
    return 10 + 10 * (index % 10)


def one_buffer(count=None):
    """A moving person, always in the same array, as a careless capture loop gives them."""
    buffer = EMPTY.copy()
    for index in itertools.islice(itertools.count(), count):
        buffer[:] = with_person(EMPTY, left_of(index))
        yield buffer
        time.sleep(0.001)


def left_in(mask):
    return pytest.approx(np.argmax(mask[60] >= 128), abs=2)


@pytest.mark.parametrize("ahead", [False, True])
def test_each_result_is_of_its_own_frame(backend, ahead):
    with Pipeline(MODEL, backend=backend, pictures=["bgr"]) as pipeline:
        results = list(pipeline.stream(one_buffer(9), ahead=ahead))
    assert [(result.index, result.timestamp) for result in results] == [
        (n, pytest.approx(n / 30)) for n in range(9)
    ]
    for result in results:
        assert left_of(result.index) == left_in(result.mask)
        assert np.array_equal(result.rendered, with_person(EMPTY, left_of(result.index)))


@pytest.mark.parametrize(("ahead", "most_early"), [(None, 0), (True, 4)])
def test_a_source_is_read_no_further_than_it_must_be(ahead, most_early):
    taken = []
    frames = (taken.append(index) or EMPTY for index in itertools.count())
    with Pipeline(MODEL, backend="cpu") as pipeline:
        results = pipeline.stream(frames, ahead=ahead)
        for result in itertools.islice(results, 4):
            time.sleep(0.02)
            assert taken[-1] <= result.index + most_early
        results.close()
    assert "vulcam-reader" not in [thread.name for thread in threading.enumerate()]


def test_reading_ahead_gives_a_result_before_the_next_frame_arrives(backend):
    delivered = threading.Event()

    def frames():
        yield EMPTY
        assert delivered.wait(60)
        raise SourceError("cut off")

    with Pipeline(MODEL, backend=backend) as pipeline:
        results = pipeline.stream(frames(), ahead=True)
        assert next(results).index == 0
        delivered.set()
        with pytest.raises(SourceError, match="cut off"):
            next(results)


def test_a_file_is_read_on_a_thread_that_ends_with_the_stream():
    class File(Source):
        is_stored = True

        def __iter__(self):
            for index in range(20):
                readers.add(threading.current_thread())
                yield Frame((EMPTY,), index=index)
            raise SourceError("cut off")

    readers, indices = set(), []
    with Pipeline(MODEL, backend="cpu") as pipeline:
        with pytest.raises(SourceError, match="cut off"):
            indices.extend(result.index for result in pipeline.stream(File()))
        abandoned = pipeline.stream(File())
        next(abandoned)
        abandoned.close()
    assert indices == list(range(20))
    assert [thread.is_alive() for thread in readers] == [False, False]


def until_fresh(results, count):
    """Up to the `count`th result with a new inference."""
    for result in results:
        yield result
        if not (count := count - result.fresh):
            return


def test_under_a_budget_every_frame_is_shown_with_the_newest_result(backend):
    with Pipeline(MODEL, backend=backend, pictures=["bgr"], smooth=False) as pipeline:
        results = list(until_fresh(pipeline.stream(one_buffer(), budget_ms=1e-6), 3))
    assert [result.index for result in results] == list(range(len(results)))
    assert backend == "cpu" or max(result.lag for result in results) > 2
    for result in results:
        assert np.array_equal(result.rendered, with_person(EMPTY, left_of(result.index)))
        assert left_of(result.index - result.lag) == left_in(result.mask)
        assert result.age == pytest.approx(result.lag / 30)


def test_under_a_budget_a_hidden_room_is_shown_only_with_its_own_mask(backend):
    with Pipeline(MODEL, backend=backend, effect=["replace"]) as pipeline:
        results = list(until_fresh(pipeline.stream(one_buffer(), budget_ms=1e-6), 3))
    assert backend == "cpu" or results[-1].index > 4
    for result in results:
        left = left_of(result.index)
        assert result.lag == 0
        assert (result.rendered[60, left + 2 : left + 38] == RED).all()
        assert (np.delete(result.rendered[60], np.s_[left : left + 40], axis=0) == GREEN).all()


def test_a_budget_may_come_and_go_while_sizes_change(backend):
    sizes = [(160, 120)] * 3 + [(80, 90)] * 4
    budgets = iter([1e-6, 1e-6, None, 1e-6, 1e-6, 50, None])
    with Pipeline(MODEL, backend=backend) as pipeline:
        results = pipeline.stream(map(room, sizes), budget_ms=lambda: next(budgets))
        assert [result.mask.shape[::-1] for result in results] == sizes
        with pytest.raises(UsageError, match="budget_ms"):
            pipeline.stream([], budget_ms=0)
