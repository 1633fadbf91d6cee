import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.garbage import live_objects
from vulcam.backends.device import native
from vulcam.backends.device.sequence import CommandSequence
from vulcam.backends.device.steps import Span
from vulcam.backends.device.submit_thread import SubmitThread
from vulcam.backends.device.transfer import Commands, Recording, StagingPool, Transfer

PICTURE = np.random.default_rng(0).integers(0, 256, (701, 853, 3), np.uint8)
VIEWS = [
    PICTURE,
    PICTURE[:300],
    PICTURE[:, :1],
    PICTURE[3:, :63],
    PICTURE[::-1, :641, ::-1],
    PICTURE[None, 1:, 1:],
]


@pytest.mark.parametrize("array", VIEWS, ids=lambda array: str(array.shape))
def test_any_view_survives_the_round_trip(gpu, array):
    buffer = gpu.buffer(array.nbytes)
    (downloaded,) = CommandSequence(gpu, [], [buffer], [buffer]).submit([array], list).result()
    np.testing.assert_array_equal(downloaded[: array.size].reshape(array.shape), array)


def test_a_first_run_finds_its_c_types_known_and_cffis_parser_untouched(gpu):
    code = """
import vulcam
from tests.support.networks import small_network
from vulcam.backends.device.native import ffi
known, (model, feeds) = set(ffi._parsed_types), small_network()
for backend in ("compute", "pixel"):
    vulcam.Worker(model, backend).start(feeds).result()
assert set(ffi._parsed_types) == known, set(ffi._parsed_types) - known
assert "parse_type" not in vars(ffi._parser)
for name in ("WGPULimits *", "WGPUBindGroupEntry[]", "WGPUBufferMapCallback", "uint8_t []"):
    assert ffi.typeof(name) is ffi.typeof("  " + name)  # a new spelling takes the ordinary way
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])


def test_a_dropped_sequence_is_freed_without_running_what_it_recorded_ahead(gpu, monkeypatch):
    def command_buffers():
        return live_objects(gpu)["CommandBuffer"]

    monkeypatch.setattr(gpu, "submit_thread", SubmitThread())
    source, target, before = gpu.buffer(PICTURE[0]), gpu.buffer(PICTURE[0].nbytes), command_buffers()
    sequence = CommandSequence(gpu, [Span.whole(source).copy_to(Span.whole(target))])
    sequence.reserve(3)
    assert command_buffers() == before + 3
    del sequence
    assert command_buffers() == before
    assert not CommandSequence(gpu, [], [], [target]).submit([], list).result()[0].any()


def test_an_interrupt_inside_a_callback_is_raised_and_loses_no_signal(gpu, monkeypatch):
    class Interrupted(dict):
        def get(self, key):
            monkeypatch.setattr(Interrupted, "get", dict.get)
            raise KeyboardInterrupt

    gpu.submit([]).wait()
    monkeypatch.setattr(native, "_pending", Interrupted())
    submission = gpu.submit([])
    with pytest.raises(KeyboardInterrupt):
        submission.wait()
        native.poll(gpu.device)
    assert submission.wait(30)


def test_the_backends_have_no_finalisers():
    """The garbage collector runs one on any thread at any moment, perhaps inside the lock that it needs."""
    modules = list((Path(__file__).parents[3] / "backends").rglob("*.py"))
    assert modules
    assert [path.name for path in modules if re.search(r"__del__|finalize", path.read_text("utf-8"))] == []


def test_commands_that_are_recorded_ahead_run_between_whatever_surrounds_them_this_time(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "submit_thread", SubmitThread())
    first, second, middle, last = (Span.whole(gpu.buffer(16)) for _ in range(4))
    pool, recording, sizes, submit = StagingPool(gpu), Recording(gpu, [middle.copy_to(last)]), [], gpu.submit
    monkeypatch.setattr(
        gpu, "submit", lambda buffers, *maps: sizes.append(len(buffers)) or submit(buffers, *maps)
    )
    for turn, source in enumerate([first] * 8 + [second, first] * 8):
        values = np.full(16, turn, np.uint8)
        commands = Commands([(source, values)], [source.copy_to(middle)], recording, downloads=[last])
        np.testing.assert_array_equal(Transfer(pool, commands).downloads()[0], values)
    assert 3 in sizes and sizes[-4:] == [1] * 4
