"""Takes as TRC, CSV and OSC. tests/judges/check_opensim.py has OpenSim itself read a TRC."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from tests.support.osc import Receiver
from tests.support.takes import person, take
from vulcam import Skeleton
from vulcam.errors import OutputError
from vulcam.models.coco import COCO
from vulcam.models.families.mediapipe.skeletons import HAND
from vulcam.pipeline.capture.take import RoomPose
from vulcam.pipeline.room.osc import TakeOscSink
from vulcam.pipeline.room.table import TakeCsvSink
from vulcam.pipeline.room.trc import TrcSink

WITH_HANDS = {"poses": COCO, "hands": HAND}
LEFT_HAND = RoomPose(7, 0.8, np.tile(np.float32([0.1, 0.3, 0.8, 0.8]), (21, 1)), HAND, "left", 1)


def write(sink, takes):
    with sink:
        for each in takes:
            sink.write("=front.mp4", each)


def read_trc(path):
    """The header's values by name, the times, and each marker's frames x 3."""
    lines = [line.split("\t") for line in path.read_text().split("\n")[:-1]]
    header, names = dict(zip(lines[1], lines[2], strict=True)), lines[3][2::3]
    rows = np.array([[float(cell) for cell in line] for line in lines[6:]])
    assert rows.shape == (int(header["NumFrames"]), 2 + 3 * int(header["NumMarkers"]))
    assert rows[:, 0].tolist() == list(range(1, len(rows) + 1)) and len(lines[4]) == rows.shape[1]
    return header, rows[:, 1], dict(zip(names, np.split(rows[:, 2:], len(names), axis=1), strict=True))


def test_a_trc_has_y_up_and_an_even_rate_though_frames_were_dropped(tmp_path):
    times = [5 + number / 50 for number in range(40) if number % 7 != 3]
    write(TrcSink(tmp_path / "a.trc"), (take(0, [person(x=time)], time=time) for time in times))
    header, written, markers = read_trc(tmp_path / "a.trc")
    assert (header["DataRate"], header["Units"]) == ("50", "m") and list(markers) == list(COCO.names)
    assert written == pytest.approx(np.arange(40) / 50)
    assert markers["left_ankle"] == pytest.approx(np.array([(0.1, 0.08, 5 + t) for t in written]), abs=1e-4)


def test_a_trc_invents_no_marker_and_no_person(tmp_path, caplog):
    caplog.set_level("INFO", "vulcam")

    def poses(number):
        return [] if 10 <= number < 14 else [person(unknown=["nose"] * (number == 5))]

    # Some files round their times to milliseconds.
    write(TrcSink(tmp_path / "a.trc"), (take(n, poses(n), time=round(n / 30, 3)) for n in range(20)))
    gaps = {
        name: np.isnan(rows[:, 0]).nonzero()[0].tolist()
        for name, rows in read_trc(tmp_path / "a.trc")[2].items()
    }
    assert gaps["nose"] == [5, 10, 11, 12, 13] and gaps["left_knee"] == [10, 11, 12, 13]
    assert "id 1: in 5 of 20 frames" in caplog.text


@pytest.mark.parametrize("rate", [30, 60, 120, 240])
@pytest.mark.parametrize("seconds", [0.1, 0.5, 20])
def test_a_trc_has_a_person_only_while_they_are_seen(tmp_path, rate, seconds):
    gap = range(5, 5 + round(seconds * rate))
    end = gap.stop + 5
    takes = (take(n, [person()] * (n < end and n not in gap), time=n / rate) for n in range(end + 5))
    write(TrcSink(tmp_path / "a.trc"), takes)
    nose = read_trc(tmp_path / "a.trc")[2]["nose"]
    assert np.isnan(nose[:, 0]).nonzero()[0].tolist() == list(gap)
    assert len(nose) == end


def test_each_person_has_a_trc_on_one_clock_with_their_own_hands(tmp_path):
    def poses(number):
        return [*[person(1)] * (number >= 20), person(2, y=1), *[person(3)] * (number < 9)]

    takes = [take(n, poses(n), hands=[LEFT_HAND] * (n >= 20), skeletons=WITH_HANDS) for n in range(60)]
    write(TrcSink(tmp_path / "a.trc"), takes)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-1.trc", "a.trc"]
    longest, other = (read_trc(tmp_path / name)[2] for name in ("a.trc", "a-1.trc"))
    assert longest["nose"][0] == pytest.approx([1, 1.62, 0.1]) and np.isnan(longest["left_hand_wrist"]).all()
    assert np.isnan(other["nose"][:20]).all() and np.isnan(other["right_hand_wrist"]).all()
    assert other["left_hand_wrist"][20] == pytest.approx([0.3, 0.8, 0.1])
    (tmp_path / "a.trc").unlink()
    with pytest.raises(OutputError, match=r"a-1\.trc exists"):
        TrcSink(tmp_path / "a.trc")


def test_names_with_white_space_stay_in_their_cells(tmp_path):
    pose = RoomPose(1, 1.0, np.ones((2, 4), np.float32), Skeleton(["big\ttoe", "the\nheel"]))
    write(TrcSink(tmp_path / "a.trc"), [take(0, [pose])])
    assert list(read_trc(tmp_path / "a.trc")[2]) == ["big_toe", "the_heel"]


def test_the_csv_has_a_row_for_each_person_and_hand_and_no_numbers_for_what_is_unknown(tmp_path):
    first = take(3, [person(x=2, knee=100, unknown=["left_wrist"])], hands=[LEFT_HAND], skeletons=WITH_HANDS)
    sink = TakeCsvSink(tmp_path / "a.csv", angles=["left_knee", "left_elbow"])
    write(sink, [take(2, skeletons={}), first, replace(first, poses=[], hands=[])])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        body, hand = csv.DictReader(file)
    assert None not in (*body, *hand, *body.values(), *hand.values())
    expected = {"source": "./=front.mp4", "frame": "3", "time": "0.1", "kind": "pose", "nose_x": "2.1"}
    expected |= {"nose_z": "1.62", "left_wrist_y": "", "left_wrist_score": "0", "hand_wrist_x": ""}
    assert body.items() >= (expected | {"left_knee_angle": "100.0", "left_elbow_angle": ""}).items()
    assert (
        hand.items() >= {"id": "7", "side": "left", "owner": "1", "hand_wrist_y": "0.3", "nose_x": ""}.items()
    )


def test_osc_sends_every_keypoint_in_datagrams_that_cross_a_network():
    room = np.random.default_rng(0).uniform(0.3, 1, (133, 4)).astype(np.float32)
    pose = RoomPose(1, 0.5, room, Skeleton(map(str, range(133))))
    with Receiver() as receiver:
        sink = TakeOscSink(receiver.address)
        sink.write("a", take(15, [pose], hands=[LEFT_HAND], counts={"left_knee": {1: 4}}))
        sink.write("a", take(45))
        sink.close()
        messages = [receiver.message() for _ in range(10)]
        receiver.setblocking(False)
        with pytest.raises(BlockingIOError):
            receiver.message()
    assert max(len(each.dgram) for each in messages) <= 1472
    assert [(each.address.removeprefix("/vulcam/"), *each.params[:5]) for each in messages] == [
        ("take", 15, 1, 1, 0.5),
        ("room", 15, 0, 1, 0, 0.5),
        ("room", 15, 0, 1, 68, 0.5),
        ("hand/room", 15, 0, 7, 1, 0),
        ("count", 15, 1, 4, "left_knee"),
        ("enter", 15, 1),
        ("hand/enter", 15, 7),
        ("take", 45, 0, 0, 1.5),
        ("leave", 45, 1),
        ("hand/leave", 45, 7),
    ]
    assert messages[1].params[5:] + messages[2].params[5:] == room.ravel().tolist()
