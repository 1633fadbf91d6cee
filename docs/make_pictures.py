"""Make effects.jpg from the sample clip.

    python docs/make_pictures.py deeplabv3.tflite

The argument is TensorFlow's DeepLabV3, for the `classes` effect: no catalogue model gives a class map.
"""

import sys
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import vulcam
from vulcam.pipeline.effect_table import EFFECTS

DOCS = Path(__file__).parent
CLIP = DOCS.parent / "samples/clip.mp4"
FRAME = 18  # He stands still, and all of him is in view.
COLUMNS = slice(280, 600)  # the part of the frame that a tile shows
GAP, CAPTION = 6, 34
CREDIT = "Footage: Intel's sample-videos, CC BY 4.0, with Vulcam's effects added"
DEEPLAB_CARD = {
    "channel_order": "rgb",
    "mean": 127.5,
    "std": 127.5,
    "scores": "logits",
    "person_class": 15,
    "outputs": {"classes": "ResizeBilinear_3"},
}
SUNSET = cv2.resize(np.array([[(140, 70, 40)], [(150, 120, 240)], [(130, 220, 255)]], np.uint8), (768, 432))


def tile(frame, caption, model=None, **settings):
    """The frame as a pipeline with these settings draws it, over its caption."""
    with vulcam.Pipeline(model, outputs=[], pictures=["bgr"], **settings) as pipeline:
        rendered = pipeline.process(frame).rendered
    drawn = Image.fromarray(cv2.cvtColor(rendered, cv2.COLOR_BGRA2RGBA))  # which also takes BGR
    rows, columns = np.indices((drawn.height, drawn.width)) // 16
    chequers = Image.fromarray(np.where((rows + columns) % 2, 205, 240).astype(np.uint8)).convert("RGBA")
    return captioned(Image.alpha_composite(chequers, drawn), caption)


def captioned(drawn, caption):
    picture = Image.new("RGB", (drawn.width, drawn.height + CAPTION), "white")
    picture.paste(drawn)
    middle = (drawn.width / 2, drawn.height + CAPTION / 2)
    ImageDraw.Draw(picture).text(middle, caption, "black", ImageFont.load_default(21), "mm")
    return picture


def save_sheet(tiles, across, name, credit=CREDIT):
    width, height = tiles[0].width + GAP, tiles[0].height + GAP
    sheet = Image.new("RGB", (across * width - GAP, len(tiles) // across * height + 16), "white")
    for place, picture in enumerate(tiles):
        sheet.paste(picture, (place % across * width, place // across * height))
    ImageDraw.Draw(sheet).text(
        (sheet.width - GAP, sheet.height - 4), credit, "dimgrey", ImageFont.load_default(14), "rd"
    )
    sheet.save(DOCS / name, quality=85, optimize=True)


def main(deeplab):
    with av.open(CLIP) as clip:
        frame = next(islice(clip.decode(video=0), FRAME, None)).to_ndarray(format="bgr24")[:, COLUMNS].copy()
    needs = {"replace": {"background": SUNSET}, "classes": {"model": deeplab, "card": DEEPLAB_CARD}}
    captions = ["skeleton + angles" if effect == "angles" else effect for effect in EFFECTS]
    tiles = {
        caption: tile(frame, caption, effect=caption.split(" + "), **needs.get(caption, {}))
        for caption in captions
    }
    save_sheet([tile(frame, "no effect"), *tiles.values()], 4, "effects.jpg")


if __name__ == "__main__":
    main(*sys.argv[1:])
