import threading

import numpy as np

from tests.support.waiting import eventually
from vulcam.errors import OutputError
from vulcam.pipeline.live.outputs import Outputs, free_name
from vulcam.pipeline.result import GpuPicture, Result


class Gated:
    """A sink that takes nothing until its gate opens."""

    def __init__(self, failure=None):
        self.gate, self.is_waiting = threading.Event(), False
        self.results, self.finished, self._failure = [], None, failure

    def write(self, source, result):
        self.is_waiting = True
        self.gate.wait()
        if self._failure:
            raise self._failure
        self.results.append(result)

    def close(self, *, finished=True):
        self.finished = finished


def result(index):
    picture = np.zeros((2, 2, 3), np.uint8)
    return Result(index, index / 30, 2, 2, rendered=picture, on_gpu=GpuPicture(None))


def test_a_stalled_output_holds_up_nobody_and_keeps_only_the_newest(caplog):
    outputs, stalled, quick = Outputs(), Gated(), Gated()
    quick.gate.set()
    outputs.add("slow", stalled, picture="bgr", room=3)
    outputs.add("quick", quick, room=1000)
    for index in range(100):
        outputs.write("camera", result(index))
        eventually(lambda: stalled.is_waiting)
    stalled.gate.set()
    eventually(lambda: len(quick.results) + len(stalled.results) == 104)
    outputs.close()
    assert [each.index for each in stalled.results] == [0, 97, 98, 99]
    assert stalled.results[0].on_gpu is None and quick.results[0].rendered is None
    assert stalled.finished and quick.finished
    assert caplog.messages == ["slow cannot keep up, and is missing some frames."]


def test_closing_leaves_behind_an_output_that_hangs():
    outputs, hung = Outputs(), Gated()
    outputs.add("pipe", hung, may_hang=True)
    outputs.write("camera", result(0))
    outputs.close()
    assert hung.finished is None
    hung.gate.set()


def test_a_failed_output_is_reported_once_and_not_called_finished(caplog):
    outputs, full = Outputs(), Gated(OutputError("The disk is full."))
    full.gate.set()
    outputs.add("file", full, closing_message="Saved")
    eventually(lambda: outputs.write("camera", result(0)) or outputs.failure)
    assert not outputs.active
    outputs.close()
    assert full.finished is False
    assert caplog.messages == ["The disk is full."]


def test_a_free_name_avoids_finished_and_partial_files(tmp_path):
    assert free_name(tmp_path / "a.mp4").name == "a.mp4"
    (tmp_path / "a.mp4").touch()
    (tmp_path / "a-2.mp4.partial").touch()
    assert free_name(tmp_path / "a.mp4").name == "a-3.mp4"


def test_a_paused_frame_goes_only_to_snapshots_and_an_unfilmed_one_only_to_tables():
    outputs, sinks = Outputs(), {name: Gated() for name in ("table", "video", "snapshot")}
    for sink in sinks.values():
        sink.gate.set()
    outputs.add("table", sinks["table"])
    outputs.add("video", sinks["video"], picture="bgr")
    outputs.add("snapshot", sinks["snapshot"], picture="bgr", results=1)
    outputs.write("other", result(0), is_filmed=False)
    outputs.write("camera", result(1), is_new=False)
    outputs.write("camera", result(2))
    eventually(lambda: sum(len(sink.results) for sink in sinks.values()) >= 4)
    outputs.close()
    written = {name: [each.index for each in sink.results] for name, sink in sinks.items()}
    assert written == {"table": [0, 2], "video": [2], "snapshot": [1]}
