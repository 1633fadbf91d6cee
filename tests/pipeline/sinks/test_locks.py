"""Outputs that another run, or another program, is using."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.held import held_open
from vulcam import OutputError
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.sinks.locks import lock_outputs


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_only_a_shared_output_is_refused_wherever_the_locks_lie():
    with lock_outputs([Path("out/trip/a.mp4")], [Path("out")]):
        Path("out/trip").mkdir(parents=True)
        with pytest.raises(OutputError, match=r"Another run is writing .*a\.mp4"):
            lock_outputs([Path("b.csv"), Path("out/../out/trip/a.mp4")])
        lock_outputs([Path("out/trip/b.mp4")], [Path("out")]).close()
    with lock_outputs([Path("out/trip/a.mp4")]), pytest.raises(OutputError, match="Another run"):
        lock_outputs([Path("out/trip/a.mp4")], [Path("out")])
    assert [path.name for path in Path().rglob("*")] == ["out", "trip"]


def test_a_killed_runs_lock_frees_itself():
    code = (
        "from pathlib import Path; from vulcam.pipeline.sinks.locks import lock_outputs;"
        "lock = lock_outputs([Path('a.csv')]); print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with pytest.raises(OutputError, match="Another run"):
            lock_outputs([Path("a.csv")])
        other.kill()
    lock_outputs([Path("a.csv")]).close()
    assert not list(Path().iterdir())


def test_of_runs_that_start_together_one_goes_on():
    barrier = threading.Barrier(2)

    def lock():
        barrier.wait()
        return lock_outputs([Path("a.csv")])

    with ThreadPoolExecutor(2) as pool:
        attempts = [pool.submit(lock) for _ in range(2)]
    (winner,) = [attempt.result() for attempt in attempts if not attempt.exception()]
    winner.close()


def test_a_live_recording_is_locked_until_it_closes():
    with closing(Outputs()) as first, closing(Outputs()) as second:
        first.record(Path("a.mp4"), 30)
        with pytest.raises(OutputError, match="Another run"):
            second.record(Path("a.mp4"), 30, overwrite=True)
        first.close()
        second.record(Path("a.mp4"), 30)
    assert not list(Path().iterdir())


def test_live_refuses_a_file_that_another_program_holds():
    Path("a.mp4").touch()
    with held_open(Path("a.mp4")), pytest.raises(OutputError, match="close it there"):
        Outputs().record(Path("a.mp4"), 30, overwrite=True)
