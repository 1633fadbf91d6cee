"""`vulcam live A B ...`"""

import json
import os
import signal
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from tests.support.clips import write_clip
from tests.support.live import HEADLESS, finish
from tests.support.osc import Receiver
from tests.support.waiting import eventually
from vulcam.pipeline.live.grid import grid_of

ONE_POSE = f"{HEADLESS} --min-score 0 --max-poses 1"


@pytest.mark.parametrize(
    ("count", "window", "columns"),
    [(1, (9, 9), 1), (2, (1600, 450), 2), (2, (800, 900), 1), (16, (1280, 720), 4)],
)
def test_the_grid_shows_pictures_largest(count, window, columns):
    cells = grid_of(count, window, 16 / 9)
    assert len({cell.left for cell in cells}) == columns and len(set(cells)) == count


def test_json_and_osc_name_each_source_and_a_missing_one_stops_no_other(live, tmp_path):
    write_clip(tmp_path / "a.mp4", 4, rate=30)
    with Receiver() as receiver:
        process = live(f"a.mp4 gone.mp4 0 a.mp4 {ONE_POSE} --loop --json - --osc {receiver.address}")
        lines, counts = [], Counter()
        while len(counts) < 3 or min(counts.values()) < 3:
            lines.append(json.loads(process.stdout.readline()))
            counts[lines[-1]["source"]] += 1
        messages = [receiver.message() for _ in range(9)]
    process.send_signal(signal.SIGINT) if sys.platform != "win32" else process.terminate()
    assert "gone.mp4 is neither" in process.communicate(timeout=60)[1]
    assert process.returncode == 3 or sys.platform == "win32"
    assert set(counts) == {"a.mp4", "a.mp4 #2", "0"}
    assert [each.address for each in messages[:2]] == ["/vulcam/source", "/vulcam/frame"]
    named = [
        (first.params[0], second.params[0])
        for first, second in pairwise(messages)
        if first.address == "/vulcam/source"
    ]
    assert named == [(line["source"], line["frame"]) for line in lines[: len(named)]]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_source_that_never_opens_delays_no_other(live, tmp_path):
    os.mkfifo(tmp_path / "silent.mp4")
    status, output, errors = finish(live(f"silent.mp4 0 {ONE_POSE} --frames 5 --json -"))
    assert (status, output.count('"source": "0"')) == (0, 5), errors


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [("0 1 -o a.mp4", 2, "--output is for one"), ("x.mp4 y.mp4", 3, "x.mp4 is neither")],
)
def test_what_cannot_work_is_refused(live, arguments, code, words):
    status, _, errors = finish(live(f"{arguments} {ONE_POSE}"))
    assert status == code and words in errors, errors


def test_the_window_shows_each_source_in_its_cell(live, desktop, tmp_path, backend):
    colours = {"r.mp4": (0, 0, 250), "g.mp4": (0, 250, 0), "b.mp4": (250, 0, 0)}
    for name, colour in colours.items():
        write_clip(tmp_path / name, pictures=[np.full((64, 96, 3), colour, np.uint8)] * 2, rate=5)
    options = f"--model red.onnx --size 65 --config a.toml --backend {backend} --loop"
    process = live(f"{' '.join(colours)} {options}", variables=desktop.variables)
    desktop.window((600, 400))
    desktop.do("key", "Tab", "h")
    expected = [*colours.values(), (0, 0, 0)]
    eventually(
        lambda: np.allclose(desktop.screenshot()[[50, 50, 250, 250], [150, 450] * 2], expected, atol=8)
    )
    desktop.do("key", "Escape")
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "rror" not in errors, errors
