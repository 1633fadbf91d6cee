"""File formats of networks. Each reader turns a file into one checked, self-contained ONNX message."""

import os
import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

from onnx import ModelProto

from vulcam.errors import ModelError

# A reader is imported when its first file is read. Any other suffix is taken for ONNX.
READERS = {
    ".json": "vulcam.models.formats.tfjs.graph:read_tfjs",
    ".onnx": "vulcam.models.formats.onnx:read_onnx",
    ".param": "vulcam.models.formats.ncnn.graph:read_ncnn",
    ".tflite": "vulcam.models.formats.tflite.graph:read_tflite",
}
# How files begin: a pattern, the one suffix that such a file may have, and what to say otherwise.
_SIGNATURES = (
    (rb"\Z", None, "it is empty; download or export it again"),
    (rb"version https://git-lfs", None, "it is a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)", None, "it is a web page; download the raw file"),
    (rb"(?s).{4}TFL3", ".tflite", "it is a TFLite file; rename it to end in .tflite"),
    (rb"(\xef\xbb\xbf)?7767517\s", ".param", "it is an ncnn graph; rename it to end in .param"),
    (rb"\0{1,3}PK\x03\x04", ".task", "it is a MediaPipe bundle; rename it to end in .task"),
    (rb"PK\x03\x04", ".task", "it is a zip archive or a PyTorch checkpoint; unpack it, or export it to ONNX"),
)


def read_network(path: Path) -> ModelProto:
    """Read a model file of any format, chosen by its suffix.

    The message of a `ModelError` calls the file "it", so that the caller can put its name in front.
    """
    suffix = path.suffix.lower()
    if suffix in (".pt", ".pth"):
        raise ModelError(
            "it is a PyTorch checkpoint, which can run code when it is opened; if it is from Ultralytics, "
            f"export it with: yolo export model={_quoted(path)} format=onnx"
        )
    check_signature(path)
    if suffix == ".bin":
        graph = path.with_suffix(".param")
        advice = graph.name if graph.is_file() else "the .param or model.json file that goes with it"
        raise ModelError(f"it holds only weights; name {advice} instead")
    proto: ModelProto = resolve_name(READERS.get(suffix, READERS[".onnx"]))(path)
    return proto


def check_signature(path: Path) -> None:
    """Refuse a file whose first bytes show that it is not what its name says."""
    with path.open("rb") as file:
        head = file.read(256)
    for pattern, suffix, problem in _SIGNATURES:
        if re.match(pattern, head) and suffix != path.suffix.lower():
            raise ModelError(problem)


def _quoted(path: Path) -> str:
    """cmd.exe knows only double quotes, which no Windows path can hold."""
    return f'"{path}"' if os.name == "nt" else shlex.quote(str(path))
