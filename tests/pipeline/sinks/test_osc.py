from contextlib import closing

import numpy as np
import pytest

from tests.support.osc import Receiver
from vulcam.errors import UsageError
from vulcam.models.families.mediapipe.fields import BLENDSHAPES
from vulcam.pipeline.result import DetectedObject, Pose, Result
from vulcam.pipeline.sinks.osc import OscSink

POSES = [Pose(20 + n, 0.5, np.arange(51, dtype=np.float32).reshape(17, 3) + n) for n in range(10)]


def send(address, poses, form="vulcam"):
    with closing(OscSink(address, form)) as sink:
        for _ in range(2):
            sink.write("camera", Result(7, 0.25, 1280, 720, poses))


def test_each_person_has_a_message_that_fits_a_datagram():
    with Receiver() as receiver:
        send(receiver.address, POSES)
        frame, *people = (receiver.message() for _ in range(11))
    assert (frame.address, frame.params) == ("/vulcam/frame", [7, 1280, 720, 10])
    for place, person in enumerate(people):
        assert person.address == "/vulcam/pose"
        assert person.params == [7, place, 20 + place, 0.5, *range(place, place + 51)]
        assert b",iii" + b"f" * 52 + b"\0" in person.dgram
        assert person.size <= 1472


def test_poseosc_holds_the_best_five():
    with Receiver() as receiver:
        send(receiver.address.replace("127.0.0.1", "localhost"), POSES, "poseosc")
        message = receiver.message()
    assert message.address == "/poses/arr"
    assert message.params == [1280, 720, 5, *(value for n in range(5) for value in (0.5, *range(n, n + 51)))]
    assert message.size <= 1472 < message.size + 52 * 5


@pytest.mark.parametrize("form", ["vulcam", "poseosc"])
def test_an_empty_room_sends_a_count_of_zero(form):
    with Receiver() as receiver:
        send(receiver.address, [], form)
        assert receiver.message().params[-3:] == [1280, 720, 0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_only_finite_numbers_are_sent(value):
    with Receiver() as receiver:
        send(receiver.address, [Pose(1, value, np.full((17, 3), value, np.float32))], "poseosc")
        assert receiver.message().params[3:] == [0] * 52


def test_no_receiver_is_no_error(caplog):
    with Receiver() as gone:
        pass
    send(gone.address, POSES)
    assert not caplog.records


@pytest.mark.parametrize("address", ["9527", "localhost", "localhost:0", "localhost:70000", ":9527", "a:b"])
def test_a_wrong_address_shows_the_form(address):
    with pytest.raises(UsageError, match="HOST:PORT"):
        OscSink(address)


def heard(results, form="vulcam", sources=None):
    """All that a sink sends for these results and on closing, as addresses with their arguments."""
    with Receiver() as receiver:
        with closing(OscSink(receiver.address, form)) as sink:
            for number, result in enumerate(results):
                sink.write(sources[number] if sources else "camera", result)
        receiver.sendto(b"/end\0\0\0\0,\0\0\0", receiver.getsockname())
        messages = []
        while (message := receiver.message()).address != "/end":
            assert message.size <= 1472
            messages.append((message.address, message.params))
    return messages


def test_receivers_hear_who_entered_and_left():
    present = [[0], [0, 1], [1], [0, 1], [0], [0], [0], [0, 2], [0]]
    results = [Result(n, n / 5, 64, 48, [POSES[row] for row in rows]) for n, rows in enumerate(present)]
    messages = heard(results, sources=["a"] * 8 + ["b"])
    events = [(address[8:], *values) for address, values in messages if address[8:] in ("enter", "leave")]
    assert events == [
        *[("enter", 0, 20), ("enter", 1, 21), ("leave", 6, 21), ("enter", 7, 22)],
        *[("leave", 7, 20), ("leave", 7, 22), ("enter", 8, 20), ("leave", 8, 20)],
    ]


def test_all_kinds_arrive_whole_in_pieces_that_fit():
    def pose(id, count, **more):
        points = np.arange(3 * count, dtype=np.float32).reshape(count, 3)
        return Pose(id, 0.5, points, np.array([1, 2, 3, 4], np.float32), world=-points, **more)

    dog = DetectedObject(4, 0.25, np.array([5, 6, 7, 8], np.float32), 16, "狗" * 999)
    things = {"hands": [pose(2, 21, side="right", owner=1)], "faces": [pose(3, 478)], "objects": [dog]}
    messages = heard([Result(9, 0, 64, 48, [pose(1, 133)], **things)])

    def sent(address, skipped=0):
        return [value for each, values in messages if each == address for value in values[skipped:]]

    assert sent("/vulcam/pose", 4) + sent("/vulcam/more", 4) == [*range(399)]
    assert sent("/vulcam/world", 4) == [-value for value in range(399)]
    assert sent("/vulcam/box") == [9, 0, 1, 1, 2, 3, 4]
    assert sent("/vulcam/hand") == [9, 0, 2, 1, 1, 0.5, *range(63)]
    assert sent("/vulcam/face") + sent("/vulcam/face/more", 4) == [9, 0, 3, -1, -1, 0.5, *range(3 * 478)]
    assert sent("/vulcam/object") == [9, 0, 4, 16, 0.25, 5, 6, 7, 8, "狗" * 100]
    assert sent("/vulcam/hands") == sent("/vulcam/faces") == sent("/vulcam/objects") == [9, 1]
    assert sent("/vulcam/hand/leave") == [9, 2]


def test_blend_shapes_are_sent_in_mediapipes_order():
    weights = {name: float(place) for place, name in reversed([*enumerate(BLENDSHAPES)])}
    face = Pose(1, 0.5, np.ones((478, 3), np.float32), blendshapes=weights)
    assert dict(heard([Result(0, 0, 64, 48, faces=[face])]))["/vulcam/face/blendshapes"][3:] == [*range(52)]


def test_normalised_coordinates_run_from_0_to_1():
    keypoints = np.array([[-0.5, 47.5, 0.75], [31.5, 11.5, 0.25], [70, -9, 1]], np.float32)
    pose = Pose(1, 0.5, keypoints, np.array([16, 0, 64, 24], np.float32))
    messages = dict(heard([Result(0, 0, 64, 48, [pose])], "normalised"))
    assert messages["/vulcam/pose"][4:] == [0, 1, 0.75, 0.5, 0.25, 0.25, 1, 0, 1]
    assert messages["/vulcam/box"][3:] == [0.25, 0, 1, 0.5]
