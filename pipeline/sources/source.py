"""`Source`, the base class of files, cameras and streams."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from vulcam.errors import SourceError
from vulcam.pipeline.sources.span import WHOLE, TimeSpan

if TYPE_CHECKING:
    from vulcam.pipeline.frame import Frame

PICTURE_SUFFIXES = frozenset(
    {".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif"}
)
ANIMATION_SUFFIXES = frozenset({".apng", ".avifs", ".gif", ".heics", ".heifs"})


class Source(ABC):
    """Frames in order, to be iterated once and then closed."""

    #: Roughly how many frames there will be, where that is known.
    frame_count: int | None = None
    #: Whether frames keep coming whether or not they are read, as from a camera.
    is_live: bool = False
    #: Whether all frames are there already, as in a video file, so that reading never waits for one.
    is_stored: bool = False
    #: The time range that is read.
    span: TimeSpan = WHOLE

    @abstractmethod
    def __iter__(self) -> Iterator["Frame"]: ...

    def close(self) -> None:  # noqa: B027 (a source may hold nothing)
        """Release the file, the device or the thread. Closing twice is harmless."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Raises `SourceError` for a device or an empty file, and in place of any `OSError` in the block."""
    try:
        if path.is_char_device():  # In a supervised process, standard input is one too.
            raise SourceError(f"{path} is a device or standard input. Give a file or a named pipe.")
        if path.is_file() and not path.stat().st_size:
            raise SourceError(f"{path} is empty. Copy or download it again.")
        yield
    except OSError as error:
        raise SourceError(f"{path} cannot be opened ({error.strerror}). Check the path.") from None
