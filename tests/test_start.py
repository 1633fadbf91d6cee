"""The set-up script's decisions. CI runs the script itself, in a fresh clone."""

import importlib.util
import shutil
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
NO_WHEEL = "ERROR: No matching distribution found for onnxruntime>=1.30\n"
RETRYING = "WARNING: Retrying (Retry(total=0)) after connection broken by "


@pytest.fixture
def start(tmp_path, monkeypatch):
    """The script as if in a fresh clone, with stand-ins for venv and pip."""
    for name in ("start.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    specification = importlib.util.spec_from_file_location("start", tmp_path / "start.py")
    script = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(script)
    script.installs, script.pip_says = 0, None
    packages = script.VENV / script.SITE_PACKAGES.replace("*", "python3")

    def make_venv(*command):
        if "--clear" in command:
            shutil.rmtree(script.VENV, ignore_errors=True)
        for folder in (script.PROGRAMS, packages / "pip-26.dist-info"):
            folder.mkdir(parents=True, exist_ok=True)
        for program in (script.PYTHON, script.PYTHON.with_stem("pip")):
            program.touch()
        (script.VENV / "pyvenv.cfg").write_text(f"version = {script.version}\n")
        return True

    def pip_install(requirement):
        script.installs += 1
        if script.pip_says is None:
            (packages / "numpy-2.dist-info").mkdir(exist_ok=True)
        return script.pip_says

    script.version = "3.15.0"
    script.real_pip_install = script.pip_install
    monkeypatch.setattr(script, "succeeds", make_venv)
    monkeypatch.setattr(script, "pip_install", pip_install)
    return script


def test_it_installs_once_and_again_when_the_dependencies_change(start):
    start.install("[test]")
    start.install("[test]")
    start.install("")
    assert start.installs == 1
    (start.ROOT / "pyproject.toml").write_text("changed")
    start.install("")
    assert start.installs == 2


def test_an_extra_is_installed_when_a_command_first_needs_it(start, monkeypatch):
    asked, pip_install = [], start.pip_install
    monkeypatch.setattr(start, "pip_install", lambda text: asked.append(text) or pip_install(text))
    for name in ("provide", "hand_over"):
        monkeypatch.setattr(start, name, lambda *_: None)
    for command in ("run a --plot=a.png", "run a", "run b --plot b.png", "calibrate a b"):
        start.vulcam(command.split())
    assert asked == [f"{start.ROOT}[plot]", f"{start.ROOT}[calibrate]"]


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (NO_WHEEL, "onnxruntime has no wheel for Python 3.15 .* Run start.py with an older Python"),
        ("no matching distributions available for your environment:\n    cffi\n", "cffi has no wheel"),
        (f"{RETRYING} 'NewConnectionError'\n{NO_WHEEL}", "network"),
        ("ERROR: No matching distribution found for setuptools>=77", "network"),
        (f"{RETRYING} '[SSL: CERTIFICATE_VERIFY_FAILED]'\n{NO_WHEEL}", "certificate"),
        ("ERROR: No space left on device", "as it says above"),
    ],
)
def test_a_failed_install_names_its_cause_and_leaves_the_next_python_a_fresh_start(start, said, cause):
    start.pip_says = said
    with pytest.raises(SystemExit, match=cause):
        start.install("")
    start.pip_says, start.version = None, "3.14.0"
    start.install("")
    assert start.installs == 2
    assert "3.14" in (start.VENV / "pyvenv.cfg").read_text()


def test_an_environment_that_holds_packages_is_never_cleared(start):
    start.install("")
    (mine := start.VENV / "mine").touch()
    start.pip_says = NO_WHEEL
    with pytest.raises(SystemExit, match=r"Delete .*\.venv"):
        start.install("[test]")
    assert mine.exists()


def test_an_environment_whose_python_is_gone_is_made_again(start):
    start.install("")
    start.PYTHON.unlink()
    start.install("")
    assert start.PYTHON.exists() and start.installs == 2


def test_packages_that_it_cannot_provide_are_named_but_tried_only_once(start, monkeypatch, capsys):
    attempts = []
    monkeypatch.setattr(start, "apt_install", attempts.append)
    for _ in range(2):
        start.provide({"here": lambda: True, "absent": lambda: False}, "Tests will be skipped.")
        start.install("")
    assert attempts == [["absent"]]
    assert capsys.readouterr().err.count("apt-get install absent") == 2


def test_pips_user_setting_does_not_stop_the_installation(start, monkeypatch):
    """With no index to ask, pip must get as far as looking for setuptools."""
    venv.create(start.VENV)
    settings = {"USER": 1, "NO_INDEX": 1, "FIND_LINKS": start.ROOT, "PYTHON": start.PYTHON}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.setattr(start, "PYTHON", sys.executable)
    assert "found for setuptools" in start.real_pip_install(str(start.ROOT))
