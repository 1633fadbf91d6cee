"""How near the rig comes to the truth, beside BlazePose's own points and Kalidokit, and how long it takes.

python -m benchmarks.rig DATA [--backend gpu] [--camera 1] [--kalidokit FOLDER]

DATA holds avatars/cmu_01_01.bvh, mocap/ and video/walk.mkv. FOLDER is one in which
`npm install kalidokit@1.1.5` was run.
"""

import argparse
import json
import math
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

import vulcam
from benchmarks.clock import time_calls
from benchmarks.footage import shortened
from benchmarks.options import parser_for
from vulcam.models.coco import SIDES
from vulcam.models.skeleton import Skeleton
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.cameras.files import read_cameras
from vulcam.pipeline.capture.take import FROM_Z_UP, RoomPose, Take
from vulcam.pipeline.result import Result
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.humanoid import OFFSETS, ROWS
from vulcam.pipeline.rig.rig import Rig

# Each joint as a keypoint, as the bone that starts there, and in CMU's files.
_JOINTS = {
    "shoulder": ("UpperArm", "Arm"),
    "elbow": ("LowerArm", "ForeArm"),
    "wrist": ("Hand", "Hand"),
    "hip": ("UpperLeg", "UpLeg"),
    "knee": ("LowerLeg", "Leg"),
    "ankle": ("Foot", "Foot"),
}
TWELVE = Skeleton(f"{side}_{joint}" for joint in _JOINTS for side in SIDES)
_BONES = [ROWS[side + bone] for bone, _ in _JOINTS.values() for side in SIDES]
_STARTS = np.array([0, 1, 2, 3, 6, 7, 8, 9])
_CMU_UNIT = 0.0254 / 0.45  # metres
_FROM_WORLD = np.array([1, -1, -1])
_KALIDOKIT = """
    import { Pose } from "./node_modules/kalidokit/dist/kalidokit.es.js";
    import { readFileSync } from "node:fs";
    const points = (rows) => rows.map(([x, y, z, visibility]) => ({ x, y, z, visibility }));
    const solve = ([world, picture]) => Pose.solve(points(world), points(picture), { runtime: "mediapipe" });
    console.log(JSON.stringify(JSON.parse(readFileSync(0)).map(solve)));
"""


def limbs_of(joints: Array) -> Array:
    """... x 8 x 3 unit vectors, from the joints of `TWELVE`."""
    return unit(joints[..., _STARTS + 2, :] - joints[..., _STARTS, :])


def degrees_between(first: Array, second: Array) -> Array:
    return np.asarray(np.degrees(np.arccos(np.clip(np.vecdot(first, second), -1, 1))))


def joints_of(bodies: Sequence[Body]) -> Array:
    return np.array([body.joints()[_BONES] for body in bodies])


def greatest_turn(bodies: Sequence[Body]) -> float:
    """Degrees by which any bone turns from one frame to the next."""
    quaternions = np.array([body.quaternions for body in bodies])
    return 2 * math.degrees(math.acos(min(np.abs(np.vecdot(quaternions[1:], quaternions[:-1])).min(), 1)))


def aligned(joints: Array, truth: Array) -> Array:
    """Frames x 12 x 3 joints, turned and shifted along the floor to lie nearest to the truth."""
    own, wanted = (each[..., 0] + 1j * each[..., 2] for each in (joints, truth))
    own = own - own.mean()
    own = own * np.exp(1j * np.angle(np.vdot(own, wanted))) + wanted.mean()
    return np.stack([own.real, joints[..., 1], own.imag], axis=-1)


def path_errors(joints: Array, truth: Array) -> Array:
    """Metres between the hips and the true ones, in each frame."""
    return np.asarray(np.linalg.norm((aligned(joints, truth) - truth)[:, 6:8].mean(axis=1), axis=1))


def _turns(axis: str, radians: Array) -> Array:
    return np.array([cv2.Rodrigues(np.eye(3)["XYZ".index(axis)] * angle)[0] for angle in radians])


def read_cmu(path: Path) -> tuple[Array, float]:
    """Frames x 12 x 3 metres, and the seconds between frames. The T-pose that opens the file is left out."""
    hierarchy, _, motion = path.read_text().partition("Frame Time:")
    step, *rows = motion.strip().splitlines()
    columns, words = iter(np.loadtxt(rows[1:]).T), iter(hierarchy.split())
    stack, places, name = [(np.zeros((len(rows) - 1, 3)), np.eye(3))], {}, ""
    for word in words:
        if word in ("ROOT", "JOINT", "End"):
            name = next(words)
        elif word == "OFFSET":
            place, turn = stack[-1]
            places[name] = place + turn @ [float(next(words)) for _ in range(3)]
            stack.append((places[name], turn))
        elif word.endswith("position"):
            places[name][:, "XYZ".index(word[0])] += next(columns)
        elif word.endswith("rotation"):
            stack[-1] = places[name], stack[-1][1] @ _turns(word[0], np.radians(next(columns)))
        elif word == "}":
            stack.pop()
    joints = [places[side.title() + name] for _, name in _JOINTS.values() for side in SIDES]
    return np.stack(joints, axis=1) * _CMU_UNIT, float(step)


def takes_of(joints: Array, step: float) -> list[Take]:
    rooms = np.concatenate([joints, np.ones_like(joints[..., :1])], axis=2)
    poses = (RoomPose(1, 1.0, room, TWELVE, upright=np.eye(4)) for room in rooms)
    return [Take(index, index * step, poses=[pose]) for index, pose in enumerate(poses)]


def read_truth(folder: Path) -> tuple[Array, float]:
    """The joints of the one person, with Y up, and their height."""
    truth = json.loads((folder / "truth.json").read_text())
    (person,), rows = truth["people"], [*map(truth["names"].index, TWELVE.names)]
    return np.array(person["joints"])[:, rows] @ FROM_Z_UP[:3, :3].T, person["height"]


def solved(rig: Rig, results: Sequence[Result] | Sequence[Take]) -> list[Body]:
    """The first body of each frame. Every frame must have one."""
    return [rig.solve(result)[0] for result in results]


def _kalidokit(results: Sequence[Result], folder: Path) -> Array:
    """The limbs of an avatar that is posed as in Kalidokit's own example, in the axes of `world`."""
    frames = []
    for result in results:
        (pose, *_), size = result.poses, (result.width, result.height)
        assert pose.world is not None
        picture = np.c_[pose.keypoints[:, :2] / size, pose.world[:, 2], pose.keypoints[:, 2]]
        frames.append([np.c_[pose.world, pose.keypoints[:, 2]].tolist(), picture.tolist()])
    command = ["node", "--input-type=module", "-e", _KALIDOKIT]
    answers = json.loads(subprocess.check_output(command, input=json.dumps(frames), cwd=folder, text=True))

    def turns(bone: str, share: float = 1) -> Array:
        angles = [answer[bone].get("rotation", answer[bone]) for answer in answers]
        x, y, z = (_turns(axis, share * np.array([each[axis.lower()] for each in angles])) for axis in "XYZ")
        return np.asarray(x @ y @ z)

    hips, limbs = turns("Hips", 0.7), {}
    for part, root in (("Arm", hips @ turns("Spine", 0.45) @ turns("Spine", 0.25)), ("Leg", hips)):
        for side, other in zip(SIDES, ("Right", "Left"), strict=True):  # It makes a mirror image.
            upper, rest = root @ turns(f"{other}Upper{part}"), unit(OFFSETS[ROWS[f"{side}Lower{part}"]])
            limbs[part, 0, side], limbs[part, 1, side] = (
                upper @ rest,
                upper @ turns(f"{other}Lower{part}") @ rest,
            )
    # VRM 0 faces -Z. Turned about and mirrored, its x and z are those of `world`.
    return np.stack([limbs[key] for key in sorted(limbs)], axis=1) * (1, -1, 1)


def _triangulated(options: argparse.Namespace, folder: Path) -> Array:
    """The joints of the largest person from all four views, in place of a truth."""
    with (
        vulcam.Pipeline(backend=options.backend, single=True) as pipeline,
        tempfile.TemporaryDirectory() as cut,
    ):
        takes = pipeline.capture(shortened(folder / "solo", Path(cut), options.end), folder / "cameras.toml")
        return np.array([take.poses[0].y_up()[5:17, :3] for take in takes])


def _one_camera(options: argparse.Namespace, folder: Path, truth: Array, height: float, number: int) -> list:
    camera = read_cameras(folder / "cameras.toml")[number - 1]
    fov = math.degrees(2 * math.atan(max(camera.size) / 2 / camera.matrix[0, 0]))

    def results_of(model: str | None = None, **settings: object) -> list[Result]:
        settings |= {"backend": options.backend, "outputs": ["poses"], "single": True}
        with vulcam.Pipeline(model, **settings) as pipeline:
            return list(pipeline.stream(folder / f"solo/cam{number}.mp4", end=options.end))

    def world_error(results: list[Result]) -> float:
        poses = [result.poses[0] for result in results]
        worlds = np.array(
            [np.asarray(pose.world)[[*map(pose.skeleton.index, TWELVE.names)]] for pose in poses]
        )
        return float(degrees_between(limbs_of(worlds), in_camera).mean())

    def errors(results: list[Result], rig: Rig) -> tuple[float, float]:
        joints = joints_of(solved(rig, results))
        limbs = degrees_between(limbs_of(aligned(joints, truth)), limbs_of(truth))
        return limbs.mean(), 100 * path_errors(joints, truth).mean()

    plain, refined, default = (
        results_of("blazepose", quality="plain"),
        results_of("blazepose"),
        results_of(rig=True),
    )
    truth = truth[: len(plain)]
    in_camera = limbs_of(truth) @ FROM_Z_UP[:3, :3] @ camera.orientation.T
    peer = (
        degrees_between(_kalidokit(plain, options.kalidokit), in_camera).mean()
        if options.kalidokit
        else math.nan
    )
    return [
        world_error(plain),
        world_error(refined),
        peer,
        *errors(default, Rig(height, fov)),
        errors(default, Rig())[0],
        *errors(refined, Rig(height, fov)),
        *errors(results_of(), Rig(height, fov)),
    ]


_ROWS = (
    "`world` at `plain`: limbs, degrees",
    "`world` at `refined`: limbs",
    "Kalidokit: limbs",
    "rig: limbs",
    "rig: hips, cm",
    "rig without height and lens: limbs",
    "rig on `blazepose`: limbs",
    "rig on `blazepose`: hips, cm",
    "rig on 17 keypoints: limbs",
    "rig on 17 keypoints: hips, cm",
)


def _time(name: str, results: Sequence[Result] | Sequence[Take], seconds: float) -> None:
    milliseconds = np.median(time_calls(lambda: solved(Rig(), results), seconds)) / len(results)
    print(f"{name}: {milliseconds:.2f} ms a person, over {len(results)} frames")


def main() -> None:
    parser = parser_for(__doc__, "gpu", seconds=1, end=None)
    parser.add_argument("data", type=Path)
    parser.add_argument("--camera", type=int, action="append", help="from 1 to 4; repeatable")
    parser.add_argument("--kalidokit", type=Path, metavar="FOLDER")
    options = parser.parse_args()

    truth, step = read_cmu(options.data / "avatars/cmu_01_01.bvh")
    truth = truth[: options.end and round(options.end / step)]
    bodies = solved(Rig(), takes := takes_of(truth, step))
    errors = degrees_between(limbs_of(joints_of(bodies)), limbs_of(truth))
    print(
        f"True joints: limbs within {errors.mean():.2f} degrees on average, and {errors.max():.2f} at worst."
    )
    print(f"No bone turns by more than {greatest_turn(bodies):.1f} degrees between frames.")
    _time("Several cameras", takes[:300], options.seconds)
    with vulcam.Pipeline(rig=True, backend=options.backend) as pipeline:
        results = list(pipeline.stream(options.data / "video/walk.mkv", end=options.end))
    whole = [each for each in results if len(each.with_private().hands) == 2 and each.with_private().faces]
    _time("One camera, with both hands and a face", whole, options.seconds)

    numbers = options.camera or range(1, 5)
    rendered, lab = options.data / "mocap/rendered", options.data / "mocap/lab"
    for scene in ((rendered, *read_truth(rendered / "solo")), (lab, _triangulated(options, lab), 1.72)):
        print(f"\n| {scene[0].name} |", *(f"cam{number} |" for number in numbers))
        columns = (_one_camera(options, *scene, number) for number in numbers)
        for name, *figures in zip(_ROWS, *columns, strict=True):
            if options.kalidokit or not name.startswith("Kalidokit"):
                print(f"| {name} |", *(f"{figure:.1f} |" for figure in figures))


if __name__ == "__main__":
    main()
