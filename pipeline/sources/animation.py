"""Animated pictures, which are videos wherever Vulcam takes a file."""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

from vulcam.errors import SourceError
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources.picture import DECODER_ERRORS, PictureFile, open_picture
from vulcam.pipeline.sources.reader import DecodedFrame, FrameReader

# FFmpeg reads GIF and HEIF sequences. Of these others, it would lose the alpha, the profile or every frame.
PILLOW_ANIMATIONS = ("PNG", "WEBP", "AVIF")
_HEIF_SEQUENCE_BRANDS = (b"ftypmsf1", b"ftyphevc")
_USUAL_MILLISECONDS = 100  # for how long browsers show a frame whose delay is 0


def animation_format(path: Path) -> str | None:
    """Pillow's name for the format of an animated picture, and None for any other file.

    The pages of a TIFF, and the previews and depth maps in a phone's photo, are no animation.
    """
    try:
        if not path.is_file():  # A pipe cannot be read twice.
            return None
        with path.open("rb") as file:
            beginning = file.read(12)
        if beginning[4:] in _HEIF_SEQUENCE_BRANDS:
            return "HEIF"
        if not beginning.startswith((b"\x89PNG", b"RIFF", b"GIF8")) and beginning[4:] != b"ftypavis":
            return None  # This spares a folder of photos the parsing of each header twice.
        with open_picture(path) as picture:
            return picture.image.format if getattr(picture.image, "is_animated", False) else None
    except (SourceError, OSError):  # Whoever reads the file will say what is wrong with it.
        return None


class AnimationReader(FrameReader):
    """Plays an animation once, with each frame's own delay."""

    time_base = Fraction(1, 90_000)

    def __init__(self, path: Path) -> None:
        with ExitStack() as resources:
            self._picture: PictureFile = resources.enter_context(open_picture(path))
            image = self._picture.image
            # An animated PNG may begin with a still, for programs that cannot play it.
            self._numbers = range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))
            first_delay = self._decode(self._numbers.start)
            self._resources = resources.pop_all()
        self.rate = (1 / first_delay).limit_denominator(1001)
        self.frame_count = len(self._numbers)
        self.seconds = float(self.frame_count * first_delay)

    def frames(self, start: float) -> Iterator[DecodedFrame]:
        time = Fraction(0)
        for index, number in enumerate(self._numbers):
            try:
                delay = self._decode(number)
            except DECODER_ERRORS:
                self._note_damage()
                return
            yield DecodedFrame(self._convert, index, float(time), float(delay))
            time += delay
        self.seconds = float(time)

    def close(self) -> None:
        self._resources.close()

    def _decode(self, number: int) -> Fraction:
        """Move to a frame, and return its delay in seconds."""
        image = self._picture.image
        image.seek(number)
        image.load()
        return Fraction(image.info.get("duration") or _USUAL_MILLISECONDS) / 1000

    def _convert(self, **details: Any) -> Frame:
        frame = self._picture.frame(**details)
        self.flaw = self._picture.flaw
        return frame
