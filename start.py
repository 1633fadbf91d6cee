#!/usr/bin/env python3
"""Run Vulcam from a fresh clone, with nothing installed but Python.

    python start.py run clip.mp4 -o out.mp4    any `vulcam` command
    python start.py test                       the tests; further arguments go to pytest

The first call fills .venv, and on Debian or Ubuntu adds the system packages that are missing.
Later calls need no network, but for the first with --plot or of calibrate, which each add a library.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    # Debian package -> whether what it provides is there already.
    Packages = dict[str, Callable[[], object]]

OLDEST_PYTHON = (3, 11)
TEST_EXTRAS = "[test]"
#: The extra that a command or an option needs.
EXTRAS = {"--plot": "[plot]", "calibrate": "[calibrate]"}
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")
SITE_PACKAGES = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"

TO_RUN: Packages = {
    f"python3.{sys.version_info.minor}-venv": lambda: find_spec("ensurepip"),
    "libgl1": lambda: find_library("GL"),
    "libglib2.0-0": lambda: find_library("glib-2.0"),
    "libvulkan1": lambda: find_library("vulkan"),
}
TO_TEST: Packages = {
    **TO_RUN,
    "mesa-vulkan-drivers": lambda: list(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")),
    "libegl1": lambda: find_library("EGL"),
    "libegl-mesa0": lambda: find_library("EGL_mesa"),
    "libgles2": lambda: find_library("GLESv2"),
    "ffmpeg": lambda: shutil.which("ffprobe"),
    "xvfb": lambda: shutil.which("Xvfb"),
    "xdotool": lambda: shutil.which("xdotool"),
}


def say(message: str) -> None:
    print(f"start.py: {message}", file=sys.stderr, flush=True)


def succeeds(*command: str | Path) -> bool:
    """Run a set-up step. It talks on standard error, because standard output may be carrying results."""
    return subprocess.call(command, stdout=sys.stderr) == 0


def stamp(step: str, *facts: str) -> Path:
    """A file whose presence says that the step which depends on these facts has been taken."""
    return VENV / "stamps" / f"{step}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"


def leave(mark: Path) -> None:
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def apt_install(packages: list[str]) -> bool:
    if sys.platform != "linux" or not shutil.which("apt-get") or (os.geteuid() and not shutil.which("sudo")):
        return False
    say(f"installing system packages: {' '.join(packages)}")
    sudo = [] if os.geteuid() == 0 else ["sudo"] if sys.stdin.isatty() else ["sudo", "--non-interactive"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    succeeds(*apt, "update")  # One unreachable repository fails this, yet the install may still work.
    return succeeds(*apt, "install", "--yes", "--no-install-recommends", *packages)


def provide(packages: Packages, consequence: str) -> None:
    missing = [name for name, present in packages.items() if not present()]
    tried = stamp("apt", *missing)
    if missing and (tried.exists() or not apt_install(missing)):
        leave(tried)
        say(f"{consequence} On Debian or Ubuntu, run: sudo apt-get install {' '.join(missing)}")


def is_worth_keeping() -> bool:
    """Whether .venv works and holds anything. An empty one may be left from a Python that pip failed on."""
    installed = {path.name.partition("-")[0] for path in VENV.glob(f"{SITE_PACKAGES}/*.dist-info")}
    return PYTHON.exists() and bool(installed - {"pip", "setuptools"})


def make_environment() -> None:
    apt_stamps = list(VENV.glob("stamps/apt-*"))
    afresh = [] if is_worth_keeping() else ["--clear"]
    made = succeeds(sys.executable, "-m", "venv", *afresh, VENV)
    for mark in apt_stamps:
        leave(mark)
    if not made:
        sys.exit(
            "start.py: could not make a virtual environment. Install Python's venv module, and try again."
        )


def pip_install(requirement: str) -> str | None:
    """Return what pip said, if it failed. It takes only wheels: to compile these libraries takes hours."""
    pip = (PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:")
    wanted = ("--no-user", "--editable", requirement)  # pip's settings may say `user`, which a venv refuses.
    done = subprocess.run([*pip, *wanted], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    print(done.stdout, end="", file=sys.stderr)
    return done.stdout if done.returncode else None


def explain(said: str) -> str:
    """Why pip failed. It also finds no distribution when it cannot ask, so that cause is tried last."""
    if "CERTIFICATE_VERIFY_FAILED" in said:
        return (
            "pip refused the server's certificate. Check this computer's clock, "
            "and behind a company's proxy set PIP_CERT to its certificate file."
        )
    missing = re.search(r"(?:No matching distribution found for|for your environment:)\s+([\w.-]+)", said)
    # setuptools is fetched first and suits every Python, so only a missing index can lack it.
    if re.search(r"Retrying \(|Could not fetch URL", said) or (missing and missing[1] == "setuptools"):
        return "pip could not reach its index. Check the network connection, and try again."
    if not missing:
        return "pip failed, as it says above."
    version = re.search(r"^version\w* = (3\.\d+)", (VENV / "pyvenv.cfg").read_text("utf-8"), re.MULTILINE)
    python = f"Python {version[1]}" if version else "this Python"
    return (
        f"{missing[1]} has no wheel for {python} on {sysconfig.get_platform()}. "
        f"{f'Delete {VENV}, and run' if is_worth_keeping() else 'Run'} start.py with an older Python, "
        "3.11 or later. docs/troubleshooting.md lists the systems that have wheels."
    )


def install(extras: str) -> None:
    facts = ("pip", (ROOT / "pyproject.toml").read_text("utf-8"), str(ROOT))
    if PYTHON.exists() and (stamp(*facts, extras).exists() or stamp(*facts, TEST_EXTRAS).exists()):
        return
    say(f"installing Vulcam and its dependencies into {VENV}")
    if not (is_worth_keeping() and (PROGRAMS / f"pip{PYTHON.suffix}").exists()):
        make_environment()
    if (said := pip_install(f"{ROOT}{extras}")) is not None:
        sys.exit(f"start.py: {explain(said)}")
    leave(stamp(*facts, extras))
    leave(stamp(*facts, ""))


def hand_over(*command: str) -> None:
    """Become the command, so that signals and the exit code are its own."""
    if os.name != "nt":
        os.execv(command[0], command)
    # Windows cannot replace a process. Ctrl-C reaches both, and the child must be left to close its files.
    child = subprocess.Popen(command)
    while True:
        with contextlib.suppress(KeyboardInterrupt):
            sys.exit(child.wait())


def test(arguments: list[str]) -> None:
    if sys.platform.startswith("linux"):
        provide(TO_TEST, "tests that need a missing GPU driver, ffmpeg or a virtual screen will be skipped.")
    else:
        say("tests use this machine's GPU. Those that need a missing GPU, ffmpeg or Xvfb will be skipped.")
    install(TEST_EXTRAS)
    os.chdir(ROOT)
    hand_over(str(PYTHON), "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", *arguments)


def vulcam(arguments: list[str]) -> None:
    if sys.platform.startswith("linux"):
        provide(TO_RUN, "Vulcam may not start, or may not see the GPU.")
    words = {argument.partition("=")[0] for argument in arguments}
    for extras in [extra for word, extra in EXTRAS.items() if word in words] or [""]:
        install(extras)
    hand_over(str(PYTHON), "-P", "-m", "vulcam.app", *arguments)


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"start.py: Vulcam needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if sys.argv[1:2] == ["test"]:
        if "VULCAM_TEST_DATA" in os.environ:  # The tests run in another folder.
            os.environ["VULCAM_TEST_DATA"] = str(Path(os.environ["VULCAM_TEST_DATA"]).resolve())
        test(sys.argv[2:])
    else:
        vulcam(sys.argv[1:])


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
