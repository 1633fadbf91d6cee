"""Every feature, at sizes and numbers of people that nothing was tuned to.

python -m benchmarks.features [ROW]... [--scene small] [--backend gpu]

A ROW is a name from the table, or its first word:

    stream    Pipeline.stream on frames that come one by one, as from a camera
    tracker   the same frames through tracker().process
    capture   Pipeline.capture, for a take of four rendered views, which have two people at most
    run       the work of `vulcam run` on a file once it has started, which is `Batch.run`
    pyav      that file with no Vulcam, for comparison
    command   a whole `vulcam run --json` process, in seconds. It starts from the cache as it is.

Figures are mean milliseconds for a frame, so they include those on which a detector runs. Brackets count what
the last frame had of the row's kind: with none, only a detector was timed. Frames are made from
photos/pose.jpg, portraits/ and mocap/rendered in VULCAM_TEST_DATA.
"""

import subprocess
import sys
import tempfile
import time
import traceback
from collections import deque
from contextlib import ExitStack, closing
from fractions import Fraction
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np

from benchmarks.clock import time_calls
from benchmarks.footage import close_up, crowd, views_of, whole_body, write_clip
from benchmarks.loopback import address_of, receivers
from benchmarks.options import data_folder, parser_for
from vulcam import Pipeline
from vulcam.pipeline.avatar.vmc import VmcSink
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.inference import batch_sizes
from vulcam.pipeline.sinks.osc import OscSink
from vulcam.pipeline.sinks.video import ENCODER_THREADS, H264

SCENES = {"small": ((426, 240), 1), "medium": ((1366, 768), 3), "large": ((3840, 2160), 12)}
_MAX_POSES = 30
_WARM_UP = 14  # frames, in which the detector runs three times
_MOST_COMPILING_SECONDS = 120


class Scene:
    """One column of the table. What it makes is kept for all rows."""

    def __init__(self, name, folder, options):
        self.size, self.people = SCENES[name]
        self.folder, self.options = folder / name, options
        self.folder.mkdir()
        self.frames = cache(lambda photo: crowd(self.size, self.people, photo()))
        self.clip = cache(self._clip)

    def _clip(self, photo):
        frames = islice(cycle(self.frames(photo)), self.options.frames)
        return write_clip(self.folder / f"{photo.__name__}.mp4", self.size, frames)

    def pipeline(self, models=None, **settings):
        return _pipeline(models, self.options.backend).variant(**settings)

    def time_frames(self, pipeline, step, kind):
        """`step` gives the next result."""

        def job():
            for _ in range(min(_WARM_UP, self.options.frames)):
                step()
            return pipeline

        _warm_up(job)
        last = deque(maxlen=1)
        mean = np.mean(time_calls(lambda: last.append(step()), self.options.seconds))
        return f"{mean:.1f}" + (f" ({len(getattr(last[0], kind))})" if kind else "")

    def time_clip(self, job):
        return f"{time_calls(job, 0)[0] / self.options.frames:.1f}"


@cache
def _pipeline(models, backend):
    return Pipeline(models, outputs=(), backend=backend, max_poses=_MAX_POSES)


def _warm_up(job):
    """Run the job until the pipeline that it returns compiles no further size of batch."""
    networks, end = job()._resolved.networks, time.perf_counter() + _MOST_COMPILING_SECONDS
    while any(network._coming for network in networks):
        while any(network._coming for network in networks):
            if time.perf_counter() > end:
                raise TimeoutError("A size of batch is still being compiled.")
            time.sleep(0.01)
        job()


def stream(scene, kind=None, photo=whole_body, **settings):
    pipeline = scene.pipeline(**settings)
    with closing(pipeline.stream(cycle(scene.frames(photo)))) as results:
        return scene.time_frames(pipeline, partial(next, results), kind)


def tracker(scene, kind, photo=whole_body, **settings):
    pipeline, frames = scene.pipeline(**settings), cycle(scene.frames(photo))
    with pipeline.tracker() as own:
        return scene.time_frames(pipeline, lambda: own.process(next(frames)), kind)


def capture(scene, **settings):
    folder, pipeline = data_folder() / "mocap/rendered", scene.pipeline(all_keypoints=True, **settings)
    views = views_of(folder / ("solo" if scene.people == 1 else "pair"), scene.size, 4)
    sources = {name: [*islice(cycle(frames), scene.options.frames)] for name, frames in views.items()}
    last = deque(maxlen=1)

    def job():
        last.extend(pipeline.capture(sources, folder / "cameras.toml"))
        return pipeline

    _warm_up(job)
    return f"{scene.time_clip(job)} ({len(last[0].poses)})"


def run(scene, paths=None, sender=None, photo=whole_body, **settings):
    clip, pipeline = scene.clip(photo), scene.pipeline(**settings)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        to = Destinations(**{kind: folder / path for kind, path in (paths or {}).items()})
        sinks = []
        if sender:
            port = address_of(receivers(stack, 2 * _MAX_POSES)[0])
            sinks.append(stack.enter_context(closing(sender(port))))

        def job():
            report = Batch([clip], to, overwrite=True).run(pipeline, sinks)
            if report.failures:
                raise report.failures[0]
            return report.pipeline

        _warm_up(job)
        return scene.time_clip(job)


def decode(scene):
    return scene.time_clip(partial(deque, _decoded(scene.clip(whole_body)), 0))


def transcode(scene):
    def job(clip):
        with av.open(scene.folder / "plain.mp4", "w") as container:
            video = container.add_stream(H264.name, 30, H264.options)
            codec = video.codec_context
            codec.width, codec.height = scene.size
            codec.thread_type, codec.thread_count = "AUTO", ENCODER_THREADS
            for index, frame in enumerate(_decoded(clip)):
                frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, 30), 0
                container.mux(video.encode(frame))
            container.mux(video.encode(None))

    return scene.time_clip(partial(job, scene.clip(whole_body)))


def _decoded(clip):
    with av.open(clip) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        yield from container.decode(video=0)


def command(scene):
    words = [sys.executable, "-P", "-m", "vulcam.app", "run", scene.clip(whole_body)]
    words += ["--json", scene.folder / "poses.jsonl", "--backend", scene.options.backend]
    began, done = time.perf_counter(), subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return f"{time.perf_counter() - began:.1f} s"


def _finding(kind, **settings):
    return partial(stream, kind=kind, outputs=kind, **settings)


def _close_up(kind, models=None):
    return partial(stream, kind=kind, photo=close_up, models=models, outputs=["poses", kind])


_VIDEO = {"output": "out.mp4"}
ROWS = {
    "stream poses": _finding("poses"),
    "stream best": _finding("poses", quality="best"),
    "stream objects": _finding("objects"),
    "stream blazepose": _finding("poses", models="blazepose"),
    "stream hands": _close_up("hands"),
    "stream gestures": _close_up("hands", ("rtmpose-s", "gestures")),
    "stream faces": _close_up("faces"),
    "stream expressions": _close_up("faces", ("rtmpose-s", "face-expressions")),
    "stream mask": partial(stream, outputs="mask"),
    "stream parts": partial(stream, outputs="parts"),
    "stream people": partial(stream, outputs="people"),
    "stream rvm": partial(stream, models="rvm", outputs="mask"),
    "stream drawing": partial(stream, effect=("skeleton", "angles", "boxes")),
    "stream blur": partial(stream, effect="blur"),
    "stream replace": partial(stream, background="green"),
    "stream transparent": partial(stream, effect="transparent"),
    "stream person": partial(stream, effect="blur", person=1),
    "stream anonymise": partial(stream, effect="anonymise"),
    "stream cover": partial(stream, effect="anonymise", cover="blur"),
    "stream count": _finding("poses", count="left_knee"),
    "tracker poses": partial(tracker, kind="poses", outputs="poses"),
    "tracker rig": partial(tracker, kind="bodies", photo=close_up, rig=True),
    "capture poses": partial(capture, outputs="poses"),
    "pyav decode": decode,
    "run json": partial(run, paths={"json": "poses.jsonl"}),
    "run csv": partial(run, paths={"csv": "poses.csv"}),
    "run osc": partial(run, sender=OscSink),
    "run masks": partial(run, paths={"masks": "masks"}),
    "run reps": partial(run, paths={"reps": "reps.csv"}, count="left_knee"),
    "run vmc": partial(run, sender=VmcSink, photo=close_up, rig=True),
    "run animation": partial(run, paths={"animation": "motion.glb"}, photo=close_up),
    "pyav transcode": transcode,
    "run skeleton": partial(run, paths=_VIDEO),
    "run blur": partial(run, paths=_VIDEO, effect="blur"),
    "run anonymise": partial(run, paths=_VIDEO, effect="anonymise", cover="pixelate"),
    "command json": command,
}


def main():
    parser = parser_for(__doc__, seconds=0.2, frames=48)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="such as run, blur or 'run blur'")
    parser.add_argument("--scene", action="append", choices=SCENES, help="repeatable")
    options = parser.parse_args()
    matches = {word: [name for name in ROWS if word in (name, *name.split())] for word in options.rows}
    if unknown := [word for word, names in matches.items() if not names]:
        parser.error(f"There is no row {unknown[0]!r}. Choose from {', '.join(ROWS)}.")
    names = [name for name in ROWS if not matches or any(name in each for each in matches.values())]
    failures = 0
    # Each size of batch is compiled at once, as it would be at some time in a long run.
    with tempfile.TemporaryDirectory() as folder, patch.object(batch_sizes, "_COMPILING_COST", 1e-9):
        scenes = [Scene(name, Path(folder), options) for name in dict.fromkeys(options.scene or SCENES)]
        print(f"{scenes[0].pipeline().choice}\n")
        print("| size, people |", *("{}x{}, {} |".format(*each.size, each.people) for each in scenes))
        print("|---" * (1 + len(scenes)) + "|")
        for name in names:
            cells = []
            for scene in scenes:
                try:
                    cells.append(ROWS[name](scene))
                except Exception:
                    traceback.print_exc()
                    cells.append("failed")
            failures += cells.count("failed")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if failures:
        sys.exit(f"{failures} of the figures failed.")


if __name__ == "__main__":
    main()
