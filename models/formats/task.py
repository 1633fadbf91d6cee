"""MediaPipe's `.task` bundles: zip archives of TFLite networks, data files and further bundles.

They are read into memory. Nothing is unpacked to disk, so the names in an archive are never used as paths.
"""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from vulcam.errors import ModelError
from vulcam.models.formats import check_signature
from vulcam.models.formats.tflite.graph import parse_tflite
from vulcam.models.limits import check_limit
from vulcam.models.model import Model
from vulcam.models.zips import zipped_files

MAX_BUNDLE_BYTES = 250_000_000  # of the file, and of all that is unpacked; Google's largest is 31 MB
MAX_BUNDLE_FILES = 100  # at all levels together
_DIRECTORY_ENTRY = b"PK\x01\x02"
_MAIN_NETWORK = "_landmarks_detector.tflite"


def read_task(path: Path) -> dict[str, bytes]:
    """The files of a bundle and of the bundles in it, by their names without folders.

    A TFLite file with metadata ends in an archive too. Its files get names like `model.tflite/labels.txt`.
    """
    check_limit("its size in bytes", path.stat().st_size, MAX_BUNDLE_BYTES)
    check_signature(path)
    files: dict[str, bytes] = {}
    try:
        _unpack(path.read_bytes(), "", files)
    except zipfile.BadZipFile:
        raise ModelError("it is not a whole MediaPipe bundle; download or export it again") from None
    return {name: content for name, content in files.items() if not name.endswith(".task")}


def bundled_model(name: str, files: Mapping[str, bytes]) -> Model:
    """A bundle's landmark network, with the other networks as its `companions`. None has a card yet."""
    networks = [file for file in files if file.endswith(".tflite")]
    main = [file for file in networks if file.endswith(_MAIN_NETWORK)]
    if len(main) != 1:
        raise ModelError(
            f"it has {len(main)} networks named *{_MAIN_NETWORK}, where one is needed. "
            "Use a bundle of MediaPipe's face, hand or pose landmarker, or of its gesture recogniser"
        )
    companions = {file: _network(name, file, files[file]) for file in networks}
    others = {file: content for file, content in files.items() if file not in companions}
    return Model(name, companions.pop(main[0]).proto, companions=companions, files=others)


def _network(bundle: str, file: str, content: bytes) -> Model:
    try:
        return Model(f"{bundle}/{file}", parse_tflite(content))
    except ModelError as error:
        raise ModelError(f"in its file {file!r}, {error}") from None


def _unpack(content: bytes, prefix: str, files: dict[str, bytes]) -> None:
    """Add an archive's files to `files`. Each limit is checked before the work that it bounds."""
    check_limit("its file count", len(files) + content.count(_DIRECTORY_ENTRY), MAX_BUNDLE_FILES)

    def check_size(size: int) -> None:
        check_limit("its unpacked size in bytes", size + sum(map(len, files.values())), MAX_BUNDLE_BYTES)

    for own_name, member in zipped_files(io.BytesIO(content), check_size):
        if (name := prefix + own_name) in files:
            raise ModelError(f"it has two files named {name!r}; export it again")
        files[name] = member
        if name.endswith(".task"):
            _unpack(member, prefix, files)
        elif name.endswith(".tflite") and zipfile.is_zipfile(io.BytesIO(member)):
            _unpack(member, f"{name}/", files)
