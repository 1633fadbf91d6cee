"""Makes a picture, or a video's frame, opaque sRGB with Pillow."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms, ImageFilter

from vulcam.pipeline.frame import Pixels

DAMAGED_PROFILE = "has a damaged colour profile"

_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}  # by the colour space in a profile's header

Transform = ImageCms.ImageCmsTransform | ImageFilter.Color3DLUT


def as_shown(image: Image.Image, transform: Transform | None) -> Pixels:
    """The image's BGR pixels, taken to sRGB by `transform` and laid over white."""
    colours, alpha = _colours_and_alpha(image)
    if isinstance(transform, ImageFilter.Color3DLUT):
        colours = colours.convert("RGB").filter(transform)
    # A profile for other channels is left over from an edit, and viewers ignore it. But grey is RGB too.
    elif transform and transform.input_mode in (colours.mode, "RGB" if colours.mode == "L" else None):
        colours = transform.apply(_in_mode(colours, transform.input_mode))
    colours = _in_mode(colours, "RGB")
    if alpha:  # What lies under a transparent pixel was never meant to be seen.
        colours = Image.composite(colours, Image.new("RGB", image.size, "white"), alpha)
    return np.frombuffer(colours.tobytes("raw", "BGR"), np.uint8).reshape(image.height, image.width, 3)


@lru_cache(maxsize=8)
def transform_for(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for the many profiles that describe sRGB itself, so that they cost no time."""
    mode = _MODES.get(profile[16:20], "RGB")
    # Threads share a transform, and so must not share its memory of the last pixel.
    transform = ImageCms.buildTransform(
        io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
    )
    samples = Image.fromarray(colour_lattice(18)).convert(mode)
    change = np.asarray(transform.apply(samples), int) - np.asarray(samples.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None


def colour_lattice(side: int) -> Pixels:
    """An RGB picture of evenly spaced colours, in a lookup table's order: red changes fastest."""
    levels = np.linspace(0, 255, side).round().astype(np.uint8)
    blue, green, red = np.meshgrid(levels, levels, levels, indexing="ij")
    return np.stack([red, green, blue], axis=-1).reshape(side, side * side, 3)


def _colours_and_alpha(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """The colours as 8-bit grey, RGB or CMYK, which are what profiles describe."""
    if image.mode.startswith(("I", "F")):  # Deep grey, which `convert` would clip rather than scale.
        grey = np.asarray(image, np.float32)
        white = max(1.0, float(grey.max())) if image.mode == "F" else 65535
        image = Image.fromarray((grey * (255 / white)).clip(0, 255).round().astype(np.uint8))
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    alpha = None
    if image.has_transparency_data:
        image = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        alpha = image.getchannel("A")
    return _in_mode(image, mode), alpha


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    """Unlike `convert`, this copies nothing if the mode is right already."""
    return image if image.mode == mode else image.convert(mode)
