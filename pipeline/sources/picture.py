"""Picture files, upright and opaque."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vulcam.errors import SourceError
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources.source import Source, check_size, opening

# Pillow goes by content, not by name, and would hand some further formats to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM")
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError)


class PictureSource(Source):
    frame_count = 1

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._frame = read_picture(Path(path))

    def __iter__(self) -> Iterator[Frame]:
        yield self._frame


def read_picture(path: Path) -> Frame:
    with opening(path), path.open("rb") as file:
        try:
            with Image.open(file, formats=_formats(file.peek(8))) as image:
                check_size(path, *image.size)
                ImageOps.exif_transpose(image, in_place=True)
                pixels = _as_rgb(image).tobytes("raw", "BGR")
                return Frame((np.frombuffer(pixels, np.uint8).reshape(image.height, image.width, 3),))
        except Image.DecompressionBombError:
            raise SourceError(f"{path} is far past the size limit. Scale it down first.") from None
        except _DECODER_ERRORS:
            raise SourceError(
                f"{path} is damaged, or is not a picture. Check that it opens elsewhere."
            ) from None


def _formats(beginning: bytes) -> tuple[str, ...]:
    if beginning[4:8] != b"ftyp":  # A phone's HEIC often comes with a name that ends in .jpg.
        return _FORMATS
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return (*_FORMATS, "HEIF")


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Deep grey, which `convert` would clip rather than scale.
        grey = np.asarray(image, np.float32)
        white = max(1, grey.max()) if image.mode == "F" else 65535
        image = Image.fromarray((grey * (255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:  # What lies under a transparent pixel was never meant to be seen.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
