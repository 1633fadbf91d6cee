from contextlib import closing

import numpy as np
import pytest

from tests.support.osc import Receiver
from vulcam.errors import UsageError
from vulcam.pipeline.result import Pose, Result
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
