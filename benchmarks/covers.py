"""Whether `anonymise` covers every head in a video, and how much else it covers.

    python -m benchmarks.covers DATA [--clip tud] [--end 10] [--sheets FOLDER]

For each clip in DATA:

    faces   those of the poses and faces that `best` finds whose nose and eyes are all covered. A point
            outside the picture does not count, nor does one that scores under 0.3, which is a guess.
    truth   the true heads that are covered, in mocap/rendered: 0.2 m beyond the shoulders, along the trunk
    area    the mean share of the picture that is covered, and that as a multiple of the share when the same
            frames, `--stills` of them, are given as lone pictures

`--sheets` gets a contact sheet of each clip, with a red dot on each point that is bare.
"""

import json
import tomllib
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import vulcam
from benchmarks.options import parser_for
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.sources.video import VideoSource

GREY = 0x40
_FACE_ROWS = [1, 33, 263]  # of MediaPipe's mesh: the nose's tip, and the outer corner of each eye
_SHEET_FRAMES, _SHEET_WIDTH, _SHEET_PIXELS = 40, 1920, 70_000  # the last is of each frame


def best_faces(clip: Path, pipeline: vulcam.Pipeline, end: float | None) -> list[Any]:
    """For each frame, the x and y of each face's sure points."""
    frames = []
    for result in pipeline.stream(clip, end=end):
        faces = [pose.keypoints[:3] for pose in result.poses]
        faces += [face.keypoints[_FACE_ROWS] for face in result.faces]
        frames.append([face[face[:, 2] >= SURE_SCORE, :2].tolist() for face in faces])
    return frames


def true_heads(clip: Path) -> Any:
    """Frames x people x 1 x (x, y), for a clip that has its truth beside it."""
    truth = json.loads(clip.with_name("truth.json").read_text(encoding="utf-8"))
    cameras = tomllib.loads((clip.parent.parent / "cameras.toml").read_text(encoding="utf-8"))
    camera = next(each for each in cameras.values() if each.get("name") == clip.stem)
    joints = np.array([person["joints"] for person in truth["people"]]).swapaxes(0, 1)
    shoulders, hips = (
        joints[:, :, [name.endswith(part) for name in truth["names"]]].mean(axis=2)
        for part in ("shoulder", "hip")
    )
    heads = shoulders + 0.2 * (shoulders - hips) / np.linalg.norm(shoulders - hips, axis=2, keepdims=True)
    lens = [np.array(camera[key], float) for key in ("rotation", "translation", "matrix", "distortions")]
    return cv2.projectPoints(heads.reshape(-1, 3), *lens)[0].reshape(len(heads), -1, 1, 2)


def covered_in(picture: Any) -> Any:
    return cv2.inRange(picture, (GREY,) * 3, (GREY,) * 3) > 0


def bare_points(is_covered: Any, faces: Any) -> list[Any]:
    """For each face that is in the picture, its points that are not covered."""
    points = [np.reshape(face, (-1, 2)).round().astype(int) for face in faces]
    points = [each[((each >= 0) & (each < is_covered.shape[::-1])).all(axis=1)] for each in points]
    return [each[~is_covered[each[:, 1], each[:, 0]]] for each in points if len(each)]


def save_sheet(path: Path, pictures: list[Any]) -> None:
    across = _SHEET_WIDTH // pictures[0].shape[1]
    pictures = pictures + [pictures[0] * 0] * (-len(pictures) % across)
    rows = [np.hstack(pictures[first : first + across]) for first in range(0, len(pictures), across)]
    cv2.imwrite(str(path), np.vstack(rows))


def measure(
    clip: Path, pipeline: vulcam.Pipeline, wanted: dict[str, Any], options: Namespace, sheet: Path | None
) -> str:
    """`wanted` has the faces of each frame, by the name of their column."""
    count, pictures, shares, compared = len(wanted["faces"]), [], [], []
    bare: dict[str, list[tuple[int, bool]]] = {name: [] for name in wanted}
    as_stills, on_sheet = (
        {*np.linspace(0, count - 1, most).astype(int)} for most in (options.stills, _SHEET_FRAMES)
    )
    with closing(VideoSource(clip)) as source:
        for number, frame, result in zip(
            range(count), source, pipeline.stream(clip, end=options.end), strict=False
        ):
            picture, original = result.rendered, frame.to_bgr()
            is_covered, was_grey = covered_in(picture), covered_in(original)
            shares.append((is_covered & ~was_grey).mean())
            if number in as_stills:
                compared.append(
                    (shares[-1], (covered_in(pipeline.process(original).rendered) & ~was_grey).mean())
                )
            for name, frames in wanted.items():
                for points in bare_points(is_covered, frames[number]):
                    bare[name].append((number, bool(len(points))))
                    for point in points.tolist():
                        cv2.circle(picture, point, result.width // 150 + 1, (0, 0, 255), cv2.FILLED)
            if number in on_sheet:
                scale = (_SHEET_PIXELS / is_covered.size) ** 0.5
                pictures.append(cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA))
                cv2.putText(pictures[-1], str(number), (2, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 255, 255))
    if sheet:
        save_sheet(sheet, pictures)
    cells = [f"{sum(not is_bare for _, is_bare in rows)} of {len(rows)}" for rows in bare.values()]
    in_video, alone = np.sum(compared, axis=0)
    times = f"{in_video / alone:.2f}" if alone else "-" if not in_video else "inf"
    frames = sorted({number for rows in bare.values() for number, is_bare in rows if is_bare})
    return f"{count} | {' | '.join([*cells, ''][:2])} | {np.mean(shares):.1%} | {times} | {str(frames)[1:-1]}"


def main() -> None:
    parser = parser_for(__doc__, end=None)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clip", action="append", help="only those whose path holds this")
    parser.add_argument("--stills", type=int, default=40)
    parser.add_argument("--sheets", type=Path)
    options = parser.parse_args()
    if options.sheets:
        options.sheets.mkdir(parents=True, exist_ok=True)
    clips = [
        path for path in sorted(options.data.rglob("*")) if path.suffix in (".mp4", ".mkv", ".mov", ".webm")
    ]
    print("| clip | frames | faces | truth | area | times that of stills | frames with a bare point |")
    with vulcam.Pipeline(outputs=[], effect="anonymise", backend=options.backend) as pipeline:
        best = pipeline.variant(outputs=["poses", "faces"], effect=(), quality="best")
        for clip in clips:
            path = clip.relative_to(options.data).as_posix()
            if options.clip and not any(part in path for part in options.clip):
                continue
            name = path.replace("/", "-")
            try:
                wanted = {"faces": best_faces(clip, best, options.end)}
            except vulcam.SourceError:  # It has only sound.
                continue
            if clip.with_name("truth.json").exists():
                wanted["truth"] = true_heads(clip)
            sheet = options.sheets and options.sheets / f"{name}.jpg"
            print(f"| {path} | {measure(clip, pipeline, wanted, options, sheet)} |", flush=True)


if __name__ == "__main__":
    main()
