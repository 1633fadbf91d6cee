"""Running a benchmark's own code on another checkout, such as the last release."""

import os
from pathlib import Path


def importing_from(checkout: Path) -> dict[str, str]:
    """The environment variable with which a child process takes that checkout's `vulcam`."""
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(checkout.resolve()), os.environ.get("PYTHONPATH")]))
    }
