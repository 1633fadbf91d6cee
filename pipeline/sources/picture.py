"""Picture files: upright, opaque, and in sRGB by their profile, their tags or EXIF's mark."""

import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFilter, ImageOps
from PIL.ImageCms import PyCMSError

from vulcam.errors import SourceError
from vulcam.pipeline.frame import Frame, check_size
from vulcam.pipeline.sources.source import Source, opening
from vulcam.pipeline.sources.srgb import DAMAGED_PROFILE, Transform, as_shown, colour_lattice, transform_for

logger = logging.getLogger(__name__)

# Pillow goes by content, not by name, and would hand some further formats to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM")
DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError)
_HEADER_BYTES = 4096  # Colour tags come within these.
_warning_filters_lock = threading.Lock()  # All threads share the filters.
# The primaries and the curve in a PNG's cICP chunk or an AVIF's colr box, which Pillow does not pass on.
_TAGS = {"PNG": rb"\0\0\0\x04cICP(.)(.)", "AVIF": rb"colrnclx\0(.)\0(.)"}
_PLAIN_PRIMARIES, _PLAIN_CURVES = (1, 2), (1, 2, 6, 13)  # BT.709, unspecified, BT.601 and sRGB
_LATTICE_SIDE = 52  # every fifth level
_ADOBE_GAMMA = 563 / 256
_SRGB_FROM_ADOBE = np.array([[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]])  # in linear light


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
        """The picture, or the animation's current one. `details` are an index, a timestamp and a duration."""
        # An animation's next frame is drawn over this one, which must therefore stay as it is.
        image = self.image.copy() if details else self.image
        ImageOps.exif_transpose(image, in_place=True)
        try:
            transform = _transform_of(self.image, self.header)
        except PyCMSError:
            transform, self.flaw = None, DAMAGED_PROFILE
        return Frame((as_shown(image, transform),), **details)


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


def _transform_of(image: Image.Image, header: bytes) -> Transform | None:
    """What takes a file that begins with the bytes `header` to sRGB. A damaged profile raises PyCMSError."""
    if profile := image.info.get("icc_profile"):
        return transform_for(profile)
    return _table_for_adobe_rgb() if _is_marked_adobe_rgb(image) else _table_for(*_tags(image, header))


def _tags(image: Image.Image, header: bytes) -> tuple[int, int]:
    """The primaries and the curve, numbered as in H.273."""
    if tags := image.info.get("nclx_profile"):
        return tags["color_primaries"], tags["transfer_characteristics"]
    if image.format in _TAGS and (found := re.search(_TAGS[image.format], header, re.DOTALL)):
        return ord(found[1]), ord(found[2])
    return _PLAIN_PRIMARIES[0], _PLAIN_CURVES[0]


@lru_cache(maxsize=8)
def _table_for(primaries: int, curve: int) -> ImageFilter.Color3DLUT | None:
    """Convert a lattice of colours as a video's frame would be. FFmpeg takes seconds for each new size."""
    if primaries in _PLAIN_PRIMARIES and curve in _PLAIN_CURVES:  # Most pictures never need PyAV.
        return None
    import av

    from vulcam.pipeline.sources.conversion import Converter, needs_conversion

    if not needs_conversion(primaries, curve):
        return None
    lattice = av.VideoFrame.from_ndarray(colour_lattice(_LATTICE_SIDE), "rgb24")
    lattice.color_primaries, lattice.color_trc = primaries, curve
    return _table(Converter("a picture")(lattice).to_bgr()[..., ::-1] / 255)


def _is_marked_adobe_rgb(image: Image.Image) -> bool:
    """A camera set to Adobe RGB embeds no profile. It names the DCF standard's option file, R03, instead."""
    if image.format not in ("JPEG", "MPO") or b"R03\0" not in image.info.get("exif", b""):
        return False
    details = image.getexif().get_ifd(ExifTags.IFD.Exif)
    if details.get(ExifTags.Base.ColorSpace) == 1 or ExifTags.IFD.Interop not in details:  # 1 is sRGB.
        return False
    return image.getexif().get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"


@lru_cache(maxsize=1)
def _table_for_adobe_rgb() -> ImageFilter.Color3DLUT:
    light = (colour_lattice(_LATTICE_SIDE) / 255) ** _ADOBE_GAMMA @ _SRGB_FROM_ADOBE.T
    # Colours outside sRGB are clipped only after the lookup, which keeps those at its edge exact.
    size = np.abs(light)
    return _table(
        np.sign(light) * np.where(size < 0.0031308, 12.92 * size, 1.055 * size ** (1 / 2.4) - 0.055)
    )


def _table(converted_lattice: np.ndarray) -> ImageFilter.Color3DLUT:
    return ImageFilter.Color3DLUT(_LATTICE_SIDE, converted_lattice.astype(np.float32).ravel())
