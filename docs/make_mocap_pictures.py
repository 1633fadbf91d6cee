"""Make the pictures of mocap.md by following it, with two of the rendered views in place of two phones.

    python docs/make_mocap_pictures.py DATA/mocap/rendered/solo BLENDER_PYTHON

BLENDER_PYTHON is a Python that has the package bpy.
"""

import json
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from make_pictures import DOCS, save_sheet
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge
from PIL import Image

CREDIT = "Filmed mannequin: Mesh2Motion, CC0"
FRAMES, RATE = (20, 60, 100, 140, 180), 30
TILE = (198, 264)


def plan():
    """Where to put the phones, from above."""
    figure = Figure(figsize=(5.6, 3.3), layout="constrained")
    axes = figure.add_subplot(aspect=1, xlim=(-4.6, 4.6), ylim=(-3.6, 1.9))
    axes.set_axis_off()
    for name, side in (("left", -1), ("right", 1)):
        place, aim = np.array([side, -1]) * 4 / np.sqrt(2), 90 + 45 * side
        axes.add_patch(Wedge(place, 9, aim - 30, aim + 30, color="tab:blue", alpha=0.13, linewidth=0))
        axes.plot(*np.transpose([place, (0, 0)]), ":", color="dimgrey")
        axes.plot(*place, marker=(4, 0, aim + 45), markersize=15, color="tab:blue")
        axes.text(*place - (0, 0.6), f"{name} phone", ha="center")
    axes.add_patch(Circle((0, 0), 1.3, fill=False, linestyle="--", linewidth=2, color="tab:orange"))
    for x, y, text in ((0, 0.3, "move here"), (0, -0.8, "90°"), (-2.2, -1.4, "3 to 5 m")):
        axes.text(x, y, text, ha="center")
    figure.savefig(DOCS / "mocap-plan.png", dpi=100, metadata={"Software": None})


def main(footage, blender_python):
    plan()
    with TemporaryDirectory() as name:
        folder = Path(name)
        for source, phone in (("cam1.mp4", "left.mp4"), ("cam2.mp4", "right.mp4")):
            shutil.copyfile(Path(footage, source), folder / phone)
        for command in (
            "calibrate left.mp4 right.mp4 --height 1.80",
            "run left.mp4 right.mp4 --cameras cameras.toml --animation walk.glb -o check.mp4",
        ):
            subprocess.run([sys.executable, "-m", "vulcam.app", *command.split()], cwd=folder, check=True)
        with av.open(folder / "check.mp4") as video:
            check = next(islice(video.decode(video=0), FRAMES[1], None)).to_image()
        save_sheet([check.resize((1024, 576), Image.Resampling.LANCZOS)], 1, "mocap-check.jpg", CREDIT)
        times = json.dumps([frame / RATE for frame in FRAMES])
        script = [blender_python, DOCS.parent / "tests/judges/blender.py", folder / "walk.glb", times]
        subprocess.run([*script, "--render", folder, "--views", "[0]", "--pixels", "528"], check=True)
        renders = [Image.open(folder / f"{number}-0.png").resize(TILE) for number in range(len(FRAMES))]
        save_sheet(renders, len(FRAMES), "mocap-blender.jpg", CREDIT)


if __name__ == "__main__":
    main(*sys.argv[1:])
