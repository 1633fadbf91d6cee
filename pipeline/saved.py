"""Results read back from the JSON Lines and mask files that `vulcam run` wrote."""

import json
import os
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from vulcam.errors import SourceError
from vulcam.pipeline.body import KEYPOINTS
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.sinks.pictures import numbered_name
from vulcam.pipeline.sources import is_picture


def load_results(
    path: str | os.PathLike[str],
    *,
    masks: str | os.PathLike[str] | None = None,
    mask_kind: str = "mask",
    source: str | os.PathLike[str] | None = None,
) -> list[Result]:
    """Load what `--json` wrote, and with `masks`, what `--masks` wrote.

    `source` keeps one input's results. It is that input's path, or the end of it, such as the file name.
    Each result's `origin` is the name of its source.
    """
    results = _read_lines(Path(path))
    if source is not None:
        ending = Path(source).parts
        results = [result for result in results if Path(str(result.origin)).parts[-len(ending) :] == ending]
        if not results:
            raise SourceError(
                f"{path} has no results for {source}. Check the name against its `source` values."
            )
    if masks is not None:
        layers: list[dict[str, Any]] = [{mask_kind: _read_mask(Path(masks), result)} for result in results]
        results = [replace(result, **layer) for result, layer in zip(results, layers, strict=True)]
    return results


def _read_lines(path: Path) -> list[Result]:
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise SourceError(f"{path} cannot be opened ({error.strerror}). Check the path.") from None
    results = []
    for number, line in enumerate(lines, 1):
        try:
            results += [_result(json.loads(line))] if line.strip() else []
        except (ValueError, KeyError, TypeError):
            raise SourceError(
                f"Line {number} of {path} is not a result. Write the file with --json."
            ) from None
    return results


def _result(record: dict[str, Any]) -> Result:
    poses = [
        Pose(pose["id"], pose["score"], np.array(pose["keypoints"], np.float32).reshape(len(KEYPOINTS), 3))
        for pose in record["poses"]
    ]
    return Result(
        record["frame"], record["time"], record["width"], record["height"], poses, origin=record["source"]
    )


def _read_mask(folder: Path, result: Result) -> Pixels:
    """A mask is named after the end of its source's path, perhaps with the extension. The fullest wins."""
    source = PurePosixPath(str(result.origin))
    parents = [
        part for part in source.parent.parts if part not in (source.anchor, "..") and ":" not in part[1:2]
    ]
    for depth in range(len(parents) + 1):
        for stem in (source.name, source.stem):
            name = f"{stem}.png" if is_picture(source) else numbered_name(stem, result.index)
            if (path := folder.joinpath(*parents[depth:], name)).is_file():
                mask = (
                    cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
                    if path.stat().st_size
                    else None
                )
                if mask is None:
                    raise SourceError(f"{path} is damaged. Write the masks again.")
                return np.asarray(mask, np.uint8)
    raise SourceError(f"{folder} has no mask for frame {result.index} of {source}. Check the folder.")
