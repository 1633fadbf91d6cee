"""Ultralytics' metadata for the formats that have no place for it, read into the form that ONNX files have.

A TFLite file has a zip appended to it, and an ncnn graph has `metadata.yaml` beside it.
"""

import ast
import json
import zipfile
import zlib
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

import onnx

_MOST_BYTES = 2_000_000
# The zip's one file: JSON, or a Python literal in old exports.
_APPENDED: dict[str, Callable[[str], Any]] = {"metadata.json": json.loads, "temp_meta.txt": ast.literal_eval}
_UNREADABLE = (OSError, EOFError, RuntimeError, SyntaxError, TypeError, ValueError, MemoryError)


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
    except (*_UNREADABLE, zipfile.BadZipFile, zlib.error):
        return


def _appended_to(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename in _APPENDED and member.file_size <= _MOST_BYTES:
                return _APPENDED[member.filename](archive.read(member).decode())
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
