"""Reading zips that are not trusted, and catalogue models that are published inside one."""

import re
import zipfile
import zlib
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from vulcam.errors import ModelError
from vulcam.models.family import CatalogueEntry
from vulcam.models.limits import MAX_BYTES, check_limit

# Other methods' decompressors cannot be stopped at the size that the archive declares.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def zipped_files(
    file: Path | IO[bytes], check_size: Callable[[int], None], names: Container[str] | None = None
) -> Iterator[tuple[str, bytes]]:
    """The name without folders, and the content, of each file with one of `names`, or else not hidden.

    `check_size` gets each size before the file is unpacked. Raises `BadZipFile` for any kind of damage.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                name = re.split(r"[/\\]", member.filename)[-1]
                if name[:1] in ("", ".") or (names is not None and name not in names):
                    continue
                if member.compress_type not in _METHODS:
                    raise ModelError(f"its file {name!r} has an unusual compression; zip it again with none")
                check_size(member.file_size)
                with archive.open(member) as content:
                    yield name, content.read(member.file_size)
    except (zlib.error, EOFError, ValueError, RuntimeError, OverflowError) as error:
        raise zipfile.BadZipFile from error


@dataclass(frozen=True, kw_only=True)
class ZippedEntry(CatalogueEntry):
    """The model's one file is the `member` of the zip called `archive`. Its pin is that of the member."""

    archive: str
    member: str  # in whichever folder of the zip
    other_urls: tuple[str, ...] = ()  # of further folders that hold the zip

    def unzip(self, file: Path, target: Path) -> None:
        """Copy the member to `target`. No path that the zip names is ever written."""
        check_size = partial(check_limit, f"the size of {self.member} in bytes", limit=MAX_BYTES)
        try:
            found = next(zipped_files(file, check_size, [self.member]), None)
        except zipfile.BadZipFile:
            raise ModelError(f"{file.name} is not the published file: it cannot be unzipped") from None
        if not found:
            raise ModelError(f"{file.name} holds no {self.member}")
        target.write_bytes(found[1])
