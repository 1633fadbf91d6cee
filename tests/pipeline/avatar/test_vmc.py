from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tests.support.bodies import dancing, frame, posed
from tests.support.vmc import VRM_NAMES, Stage
from vulcam.errors import UsageError
from vulcam.models.families.mediapipe.fields import BLENDSHAPES
from vulcam.pipeline.avatar import vmc
from vulcam.pipeline.avatar.vmc import VmcSink
from vulcam.pipeline.rig.humanoid import ROWS


def received(body):
    with Stage(1) as stage, closing(VmcSink(stage.address)) as sink:
        sink.write("camera", frame(1e9, body))
        sink.write("camera", frame(1e9 + 0.25, body))
        return stage.marionettes()[0]


def test_a_receiver_rebuilds_every_joint():
    marionette = received(body := dancing(1.3))
    assert len(VRM_NAMES) == 55
    for name, ours in VRM_NAMES.items():
        assert marionette.joint(name) * (-1, 1, 1) == pytest.approx(body.joints()[ROWS[ours]], abs=1e-5), name
    assert marionette.times == [0, 0.25]


def test_a_raised_left_hand_is_the_avatars_left():
    marionette = received(posed(leftUpperArm=(0, 0, 60), rightUpperArm=(0, 0, 60)))
    left, right, head = map(marionette.joint, ("LeftHand", "RightHand", "Head"))
    assert right[1] < head[1] < left[1]
    assert left[0] < 0 < right[0]
    assert marionette.joint("LeftToes")[2] > marionette.joint("LeftFoot")[2]


def test_the_travel_is_in_the_hips_and_the_bones_have_lengths():
    marionette = received(posed(position=(1, 0.9, -2)))
    assert marionette.bones["-"].tolist() == [0, 0, 0, 0, 0, 0, 1]
    assert marionette.bones["Hips"][:3] == pytest.approx([-1, 0.9, -2])
    assert all(np.linalg.norm(marionette.bones[name][:3]) > 0.01 for name in VRM_NAMES)


def test_expressions_have_vrm_0s_names_and_arkits():
    ours = ["happy", "angry", "sad", "relaxed", "aa", "ih", "ou", "ee", "oh", "blinkLeft", "blinkRight"]
    theirs = ["Joy", "Angry", "Sorrow", "Fun", "A", "I", "U", "E", "O", "Blink_L", "Blink_R"]
    weights = {name: number / 64 for number, name in enumerate([*ours, *BLENDSHAPES[1:]])}
    got = received(posed(expressions=weights)).weights
    assert [got[name] for name in theirs] == [weights[name] for name in ours]
    assert (len(got), got["EyeBlinkLeft"]) == (len(weights), weights["eyeBlinkLeft"])
    assert received(posed()).weights == {}


def seating(steps, **options):
    """After each (source, ids), whom each of three ports is tracking. A person stands at x = id."""
    with Stage(3) as stage, closing(VmcSink(stage.address, **options)) as sink:
        for source, ids in steps:
            sink.write(source, frame(0, *(replace(posed(id), position=np.array([id, 1, 0])) for id in ids)))
            yield [-each.joint("Hips")[0] if each.is_tracked else 0 for each in stage.marionettes()]


@pytest.mark.parametrize(
    "story",
    [
        {(1,): [1, 0, 0], (2, 1): [1, 2, 0], (2,): [0, 2, 0], (3, 2, 4): [3, 2, 4], (): [0, 0, 0]},
        {(2, 1): [1, 2, 0], (): [0, 0, 0], (2,): [0, 2, 0], (3,): [3, 0, 0]},
        {(1,): [1, 0, 0], (2,): [2, 0, 0]},
        {(5,): [5, 0, 0], (): [0, 0, 0], (1, 5): [5, 1, 0]},
        {(1,): [1, 0, 0], (2,): [2, 0, 0], (1, 2): [2, 1, 0]},
    ],
    ids=["lowest free", "missed for a while", "a new id", "returns beside a newcomer", "returns too late"],
)
def test_who_gets_which_port(story):
    assert list(seating(("camera", ids) for ids in story)) == list(story.values())


def test_the_next_file_begins_at_the_first_port():
    assert list(seating([("a", [1, 2]), ("b", [2])])) == [[1, 2, 0], [2, 0, 0]]


def test_several_sources_share_the_ports_and_a_stalled_one_frees_its_own(monkeypatch):
    monkeypatch.setattr(vmc, "_STALLED_SECONDS", 600)
    steps = seating([("a", [1]), ("b", [1, 2]), ("a", []), ("b", [2]), ("a", [3])], several_sources=True)
    assert [next(steps) for _ in range(4)] == [[1, 0, 0], [1, 1, 2], [0, 1, 2], [0, 0, 2]]
    monkeypatch.setattr(vmc, "_STALLED_SECONDS", -1)
    assert list(steps) == [[3, 0, 0]]


def test_closing_tells_that_tracking_has_ended():
    with Stage(1) as stage:
        with closing(VmcSink(stage.address)) as sink:
            sink.write("camera", frame(0, posed()))
            assert stage.marionettes()[0].is_tracked
        assert not stage.marionettes()[0].is_tracked


def test_the_last_port_is_said_once(monkeypatch, caplog):
    with Stage(1) as stage, closing(VmcSink(stage.address)) as sink:
        monkeypatch.setattr(vmc, "LAST_PORT", stage.port)
        for seconds in (0, 1):
            sink.write("camera", frame(seconds, posed(1), posed(2)))
        assert stage.marionettes()[0].times == [0, 1]
    assert caplog.text.count("no port above") == 1


def test_a_wrong_address_shows_the_form():
    with pytest.raises(UsageError, match=r"VMC is HOST:PORT, such as 127\.0\.0\.1:39539"):
        VmcSink("39539")
