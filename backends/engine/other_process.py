"""Running a long piece of Python elsewhere. On a thread it would hold the GIL, and stall a live picture."""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_CALL = "import pickle, sys; pickle.load(sys.stdin.buffer)()"


def try_in_another_process(task: Callable[[], object]) -> None:
    """Wait for a picklable task that only saves time, so that it does not matter if it fails.

    Unlike `multiprocessing`, this does not import the user's script again.
    """
    # Where Python is frozen into a program, or embedded in one, this would start that program.
    if not re.fullmatch(r"python[\d.]*[tw]?(\.exe)?", Path(sys.executable or "").name, re.IGNORECASE):
        return
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-c", _CALL]
    with suppress(OSError):
        subprocess.run(command, input=pickle.dumps(task), env=environment, capture_output=True, check=False)
