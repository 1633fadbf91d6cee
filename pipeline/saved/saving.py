"""Writing results from Python into the files that `vulcam run` writes."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from vulcam.errors import UsageError
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import MAPS
from vulcam.pipeline.sinks.file import FileSink, writing
from vulcam.pipeline.sinks.locks import lock_outputs
from vulcam.pipeline.sinks.pictures import SeriesSink
from vulcam.pipeline.sinks.table_formats import CsvSink, JsonLinesSink


def save_results(
    results: Result | Iterable[Result],
    path: str | os.PathLike[str],
    *,
    masks: str | os.PathLike[str] | None = None,
    mask_kind: str = "mask",
    source: str = "frames",
    overwrite: bool = False,
) -> None:
    """Write results as `--json` does, or as `--csv` if `path` ends so. `load_results` reads the JSON back.

    `masks` is a folder for a PNG of each result's `mask_kind`. `source` is the name that the lines give
    their input, and that the masks are named after. Results are written as they come, so a stream of any
    length may be given. If it fails, what was written stays under names that end in .partial.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError("save_results takes the results first, and then the path.")
    if mask_kind not in MAPS:
        raise UsageError(f"There is no mask_kind {mask_kind!r}. Choose from {', '.join(MAPS)}.")
    series = None if masks is None else Path(masks, Path(source).stem)
    with ExitStack() as cleanup:
        with writing(path):
            cleanup.enter_context(lock_outputs([Path(path), *filter(None, [series])]))
        table = CsvSink if Path(path).suffix.lower() == ".csv" else JsonLinesSink
        sinks: list[FileSink] = [cleanup.enter_context(table(path, overwrite=overwrite))]
        if series:
            sinks.append(cleanup.enter_context(SeriesSink(series, mask_kind, overwrite=overwrite)))
        last = -1
        for result in [results] if isinstance(results, Result) else results:
            if series and getattr(result, mask_kind) is None:
                raise UsageError(f"Frame {result.index} has no {mask_kind} to save. Ask the pipeline for it.")
            if series and result.index <= last:
                raise UsageError(f"Masks are named by frame number, and {result.index} comes after {last}.")
            last = result.index
            for sink in sinks:
                sink.write(source, result)
