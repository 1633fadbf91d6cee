"""Run the README's first command as it is printed, on a machine that reaches only a package index.

Usage: check_first_run.py PYTHON, in a fresh clone. pip keeps its own settings.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2

ROOT = Path(__file__).resolve().parent.parent


def main(cache, interpreter):
    printed = re.search(r"^```sh\n(.*)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)[1]
    python, *words = shlex.split(printed, comments=True)
    assert python == "python", printed
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VULCAM_")}
    environment |= {"VULCAM_CACHE": cache, "VULCAM_MIRROR": "file:///no-downloads"}
    done = subprocess.run([interpreter, *words], cwd=ROOT, env=environment, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("vulcam models --download") == 1 and "blazepose" in done.stderr, done.stderr

    clip, video, lines, masks = (
        ROOT / words[words.index(key) + 1] for key in ("run", "-o", "--json", "--masks")
    )
    records = [json.loads(line) for line in lines.read_text().splitlines()]
    poses = [pose for record in records for pose in record["poses"]]
    assert len(poses) > 0.9 * len(records) and {len(pose["keypoints"]) for pose in poses} == {17}
    shares = [(cv2.imread(str(path)) >= 128).mean() for path in masks.glob("*.png")]
    assert len(shares) == len(records) and sum(0.01 < share < 0.3 for share in shares) > 0.9 * len(records)
    before, after = (cv2.VideoCapture(str(path)).read()[1] for path in (clip, video))
    assert (cv2.absdiff(before, after).max(axis=2) > 100).sum() > 200, "No skeleton is drawn."
    print(f"`{printed}` wrote {len(poses)} poses and {len(shares)} masks.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        main(cache, sys.argv[1])
