import threading
from types import SimpleNamespace

import pytest

from tests.support.waiting import eventually
from vulcam import Result, load_results
from vulcam.pipeline.sinks import DetachedSink, detached
from vulcam.pipeline.sinks.table_formats import JsonLinesSink


@pytest.mark.parametrize(("may_hang", "kept"), [(False, 5), (True, 1)])
def test_a_slow_file_gets_all_that_waited_when_it_was_closed(tmp_path, monkeypatch, may_hang, kept):
    monkeypatch.setattr(detached, "_CLOSING_SECONDS", -1)  # The time is up at once.
    file, disk = JsonLinesSink(tmp_path / "a.jsonl"), threading.Barrier(2)

    def write(source, result):
        if result.index == 0:
            disk.wait()
        file.write(source, result)

    sink = DetachedSink("slow", SimpleNamespace(write=write, close=file.close), 5, may_hang=may_hang)
    for index in range(5):
        sink.write("camera", Result(index, index / 30, 2, 2))
    eventually(lambda: disk.n_waiting)
    sink.stop()
    disk.wait()
    eventually(lambda: sink.is_done)
    sink.close()
    assert [result.index for result in load_results(file.path)] == [*range(kept)]
