"""Make hero.webp, the README's moving picture: four jobs side by side, each as a pipeline draws it.

python docs/make_hero.py DATA/video
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
from make_pictures import DOCS, GAP, SUNSET, captioned
from PIL import Image

import vulcam
from benchmarks.footage import write_clip

FRAMES, RATE, HEIGHT = 64, 15, 300
# The caption, the file, its frames, the part of them that is shown (left, top, right, bottom), and settings.
PANELS = [
    (
        "follow",
        "backflip.mp4",
        (14, 140),
        (380, 0, 1580, 994),
        {"effect": "skeleton"},
    ),
    (
        "measure",
        "pose_squats.mp4",
        (0, 63),
        (110, 110, 720, 1090),
        {"effect": ("skeleton", "angles"), "count": "left_knee", "single": True},
    ),
    (
        "hide",
        "walk.mkv",
        (0, 88),
        (160, 0, 500, 480),
        {"effect": "anonymise", "cover": "pixelate", "background": SUNSET},
    ),
    ("capture", "walk.mkv", (0, 88), (140, 0, 640, 480), {"effect": ("skeleton", "avatar")}),
]


def panel(videos, caption, name, span, box, settings):
    """The part is cut out first, so that lines and labels suit its size."""
    left, top, right, bottom = box
    size = 2 * round((right - left) / (bottom - top) * HEIGHT), 2 * HEIGHT
    with av.open(Path(videos, name)) as file, TemporaryDirectory() as folder:
        parts = (each.to_ndarray(format="bgr24")[top:bottom, left:right] for each in file.decode(video=0))
        frames = (cv2.resize(part, size, interpolation=cv2.INTER_AREA) for part in parts)
        clip = write_clip(Path(folder, "part.mp4"), size, frames, file.streams.video[0].guessed_rate)
        with vulcam.Pipeline(outputs=["poses"], **settings) as pipeline:
            drawn = [result.rendered for result in pipeline.stream(clip)]
    chosen = (drawn[round(at)][..., ::-1] for at in np.linspace(*span, FRAMES))
    return [captioned(Image.fromarray(each).reduce(2), caption) for each in chosen]


def main(videos):
    pictures = []
    for panels in zip(*(panel(videos, *each) for each in PANELS), strict=True):
        gapped = [np.pad(each, [(0, 0), (GAP, 0), (0, 0)], constant_values=255) for each in panels]
        pictures.append(Image.fromarray(np.hstack(gapped)[:, GAP:]))
    first, *others = pictures
    first.save(
        DOCS / "hero.webp", append_images=others, save_all=True, duration=1000 // RATE, quality=52, method=6
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
