import numpy as np
import pytest

from tests.support.models import pose_model
from vulcam import Pipeline, Pose, Result
from vulcam.app.live.labels import tags_for
from vulcam.pipeline.live.grid import Cell

# The picture is shown at twice its size, from (400, 100) on.
CELL = Cell(400, 0, (400, 400))
RESULT = Result(0, 0, 200, 100, [Pose(7, 1.0, np.zeros((17, 3), np.float32), np.float32([20, 40, 60, 90]))])


def tags(effect, **view):
    with Pipeline(pose_model(), backend="cpu", effect=effect) as pipeline:
        return tags_for(RESULT, pipeline._resolved, CELL, **view)


@pytest.mark.parametrize(("flipped", "middle"), [(False, 480), (True, 720)])
def test_an_id_stands_above_its_person(flipped, middle):
    (tag,) = tags("skeleton", flipped=flipped, shows_ids=True)
    assert (tag.text, tag.left + tag.width / 2) == ("7", middle)
    assert 160 < tag.top + tag.height < 180


def test_a_flipped_view_covers_a_boxs_label_with_one_that_can_be_read():
    assert tags("boxes", flipped=False, shows_ids=True) == []
    (tag,) = tags("boxes", flipped=True, shows_ids=False)
    assert (tag.text, tag.left + tag.width, tag.top + tag.height) == ("7", 800 - 2 * 18, 180)


def test_a_flipped_view_shows_a_gesture_that_can_be_read(catalogue):
    hand = Pose(3, 1.0, np.zeros((21, 3), np.float32), np.float32([20, 40, 60, 90]), gesture="victory")
    with Pipeline("gestures", backend="cpu", effect="skeleton") as pipeline:
        result = Result(0, 0, 200, 100, hands=[hand])
        (tag,) = tags_for(result, pipeline._resolved, CELL, flipped=True, shows_ids=True)
    assert (tag.text, tag.left + tag.width) == ("victory 3", 800 - 2 * 18)
