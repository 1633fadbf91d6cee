"""The files that an HLS playlist names. FFmpeg passes in silence over one that is missing or is no media.

The parts themselves are checked, since a gap in the timestamps may as well be a variable frame rate.
"""

import os
import re
from pathlib import Path

import av

#: Where a playlist names another file: on a line of its own, or in a tag's URI attribute.
REFERENCE = re.compile(r'^[^#\s][^\r\n]*|(?<=[:,]URI=")[^"]+', re.MULTILINE)
_PART = re.compile(r"((?:\s*#.*\n?)*)\s*(.*)")  # its tags, and its name
HEAD_BYTES = 1024  # enough of a part to tell what it is
_TS_PACKET_BYTES = 188


def is_media(head: bytes) -> bool:
    """Whether a part can begin with these bytes. An error page and zeros have no control codes."""
    return re.search(rb"[\x01-\x08\x0e-\x1f]|WEBVTT", head) is not None


def is_cut(head: bytes, size: int) -> bool:
    """Whether a part is MPEG-TS, whose packets each begin with a G, and ends inside one."""
    return size % _TS_PACKET_BYTES > 0 and not head[::_TS_PACKET_BYTES].strip(b"G")


def seconds_of(text: str) -> float:
    return sum(map(float, re.findall(r"#EXTINF:\s*(\d+\.?\d*)", text)))


def played_lists(text: str, video: av.VideoStream) -> list[str]:
    """In a master playlist, the name of `video`'s variant and then those of its sound. Otherwise none."""
    if not (variants := re.findall(r"(#EXT-X-STREAM-INF:.*)\n(?:\s*#.*\n)*\s*(.*)", text)):
        return []
    bandwidth = rf"(?<!-)BANDWIDTH={video.metadata.get('variant_bitrate')}\b"
    tag, name = next((each for each in variants if re.search(bandwidth, each[0])), variants[0])
    group = re.search(r'AUDIO=("[^"]*")', tag)
    sounds = re.findall(rf"#EXT-X-MEDIA:.*GROUP-ID={re.escape(group[1])}.*", text) if group else []
    return [name.strip(), *REFERENCE.findall("\n".join(sounds))]


def missing_part(playlist: Path, video: av.VideoStream, end: float) -> Path | None:
    """The first file that `video`'s first `end` seconds need of a playlist on disk, and that is unusable."""
    for path in [_beside(playlist, name) for name in played_lists(_text(playlist), video)] or [playlist]:
        if not (text := _text(path)):
            return path
        time, position = 0.0, 0
        for tags, name in _PART.findall(text):
            if not name or time >= end:
                break
            for other in REFERENCE.findall(tags):  # a key, or the header of fragmented MP4
                if not other.startswith("data:") and not _is_readable(_beside(path, other)):
                    return _beside(path, other)
            span = re.search(r"#EXT-X-BYTERANGE:(\d+)(?:@(\d+))?", tags)
            start, size = (int(span[2] or position), int(span[1])) if span else (0, 0)
            if not _holds_media(_beside(path, name), start, size):
                return _beside(path, name)
            time, position = time + seconds_of(tags), start + size
    return None


def _beside(playlist: Path, name: str) -> Path:
    return playlist.parent / name.strip().removeprefix("file:")


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113 (Path raises for long names)


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "surrogateescape") if _is_readable(path) else ""


def _holds_media(path: Path, start: int, size: int) -> bool:
    if not _is_readable(path) or path.stat().st_size < start + size:
        return False
    with path.open("rb") as file:
        file.seek(start)
        head = file.read(HEAD_BYTES)
    return is_media(head) and not is_cut(head, size or path.stat().st_size)
