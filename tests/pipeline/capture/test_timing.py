"""Bringing views to the first source's times."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.stages import errors
from tests.support.walks import filmed, ring, walker
from vulcam.pipeline.capture.capturer import Capturer
from vulcam.pipeline.settings import Settings

CAMERAS = ring(0, 100, 230)
NAMES = [camera.name for camera in CAMERAS]
STARTS, RATES = (0.0, -0.313, 0.021), (30, 25, 60)


def arriving(stalls=None):
    """Live results in the order of their arrival, each view with a clock of its own."""
    results = [
        (view, replace(result, arrival=500 + start + result.timestamp))
        for view, (camera, start, rate) in enumerate(zip(CAMERAS, STARTS, RATES, strict=True))
        for result in filmed(camera, seconds=3 - start, start=start, rate=rate, noise=0)
        if not (view == stalls and 1 < start + result.timestamp < 2)
    ]
    return sorted(results, key=lambda each: each[1].arrival)


def live(results):
    """The takes, and how long after its time each was given."""
    capturer, takes, waits = Capturer(NAMES, CAMERAS, Settings(smooth=False), is_live=True), [], []
    for view, result in results:
        for take in capturer.add(view, result):
            takes.append(take)
            waits.append(result.arrival - 500 - take.timestamp)
    begun = [take.views[0].arrival is not None for take in takes].index(True)
    return takes[begun:], np.array(waits[begun:])


def test_files_are_interpolated_to_a_fraction_of_a_frame_in_whatever_order_their_results_come():
    def captured(results):
        capturer = Capturer(NAMES, CAMERAS, Settings(), offsets=STARTS)
        return [take for each in results for take in capturer.add(*each)] + [*capturer.finish()]

    takes = captured(arriving())
    assert [take.timestamp for take in takes] == pytest.approx(np.arange(90) / 30)
    assert np.median(errors(takes, [walker])[0]) < 0.004
    assert takes[0].left_out == {"cam3": "no frame"} and not takes[1].left_out
    by_view = captured(sorted(arriving(), key=lambda each: -each[0]))
    assert [take.to_dict() for take in by_view] == [take.to_dict() for take in takes]


def test_a_live_take_waits_only_for_each_views_nearest_frame():
    takes, waits = live(arriving())
    assert [take.timestamp for take in takes] == pytest.approx(np.arange(90) / 30)
    assert np.median(errors(takes, [walker])[0]) < 0.003
    assert waits[1:].max() <= 0.5 / 25 + 1e-6
    assert [take.arrival - 500 - take.timestamp for take in takes[1:]] == pytest.approx(waits[1:], abs=1e-6)


@pytest.mark.parametrize("view", [0, 2])
def test_a_live_source_that_stalls_is_left_out_while_it_does(view, caplog):
    takes, waits = live(arriving(stalls=view))
    times = np.array([take.timestamp for take in takes])
    assert 0 < np.diff(times).min() <= np.diff(times).max() < 0.07
    assert (np.diff([take.index for take in takes]) > 0).all()
    for take, wait in zip(takes, waits, strict=True):
        if 1.15 < take.timestamp < 1.95:
            assert take.left_out == {NAMES[view]: "no frame"} and wait < 0.021
            assert take.views[view].poses == []
    assert waits.max() < 0.13 and not takes[-1].left_out
    misses, ids = errors(takes, [walker])
    assert np.median(misses[(times > 1) & (times < 2)]) < 0.005 and {*ids.ravel()} <= {0, 1}
    assert caplog.messages == [f"{NAMES[view]} has stalled, and is left out until its frames come again."]
