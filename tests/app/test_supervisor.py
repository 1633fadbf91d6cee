import sys

import pytest

from vulcam.app import supervisor
from vulcam.app.reporting import CRASHED

# It notes its attempt, aborts for as many attempts as it is told to, and then ends with code 5.
CHILD = """
import os, sys
from vulcam.app.supervisor import restarts
print(restarts(), flush=True)
os.abort() if restarts() < int(sys.argv[1]) else sys.exit(5)
"""


@pytest.mark.parametrize(
    ("restart", "start_up_seconds", "crashes", "code", "attempts", "words"),
    [
        (True, 999, 0, 5, 1, ""),
        (False, 999, 9, CRASHED, 1, "GPU was lost"),
        (True, 999, 9, CRASHED, 3, "keeps failing at start-up"),
        (True, 0, 4, 5, 5, "Starting again"),
    ],
)
def test_crashes(
    tmp_path, monkeypatch, capfd, caplog, restart, start_up_seconds, crashes, code, attempts, words
):
    monkeypatch.chdir(tmp_path)  # for core dumps
    monkeypatch.setattr(supervisor, "START_UP_SECONDS", start_up_seconds)
    monkeypatch.setattr(supervisor, "RESTART_PAUSE_SECONDS", 0)
    assert supervisor.supervise([sys.executable, "-c", CHILD, str(crashes)], restart=restart) == code
    assert capfd.readouterr().out.split() == [str(attempt) for attempt in range(attempts)]
    assert words in caplog.text if words else not caplog.text


@pytest.mark.parametrize("status", [0xC0000409, 0x80000003], ids=["abort", "breakpoint"])
def test_an_exception_code_of_windows_is_a_crash(monkeypatch, caplog, status):
    monkeypatch.setattr(supervisor, "_run_child", lambda *arguments: (status, False))
    assert supervisor.supervise([], restart=False) == CRASHED
    assert f"{status:#x}" in caplog.text


def test_a_crash_while_stopping_is_not_restarted(monkeypatch):
    endings = iter([(-6, True), (0, False)])
    monkeypatch.setattr(supervisor, "RESTART_PAUSE_SECONDS", 0)
    monkeypatch.setattr(supervisor, "_run_child", lambda *arguments: next(endings))
    assert supervisor.supervise([], restart=True) == 130
