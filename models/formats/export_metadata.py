"""Ultralytics' metadata for the formats that have no place for it, read into the form that ONNX files have.

A TFLite file has a zip appended to it, and an ncnn graph has `metadata.yaml` beside it.
"""

import ast
import json
import re
import zipfile
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import onnx

from vulcam.errors import ModelError
from vulcam.models.limits import LimitError, check_limit
from vulcam.models.zips import zipped_files

_MOST_BYTES = 2_000_000
# The zip's one file: JSON, or a Python literal in old exports.
_APPENDED: dict[str, Callable[[str], Any]] = {"metadata.json": json.loads, "temp_meta.txt": ast.literal_eval}
_APPENDED_HEADER = re.compile(rb"(?s)PK\x03\x04.{26}(%b)" % "|".join(_APPENDED).encode())
_UNREADABLE = (OSError, LimitError, RuntimeError, SyntaxError, TypeError, ValueError, MemoryError)


def add_export_metadata(proto: onnx.ModelProto, path: Path) -> None:
    """Add the metadata of the file at `path`, and its `format`. What cannot be read is taken for none."""
    readers = {".tflite": ("tflite", _appended_to), ".param": ("ncnn", _yaml_beside)}
    if path.suffix.lower() not in readers:
        return
    name, read = readers[path.suffix.lower()]
    try:
        metadata = read(path)
        if not isinstance(metadata, dict) or not _is_small(metadata):
            return
        texts = {str(key): str(value) for key, value in metadata.items()} | {"format": name}
        own = {entry.key: entry.value for entry in proto.metadata_props}
        onnx.helper.set_model_props(proto, texts | own)
    except _UNREADABLE:
        return


def _appended_to(path: Path) -> Any:
    try:
        for name, content in zipped_files(path, partial(check_limit, "size", limit=_MOST_BYTES), _APPENDED):
            return _APPENDED[name](content.decode())
    except zipfile.BadZipFile:
        if _APPENDED_HEADER.search(path.read_bytes()[-_MOST_BYTES:]):
            raise ModelError("the metadata at its end is cut off or damaged; copy it again") from None
    return None


def _yaml_beside(path: Path) -> Any:
    if (file := path.with_name("metadata.yaml")).stat().st_size > _MOST_BYTES:
        return None
    import yaml

    try:
        return yaml.safe_load(file.read_bytes())
    except yaml.YAMLError:
        return None


def _is_small(metadata: object) -> bool:
    """YAML's aliases let a short file stand for an endless text, so this measures it piece by piece."""
    lengths = accumulate(map(len, json.JSONEncoder(default=str).iterencode(metadata)))
    return all(length <= _MOST_BYTES for length in lengths)
