"""Results read back from the JSON Lines and mask files that `vulcam run` wrote."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vulcam.errors import SourceError
from vulcam.pipeline.batch.inputs import output_stems
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.result import Result
from vulcam.pipeline.saved.lines import read_lines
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
    Each result's `source` names its input.
    """
    results = everything = read_lines(Path(path))
    if source is not None:
        ending = Path(source).parts
        results = [result for result in results if Path(result.source).parts[-len(ending) :] == ending]
        if not results:
            raise SourceError(
                f"{path} has no results for {source}. Check the name against its `source` values."
            )
    if masks is not None:
        pictures = _pictures_among(everything)
        stems = _mask_stems(Path(masks), everything, pictures)
        layers: list[dict[str, Any]] = [
            {mask_kind: _read_mask(Path(masks), stems[result.source], result, pictures)} for result in results
        ]
        results = [replace(result, **layer) for result, layer in zip(results, layers, strict=True)]
    return results


def _pictures_among(results: list[Result]) -> set[str]:
    """The sources that are still pictures. An animated one that is no longer there is known by its frames."""
    frames = Counter(source for source, _ in {(result.source, result.index) for result in results})
    return {source for source, count in frames.items() if count == 1 and is_picture(source)}


def _mask_stems(folder: Path, results: list[Result], pictures: set[str]) -> dict[str, list[Path]]:
    """For each source, what its masks may be named after. Only a list of one settles it.

    A run names masks after its inputs' paths below one folder, but the lines do not say which folder.
    So each folder above all of the sources is tried, and the one that gives every source a mask is taken.
    """
    samples = {result.source: result for result in results}
    parts = [
        [part for part in Path(source).parts if part not in (Path(source).anchor, "..")] for source in samples
    ]

    def has_mask(source: str, stem: Path) -> bool:
        path = _mask_path(folder, stem, samples[source], pictures)
        return os.path.isfile(path)  # noqa: PTH113 (a name may be too long)

    layouts = []
    shared = os.path.commonprefix([each[:-1] for each in parts])  # noqa: RUF071 (of lists, not of strings)
    for depth in range(len(shared) + 1 if all(parts) else 0):
        stems = output_stems([Path(*each[depth:]) for each in parts], [each in pictures for each in samples])
        if all(map(has_mask, samples, stems)):
            layouts.append(stems)
    if layouts:
        return {source: [stems[place] for stems in layouts] for place, source in enumerate(samples)}
    # Several runs filled the table, or masks are missing. Then a mask counts only if it fits no other source.
    found = {}
    for source, each in zip(samples, parts, strict=True):
        endings = [Path(*each[depth:]) for depth in range(len(each))]
        stems = list(dict.fromkeys(stem for path in endings for stem in (path, path.with_suffix(""))))
        found[source] = [stem for stem in stems if has_mask(source, stem)]
    owners = Counter((stem, source in pictures) for source, stems in found.items() for stem in stems)
    return {
        source: [stem for stem in stems if owners[stem, source in pictures] == 1]
        for source, stems in found.items()
    }


def _mask_path(folder: Path, stem: Path, result: Result, pictures: set[str]) -> Path:
    name = f"{stem.name}.png" if result.source in pictures else numbered_name(stem.name, result.index)
    return folder / stem.parent / name


def _read_mask(folder: Path, stems: list[Path], result: Result, pictures: set[str]) -> Pixels:
    paths = [_mask_path(folder, stem, result, pictures) for stem in stems]
    frame = f"frame {result.index} of {result.source}"
    if len(paths) > 1:
        raise SourceError(
            f"Both {paths[0]} and {paths[1]} could be the mask for {frame}. "
            "Give each run its own folder of masks."
        )
    if not paths or not paths[0].is_file():
        raise SourceError(f"{folder} has no mask for {frame} that is surely its own. Check the folder.")
    content = np.fromfile(paths[0], np.uint8)
    mask = cv2.imdecode(content, cv2.IMREAD_GRAYSCALE) if content.size else None
    if mask is None:
        raise SourceError(f"{paths[0]} is damaged. Write the masks again.")
    if mask.shape != (result.height, result.width):
        raise SourceError(f"{paths[0]} does not have the size of {frame}. Write the masks again.")
    return np.asarray(mask, np.uint8)
