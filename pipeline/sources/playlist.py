"""The files that an HLS playlist names. FFmpeg passes over a missing one in silence."""

import os
import re
from pathlib import Path

#: Where a playlist names another file: on a line of its own, or in a tag's URI attribute.
REFERENCE = re.compile(r'^[^#\s][^\r\n]*|(?<=[:,]URI=")[^"]+', re.MULTILINE)


def missing_part(playlist: Path) -> Path | None:
    """The first file that a playlist on disk names, directly or through another, and that is not there."""
    paths, seen = [playlist], set[Path]()
    for path in paths:
        if not (os.path.isfile(path) and path.stat().st_size):  # noqa: PTH113 (Path raises for long names)
            return path
        if (path == playlist or path.suffix.lower() == ".m3u8") and path.resolve() not in seen:
            seen.add(path.resolve())
            names = REFERENCE.findall(path.read_text("utf-8-sig", "surrogateescape"))
            local = (name.strip().removeprefix("file:") for name in names if not name.startswith("data:"))
            paths += [path.parent / name for name in local]
    return None
