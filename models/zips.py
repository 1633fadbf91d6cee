"""Catalogue models that are published inside a zip."""

import shutil
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from vulcam.errors import ModelError
from vulcam.models.family import CatalogueEntry
from vulcam.models.limits import MAX_BYTES, check_limit


@dataclass(frozen=True, kw_only=True)
class ZippedEntry(CatalogueEntry):
    """The model's one file is the `member` of the zip called `archive`. Its pin is that of the member."""

    archive: str
    member: str  # in whichever folder of the zip
    other_urls: tuple[str, ...] = ()  # of further folders that hold the zip

    def unzip(self, file: Path, target: Path) -> None:
        """Copy the member to `target`. No path that the zip names is ever written."""
        try:
            with zipfile.ZipFile(file) as archive:
                found = [each for each in archive.infolist() if each.filename.split("/")[-1] == self.member]
                if not found:
                    raise ModelError(f"{file.name} holds no {self.member}")
                # zipfile reads no more than the size that a member states.
                check_limit(f"the size of {self.member} in bytes", found[0].file_size, MAX_BYTES)
                with archive.open(found[0]) as source, target.open("wb") as output:
                    shutil.copyfileobj(source, output)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):  # the last: a password or a method
            raise ModelError(f"{file.name} is not the published file: it cannot be unzipped") from None
