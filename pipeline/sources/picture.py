"""Picture files: upright, opaque and in sRGB."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vulcam.errors import SourceError
from vulcam.pipeline.frame import Frame, check_size
from vulcam.pipeline.sources.picture_colours import in_srgb
from vulcam.pipeline.sources.profiles import DAMAGED_PROFILE, PyCMSError
from vulcam.pipeline.sources.source import Source, opening

logger = logging.getLogger(__name__)

# Pillow goes by content, not by name, and would hand some further formats to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM")
DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError)
_HEADER_BYTES = 4096  # Colour tags come within these.
_warning_filters_lock = threading.Lock()  # All threads share the filters.


class PictureSource(Source):
    """A picture whose colours cannot be made right gives a warning, which `damage` holds too."""

    frame_count = 1

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with open_picture(self.path) as picture:
            self.frame, self.damage = picture.frame(), picture.flaw
        if self.damage:
            logger.warning("%s %s. Its colours may be wrong; export it again.", self.path, self.damage)

    def __iter__(self) -> Iterator[Frame]:
        yield self.frame


@dataclass
class PictureFile:
    """An open picture or animation."""

    image: Image.Image
    header: bytes
    flaw: str | None = None  # why its colours may be wrong, in words that follow its name

    def frame(self, **details: Any) -> Frame:
        """The picture, or the animation's current one. `details` are an index, a timestamp and an origin."""
        # An animation's next frame is drawn over this one, which must therefore stay as it is.
        image = self.image.copy() if details else self.image
        ImageOps.exif_transpose(image, in_place=True)
        colours, alpha = _colours_and_alpha(image)
        try:
            colours = in_srgb(colours, self.image, self.header)
        except PyCMSError:
            self.flaw = DAMAGED_PROFILE
        if colours.mode != "RGB":
            colours = colours.convert("RGB")
        if alpha:  # What lies under a transparent pixel was never meant to be seen.
            colours = Image.composite(colours, Image.new("RGB", image.size, "white"), alpha)
        pixels = np.frombuffer(colours.tobytes("raw", "BGR"), np.uint8)
        return Frame((pixels.reshape(image.height, image.width, 3),), **details)


def frame_of_image(image: Image.Image) -> Frame:
    """A caller's PIL image, which stays as it is."""
    check_size("The image", *image.size)
    try:
        return PictureFile(image, b"").frame(is_kept=True)
    except DECODER_ERRORS as error:
        raise SourceError(f"The image cannot be read ({error}). Open it again.") from None


@contextmanager
def open_picture(path: Path) -> Iterator[PictureFile]:
    """Read the header. A failure to decode, now or inside the block, becomes a SourceError."""
    with opening(path), path.open("rb") as file:
        try:
            header = file.peek(_HEADER_BYTES)[:_HEADER_BYTES]
            formats = _formats(header)
            # Pillow warns of large pictures, for which `check_size` has a limit and a message of its own.
            with _warning_filters_lock, warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)
                image = Image.open(file, formats=formats)
            with image:
                check_size(path, *image.size)
                yield PictureFile(image, header)
        except Image.DecompressionBombError:
            raise SourceError(f"{path} is far past the size limit. Scale it down first.") from None
        except DECODER_ERRORS:
            raise SourceError(
                f"{path} is damaged, or is not a picture. Check that it opens elsewhere."
            ) from None


def _formats(beginning: bytes) -> tuple[str, ...]:
    if beginning[4:8] != b"ftyp":  # A phone's HEIC often comes with a name that ends in .jpg.
        return _FORMATS
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return (*_FORMATS, "HEIF")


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
    return image if image.mode == mode else image.convert(mode), alpha
