"""The time from a new process to a first result with the default models, and to `vulcam --help`.

python -m benchmarks.startup PHOTO [--release CHECKOUT]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import click

import vulcam
from benchmarks.release import importing_from
from vulcam.models.folders import model_folder

HELP = "from vulcam.app.__main__ import start; start()"
# Arguments: the backend and a photo.
FIRST_RESULT = """
import sys, cv2, vulcam
frame = cv2.resize(cv2.imread(sys.argv[2]), (1280, 720))
result = vulcam.Pipeline(backend=sys.argv[1]).process(frame)
print(flush=True)
assert len(result.poses), "Choose a photo of a person, or the networks that follow a detector never run."
"""
# Where compiled networks and shaders are kept: by Vulcam, by NVIDIA's driver, and by Mesa's.
CACHES = ("VULCAM_CACHE", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")


def seconds_to_first_line(code, arguments, environment):
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-P", "-c", code, *arguments], env=environment, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        seconds = time.perf_counter() - start
        child.stdout.read()
    assert child.returncode == 0
    return seconds


@click.command(help=__doc__)
@click.argument("photo", type=click.Path(exists=True))
@click.option("--backend", default="gpu")
@click.option("--release", type=click.Path(exists=True, path_type=Path), help="Another checkout to time.")
@click.option("--turns", default=5, help="How many warm starts to time.")
def main(photo, backend, release, turns):
    here = Path(vulcam.__file__).parents[1]
    times = {checkout: [] for checkout in (here, release) if checkout}
    common = os.environ | {"VULCAM_MODELS": str(model_folder())}
    with tempfile.TemporaryDirectory() as caches:
        for _ in range(1 + turns):  # They take turns, so that a busy spell slows them all.
            for number, checkout in enumerate(times):
                (cache := Path(caches, str(number))).mkdir(exist_ok=True)
                environment = common | dict.fromkeys(CACHES, str(cache)) | importing_from(checkout)
                times[checkout].append(seconds_to_first_line(FIRST_RESULT, [backend, photo], environment))
    for checkout, (cold, *warm) in times.items():
        print(f"first result, {checkout.name}: {cold:.2f} s with empty caches, then {median(warm):.2f} s")
    seconds = [seconds_to_first_line(HELP, ["--help"], common | importing_from(here)) for _ in range(turns)]
    print(f"--help: {median(seconds):.2f} s")


if __name__ == "__main__":
    main()
