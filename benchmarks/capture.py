"""Capture from several cameras: its accuracy, Pose2Sim's beside it, and a long scene with many people.

python -m benchmarks.capture accuracy DATA
python -m benchmarks.capture peer DATA [OTHER_VENV/bin/python]
python -m benchmarks.capture scale
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, groupby, islice, permutations
from math import ceil
from pathlib import Path

import cv2
import numpy as np
import psutil
from scipy.spatial.transform import Rotation

from benchmarks.footage import shortened
from benchmarks.options import parser_for
from tests.support.clips import write_clip
from tests.support.stages import Stage, crowd, errors
from tests.support.walks import ring
from vulcam import Pipeline, Result
from vulcam.models.coco import COCO
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.files import read_cameras, write_cameras
from vulcam.pipeline.capture.capturer import Capturer
from vulcam.pipeline.capture.layout import RIGID_BONES
from vulcam.pipeline.capture.take import Take
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources import open_source

LIMBS = np.array([COCO.pair(bone) for bone in RIGID_BONES[:8]])  # upper arms, forearms, thighs and shins
_LEAST_WALK = 3  # seconds of the rendered scene: calibration refuses less


def files_in(scene: Path) -> list[Path]:
    return sorted(scene.glob("cam*.mp4"))


def results_in(scene: Path, options: Namespace, **settings: object) -> list[list[Result]]:
    with Pipeline(outputs=["poses"], all_keypoints=True, backend=options.backend, **settings) as pipeline:
        streams = (pipeline.stream(path, end=options.end) for path in files_in(scene))
        return [[replace(each, preview=None) for each in stream] for stream in streams]


def takes_of(
    views: Sequence[Sequence[Result]], cameras: Sequence[CameraModel], smooth: bool = True
) -> list[Take]:
    """From results that are in step."""
    names = [camera.name for camera in cameras]
    capturer = Capturer(names, cameras, Settings(smooth=smooth), offsets=[0.0] * len(views))
    moments = zip(*views, strict=True)
    takes = [take for results in moments for each in enumerate(results) for take in capturer.add(*each)]
    return [*takes, *capturer.finish()]


def paths_of(takes: Sequence[Take]) -> list[np.ndarray]:
    """For each id: takes x 17 x 3, with NaN for what is unknown."""
    paths: dict[int, np.ndarray] = {}
    for row, take in enumerate(takes):
        for pose in take.poses:
            own = paths.setdefault(pose.id, np.full((len(takes), 17, 3), np.nan))
            own[row] = np.where(pose.room[:17, 3:] > 0, pose.room[:17, :3], np.nan)
    return list(paths.values())


def true_joints(scene: Path) -> np.ndarray:
    """People x frames x 12 x 3."""
    return np.array([each["joints"] for each in json.loads((scene / "truth.json").read_text())["people"]])


def against_truth(paths: Sequence[np.ndarray], scene: Path, first: int = 0) -> str:
    """Each true person is compared with the one id that is nearest to them over the whole clip."""
    misses = []
    for truth in true_joints(scene)[:, first : first + len(paths[0])]:
        misses.append(
            min(
                (np.linalg.norm(path[:, 5:] - truth, axis=2) for path in paths),
                key=lambda each: np.nan_to_num(each, nan=1).mean(),
            )
        )
    return f"{np.nanmean(misses) * 1000:.1f} mm, {np.isfinite(misses).mean():.1%} known, {len(paths)} ids"


def after_rigid_fit(paths: Sequence[np.ndarray], scene: Path) -> float:
    """Metres from the truth, after the turn and the shift that fit best. Each person must have one path."""
    truth, misses = true_joints(scene)[:, : len(paths[0])], []
    for order in permutations(paths):
        joints = np.array(order)[:, :, 5:]
        ours, theirs = (each[np.isfinite(joints[..., 0])] for each in (joints, truth))
        ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
        misses.append(np.linalg.norm(Rotation.align_vectors(theirs, ours)[0].apply(ours) - theirs, axis=1))
    return float(np.mean(misses, axis=1).min())


def bone_spread(paths: Iterable[np.ndarray]) -> str:
    """The standard deviations of the limbs' lengths, for the person who moves most."""
    path = max(paths, key=lambda each: np.nansum(np.abs(np.diff(each[::10], axis=0))))
    spreads = np.nanstd(np.linalg.norm(path[:, LIMBS[:, 0]] - path[:, LIMBS[:, 1]], axis=2), axis=0) * 1000
    return f"bones vary by {spreads.mean():.1f} mm on average, and {spreads.max():.1f} at most"


def cut_copies(scene: Path, folder: Path, end: float | None) -> list[Path]:
    """They start 0.5, 0, 1.5 and 0.9 s in. The last is smaller, and has every other frame: 15 a second."""
    copies = []
    for path, first, every in zip(files_in(scene), (15, 0, 45, 27), (1, 1, 1, 2), strict=True):
        with open_source(path) as file:
            size = (960, 540) if every == 1 else (640, 360)
            frames = islice(file, first, end and round(30 * (1.5 + end)), every)
            pictures = [cv2.resize(each.to_bgr(), size, interpolation=cv2.INTER_AREA) for each in frames]
        copies.append(write_clip(folder / path.name, pictures=pictures, rate=30 // every))
    return copies


def accuracy(options: Namespace) -> None:
    """Errors of the twelve joints from shoulders to ankles, with the given cameras and with our own."""
    rendered = options.data / "mocap/rendered"
    solo, pair = rendered / "solo", rendered / "pair"
    with Pipeline(backend=options.backend) as pipeline, tempfile.TemporaryDirectory() as folder:
        files = {scene: shortened(scene, Path(folder), options.end) for scene in (solo, pair)}

        def paths(files: list[Path], place: Path) -> list[np.ndarray]:
            return paths_of(list(pipeline.capture(files, place / "cameras.toml")))

        for scene in files:
            print(f"rendered/{scene.name}: {against_truth(paths(files[scene], rendered), scene)}")
        cut = cut_copies(solo, Path(folder), options.end)
        print(f"rendered/solo, cut: {against_truth(paths(cut, rendered), solo, first=15)}")
        words = ["calibrate", *files_in(solo), "-o", Path(folder, "cameras.toml"), "--height=1.8"]
        words += ["--backend", options.backend]
        if options.end:
            words.append(f"--seconds={max(ceil(options.end), _LEAST_WALK)}")
        subprocess.run([sys.executable, "-m", "vulcam.app", *words], check=True)
        metres = after_rigid_fit(paths(files[pair], Path(folder)), pair)
        print(f"rendered/pair, calibrated from solo: {metres * 1000:.1f} mm")
    views, cameras = results_in(solo, options), read_cameras(rendered / "cameras.toml")
    for two in combinations(range(len(views)), 2):
        takes = takes_of([views[each] for each in two], [cameras[each] for each in two])
        print(f"rendered/solo, {' and '.join(takes[0].names)}: {against_truth(paths_of(takes), solo)}")


def peer(options: Namespace) -> None:
    """Both get the same unsmoothed keypoints. Times are the processor's, for matching and triangulating."""
    for name in ("lab/solo", "lab/pair", "rendered/solo", "rendered/pair"):
        scene = options.data / "mocap" / name
        views, cameras = results_in(scene, options, smooth=False), read_cameras(scene.parent / "cameras.toml")
        start = time.process_time()
        rows = {"Vulcam, smooth=False": paths_of(takes_of(views, cameras, smooth=False))}
        ours, each = time.process_time() - start, 1000 / len(views[0])
        rows["Vulcam"] = paths_of(takes_of(views, cameras))
        print(f"{name}: {ours * each:.2f} ms a frame")
        if options.python:
            with tempfile.TemporaryDirectory() as folder:
                report = run_pose2sim(options.python, Path(folder), views, cameras)
                for path in sorted(Path(folder).glob("pose-3d/*.trc")):
                    title = "Pose2Sim, filtered" if "_filt" in path.name else "Pose2Sim"
                    rows.setdefault(title, []).append(read_trc(path, len(views[0])))
            theirs = report["seconds"]
            print(f"  Pose2Sim {report['version']}: {theirs * each:.1f} ms, {theirs / ours:.0f}x")
        for title, paths in rows.items():
            truth = f"; {against_truth(paths, scene)}" if (scene / "truth.json").exists() else ""
            print(f"  {title}: {bone_spread(paths)}{truth}")


def run_pose2sim(python: str, folder: Path, views: list[list[Result]], cameras: list[CameraModel]) -> dict:
    write_cameras(folder / "calibration/cameras.toml", cameras)
    for camera, view in zip(cameras, views, strict=True):
        (own := folder / f"pose/{camera.name}_json").mkdir(parents=True)
        for result in view:
            people = [
                {"person_id": [-1], "pose_keypoints_2d": each.keypoints.ravel().tolist()}
                for each in result.poses
            ]
            (own / f"{camera.name}_{result.index:06}.json").write_text(
                json.dumps({"version": 1.3, "people": people})
            )
    command = [
        Path(python).absolute(),
        Path(__file__).with_name("pose2sim_script.py").resolve(),
        str(round(1 / views[0][1].timestamp)),
    ]
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONPATH": "", "PYTHONSAFEPATH": "1"}
    output = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if output.returncode:
        sys.exit(output.stderr[-2000:])
    return json.loads(output.stdout.splitlines()[-1])


def read_trc(path: Path, frames: int) -> np.ndarray:
    """As `paths_of` gives a person, with Z up. The face stays unknown."""
    markers = path.read_text().splitlines()[3].split()[2:]
    table = np.genfromtxt(path, delimiter="\t", skip_header=5, ndmin=2)
    places, joints = table[:, 2:].reshape(len(table), -1, 3)[..., [2, 0, 1]], np.full((frames, 17, 3), np.nan)
    for column, name in enumerate(COCO.names[5:], 5):
        side, joint = name.split("_")
        joints[table[:, 0].astype(int), column] = places[:, markers.index(side[0].upper() + joint.title())]
    return joints


def scale(options: Namespace) -> None:
    """Six generated people in eight cameras, through a whole pipeline whose model is a look-up."""
    stage, seconds = Stage(ring(*np.arange(8) * 45), crowd(6)), options.end or 600
    sources = [stage.frames(view, seconds) for view in range(len(stage.cameras))]
    with stage.pipeline() as pipeline:
        takes, ids = pipeline.capture(sources, cameras=stage.cameras), Counter[int]()
        for minute, group in groupby(takes, lambda take: 1 + int(take.timestamp // 60)):
            misses = []
            for take in group:
                ids.update(pose.id for pose in take.poses)
                misses += [errors([take], stage.people)[0]] if take.index % 10 == 0 else []
            resident = psutil.Process().memory_info().rss / 2**20
            print(f"minute {minute}: {np.mean(misses) * 1000:.1f} mm, {len(ids)} ids, {resident:.0f} MB")
    print(f"Takes by id: {dict(ids.most_common(3 * len(stage.people)))}")


MODES = {"accuracy": accuracy, "peer": peer, "scale": scale}


def main() -> None:
    parser = parser_for(__doc__, end=None)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("python", nargs="?", help="one that has Pose2Sim")
    options = parser.parse_args()
    if options.mode != "scale" and not options.data:
        parser.error(f"{options.mode} needs DATA.")
    MODES[options.mode](options)


if __name__ == "__main__":
    main()
