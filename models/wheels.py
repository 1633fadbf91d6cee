"""Model files that a package index serves, inside their publisher's wheel. It is never installed."""

import hashlib
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from vulcam.errors import ModelError


class Wheel(NamedTuple):
    requirement: str
    tags: tuple[str, ...]  # pip's options that choose the one file, on any system
    sha256: str

    def fetch(self, folder: Path, seconds: float) -> Path:
        """Have pip save it in an empty folder. pip knows the user's index, proxy and certificates.

        The index has `seconds` to list the package. The download itself may then take as long as it needs.
        """
        try:
            self._pip("index", "versions", self.requirement.partition("==")[0], timeout=seconds)
        except subprocess.TimeoutExpired:
            raise ModelError("pip's package index does not answer") from None
        done = self._pip("download", "--no-deps", "--dest", folder, self.requirement)
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
            raise ModelError(f"pip could not fetch {self.requirement}: {said}")
        for file in folder.glob("*.whl"):
            if hashlib.sha256(file.read_bytes()).hexdigest() == self.sha256:
                return file
        raise ModelError(f"pip's {self.requirement} is not the published file: its SHA-256 differs")

    def _pip(self, *arguments: str | Path, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
        # A wheel, unlike a source package, runs no code when pip reads it. -P: no ./pip.py is taken for pip.
        pip = (sys.executable, "-P", "-m", "pip", *arguments, "--only-binary", ":all:", *self.tags)
        return subprocess.run(
            [*pip, "--quiet", "--no-input", "--disable-pip-version-check", "--retries", "1"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=timeout,
        )


class WheelMember(NamedTuple):
    """A model's file in a wheel. Its bytes may differ from those at the model's own address."""

    wheel: Wheel
    path: str
    sha256: str
