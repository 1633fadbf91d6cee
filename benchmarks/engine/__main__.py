import json
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import click

from benchmarks.engine import report
from benchmarks.engine.cases import prepare
from benchmarks.engine.contender import Contender
from benchmarks.engine.peers import ENGINES
from benchmarks.engine.timing import contest
from benchmarks.engine.workloads import EXPORTED, GENERATED, WORKLOADS, Size


@click.command(context_settings={"show_default": True})
@click.argument("workloads", nargs=-1, type=click.Choice([*WORKLOADS, *EXPORTED]), metavar="[WORKLOAD]...")
@click.option("-e", "--engine", "chosen", multiple=True, type=click.Choice(list(ENGINES)), help="Repeatable.")
@click.option(
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="A model that a pipeline recognises, such as a YOLO export with nms=True. Repeatable.",
)
@click.option("--precision", type=click.Choice(["f16", "f32"]), help="Hold every engine to this one.")
@click.option("--size", type=(int, int), metavar="W H", help="For the models whose size is not fixed.")
@click.option("--seconds", default=1.0, help="Of paced calls for each engine; a third as long back to back.")
@click.option("--timeout", default=60.0, help="Seconds after which an engine counts as hung.")
@click.option("--tflops", default=134.0, help="For the floor: f16 peak without tensor cores (an H100's).")
@click.option("--bandwidth", default=3000.0, help="For the floor: GB/s (an H100's).")
@click.option("--json", "json_path", type=click.Path(path_type=Path), help="Write every record here.")
def main(
    workloads: tuple[str, ...],
    chosen: tuple[str, ...],
    files: tuple[Path, ...],
    precision: str | None,
    size: Size | None,
    seconds: float,
    timeout: float,
    tflops: float,
    bandwidth: float,
    json_path: Path | None,
) -> None:
    """Time Worker.run beside every peer that is installed, array in to array out.

    The peers are the packages ncnn (with pnnx), onnxruntime-ep-webgpu and torch. Workloads beyond the five
    generated ones need VULCAM_TEST_DATA. Those exported from transformers need it and torch, and run only if
    they are named: vitpose-s, vitpose-b, depth-anything-s, rt-detr, d-fine, segformer-b0 and convnext-t.
    """
    names = [*workloads, *files] or list(WORKLOADS if "VULCAM_TEST_DATA" in os.environ else GENERATED)
    engines = list(chosen) or [name for name, engine in ENGINES.items() if find_spec(engine.package)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        cases = list(pool.map(partial(prepare, size=size, for_ncnn="ncnn" in engines), names))
    rows = []
    for case in cases:
        floor = max(case.flop / (tflops * 1e9), case.least_bytes / (bandwidth * 1e6))
        rows.append(report.Row(case.name, next(iter(case.inputs.values())).shape, case.flop / 1e9, floor, []))

    # PyTorch goes last, alone: an open CUDA context can hold the clocks up, and flatter every paced figure.
    for heat in ([e for e in engines if e != "pytorch"], [e for e in engines if e == "pytorch"]):
        settings = [(e, s) for e in heat for s in ENGINES[e].settings if s.startswith(precision or "")]
        contenders = [Contender(e, setting, timeout) for e, setting in settings]
        for case, row in zip(cases, rows, strict=True) if contenders else ():
            entries = contest(case, contenders, seconds)
            row.entries += entries
            click.echo(report.progress(case.name, entries), err=True)
            if json_path:
                json_path.write_text(json.dumps([asdict(row) for row in rows], indent=1))
        for contender in contenders:
            contender.stop()
    click.echo(report.markdown(rows, engines))


if __name__ == "__main__":
    main()
