"""The set-up script's decisions. CI runs the script itself, in a fresh clone."""

import importlib.util
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def start(tmp_path, monkeypatch):
    """The script as if in a fresh clone, with the commands that it would run noted in `steps`."""
    for name in ("start.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    specification = importlib.util.spec_from_file_location("start", tmp_path / "start.py")
    script = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(script)
    script.steps, script.is_online = [], True

    def succeeds(*command):
        script.steps.append(command)
        script.PROGRAMS.mkdir(parents=True, exist_ok=True)
        script.PYTHON.touch()
        return script.is_online or "venv" in command

    monkeypatch.setattr(script, "succeeds", succeeds)
    return script


def installs(start):
    return sum("pip" in step for step in start.steps)


def test_it_installs_once_and_again_when_the_dependencies_change(start):
    start.install("[test]")
    start.install("[test]")
    start.install("")
    assert installs(start) == 1
    (start.ROOT / "pyproject.toml").write_text("changed")
    start.install("")
    assert installs(start) == 2


def test_a_failed_install_is_reported_and_tried_again(start):
    start.is_online = False
    with pytest.raises(SystemExit, match="network"):
        start.install("")
    start.is_online = True
    start.install("")
    assert installs(start) == 2


def test_packages_that_it_cannot_provide_are_named_but_tried_only_once(start, monkeypatch, capsys):
    attempts = []
    monkeypatch.setattr(start, "apt_install", attempts.append)
    for _ in range(2):
        start.provide({"here": lambda: True, "absent": lambda: False}, "Tests will be skipped.")
    assert attempts == [["absent"]]
    assert capsys.readouterr().err.count("apt-get install absent") == 2
