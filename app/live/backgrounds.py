"""The folder from which the window offers backgrounds."""

import os
from pathlib import Path

from platformdirs import user_pictures_path

from vulcam.errors import SourceError
from vulcam.pipeline.batch.inputs import is_media


class BackgroundFolder:
    """It starts as the first background's, or else the user's pictures, or else the current folder."""

    def __init__(self, background: object) -> None:
        if file := background_file(background):
            self.path = file.parent
        else:
            self.path = pictures if os.path.isdir(pictures := user_pictures_path()) else Path.cwd()  # noqa: PTH112
        #: What `open` last found: each entry's label and path. Folders come first, and end in a slash.
        self.entries: list[tuple[str, Path]] = []

    def refresh(self) -> None:
        self.entries = [("../", self.path.parent)]  # the way out, should the folder have gone
        self.open(self.path)

    def open(self, folder: Path) -> None:
        """List a folder's folders, pictures and videos. If it cannot be read, nothing changes."""
        try:
            with os.scandir(folder) as found:
                names = {each.name: os.path.isdir(each) for each in found if not each.name.startswith(".")}  # noqa: PTH112
        except OSError as error:
            raise SourceError(f"{folder} cannot be opened ({error.strerror}). Choose another.") from None
        ordered = sorted(names, key=str.casefold)
        self.path = folder
        self.entries = [
            *[("../", folder.parent)] * (folder.parent != folder),
            *((f"{name}/", folder / name) for name in ordered if names[name]),
            *((name, folder / name) for name in ordered if not names[name] and is_media(Path(name))),
        ]


def background_file(background: object) -> Path | None:
    """The absolute path, unless it is a colour or an array."""
    if isinstance(background, str | os.PathLike) and os.path.isfile(background):  # noqa: PTH113 (long names)
        return Path(os.path.abspath(background))  # noqa: PTH100 (it also removes "..")
    return None
