import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks.tools.jobs import JOBS


@click.command(context_settings={"show_default": True})
@click.argument("jobs", nargs=-1, type=click.Choice(list(JOBS)), metavar="[JOB]...")
@click.option("-t", "--tool", "chosen", multiple=True, help="Only these tools. Repeatable.")
@click.option("--seconds", default=1.0, help="Of timed calls for each tool, back to back and again paced.")
@click.option("--settling", default=2.0, help="Seconds of paced calls before those that are timed.")
@click.option(
    "--packages",
    type=(str, click.Path(exists=True)),
    multiple=True,
    metavar="TOOL FOLDER",
    help="Packages that only this tool may see: MediaPipe needs a protobuf that onnx refuses.",
)
def main(
    jobs: tuple[str, ...],
    chosen: tuple[str, ...],
    seconds: float,
    settling: float,
    packages: list[tuple[str, str]],
) -> None:
    """Time Vulcam and its peers on the same frames and weights, each in a process of its own.

    The jobs are yolo, six-people, one-body and two-cores. They need VULCAM_TEST_DATA and VULCAM_MODELS.
    """
    for name in jobs or JOBS:
        job, means = JOBS[name], {}  # A median would leave out the frames on which a detector runs.
        click.echo(f"\n{name}: {job.description}. Mean (99th percentile) ms, back to back / paced.")
        with tempfile.TemporaryDirectory() as folder:
            np.save(frames := Path(folder, "frames.npy"), job.frames())
            for tool in (tool for tool in job.tools if tool in chosen or not chosen):
                record = _trial([name, tool, frames, seconds, settling], dict(packages).get(tool))
                if "times" not in record:
                    click.echo(f"  {tool}: {record['problem']}")
                    continue
                means[tool] = np.array([np.mean(times) for times in record["times"]])
                times = " / ".join(f"{np.mean(t):.2f} ({np.percentile(t, 99):.2f})" for t in record["times"])
                click.echo(f"  {tool}: {times}; {record['people']:g} people; {record['setting']}")
        if (ours := means.pop("vulcam", None)) is not None:
            for tool, theirs in means.items():
                click.echo(f"  lead over {tool}: {' / '.join(f'{ratio:.1f}x' for ratio in theirs / ours)}")


def _trial(arguments: list[object], packages: str | None) -> dict:
    path = os.pathsep.join(filter(None, [packages, os.environ.get("PYTHONPATH")]))
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as settings:  # The user's own Ultralytics settings stay as they are.
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.tools.trial", *map(str, arguments)],
            env=os.environ | offline | {"PYTHONPATH": path, "YOLO_CONFIG_DIR": settings},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        return {"problem": f"failed: {' '.join(done.stderr.splitlines()[-1:]) or done.returncode}"}
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    main()
