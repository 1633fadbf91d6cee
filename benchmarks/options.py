"""The options that benchmarks share, so that each can be run at any size."""

import argparse
import os
import sys
from pathlib import Path

_SIZES = {
    "seconds": (float, "for which each figure is timed"),
    "settling": (float, "seconds of the same work before that"),
    "frames": (int, "of each generated clip"),
    "end": (float, "stop this many seconds into each clip"),
    "limit": (int, "take only this many of each set of pictures or scenes"),
}


def parser_for(description: str, backend: str = "auto", **sizes: float | None) -> argparse.ArgumentParser:
    """It has `--backend`, and those of `_SIZES` for which a default is given."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backend", default=backend, help="default: %(default)s")
    for name, default in sizes.items():
        kind, text = _SIZES[name]
        parser.add_argument(f"--{name}", type=kind, default=default, help=f"{text}; default: %(default)s")
    return parser


def data_folder() -> Path:
    return Path(os.environ.get("VULCAM_TEST_DATA") or sys.exit("Set VULCAM_TEST_DATA."))
