"""How well people hold together over time, in every clip of VULCAM_TEST_DATA.

python -m benchmarks.steadiness [PART_OF_A_NAME]... [--way file|live] [--sheets FOLDER]

    new ids      an id begins where another ended within the last 1.5 s
    duplicates   frames in which two poses lie on one another
    swaps        arms or legs that are wide apart trade sides from one frame to the next
    jumps        a joint goes a quarter of the body's height in one frame, from near rest
    lost         frames that an id lacks between its first and its last

The rendered clips have true joints. For them it also gives the most ids that one person has, and the share
of poses whose arms or legs lie nearer to the true ones with left and right exchanged.
"""

import json
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from pathlib import Path

import cv2
import numpy as np

import vulcam
from benchmarks.options import data_folder, parser_for
from vulcam.models.coco import COCO
from vulcam.models.detections import overlaps, points_of, spreads
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.sources.video import VideoSource
from vulcam.pipeline.tracking.id_tracker import MEMORY_SECONDS

_JOINTS = slice(COCO.index("left_shoulder"), len(COCO))  # left and right by turns, as in the truth
_LIMBS = (slice(0, 6), slice(6, 12))  # among those: the arms, and the legs
_SHEET_FRAMES, _SHEET_COLUMNS, _SHEET_SIDE = 24, 6, 320
_FASTEST_INTERVAL = 1 / 20  # seconds: between frames that are further apart, anything may happen

Track = dict[int, vulcam.Pose]  # by frame


def tracks_in(results: Sequence[vulcam.Result]) -> dict[int, Track]:
    tracks: dict[int, Track] = defaultdict(dict)
    for frame, result in enumerate(results):
        for pose in result.poses:
            tracks[pose.id][frame] = pose
    return tracks


def faults(results: Sequence[vulcam.Result]) -> dict[str, int]:
    tracks = [*tracks_in(results).values()]
    counts = Counter(dict.fromkeys(("ids", "new ids", "duplicates", "swaps", "jumps", "lost"), 0))
    interval = (results[-1].timestamp - results[0].timestamp) / max(len(results) - 1, 1)
    for track in tracks:
        first, last = min(track), max(track)
        ended = [
            each[max(each)].box for each in tracks if 0 < (first - max(each)) * interval < MEMORY_SECONDS
        ]
        is_new = bool(ended) and overlaps(track[first].box[None], np.array(ended)).max() > 0.3
        counts.update({"ids": 1, "new ids": int(is_new), "lost": last - first + 1 - len(track)})
        if interval < _FASTEST_INTERVAL:
            counts.update(_motion_faults(track))
    for result in results:
        pairs = combinations(result.poses, 2)
        counts["duplicates"] += any(_distance(_joints(a), _joints(b)) < 0.05 * _height(a) for a, b in pairs)
    return dict(counts)


def _motion_faults(track: Track) -> Iterator[str]:
    for frame, pose in track.items():
        if frame - 1 not in track:
            continue
        now, before, height = _joints(pose), _joints(track[frame - 1]), _height(pose)
        if any(_is_swapped(now[limb], before[limb], 0.1 * height) for limb in _LIMBS):
            yield "swaps"
        elif frame - 2 in track:
            is_resting = np.abs(before - _joints(track[frame - 2])) < 0.05 * height
            if (is_resting & (np.abs(now - before) > 0.25 * height)).any():
                yield "jumps"


def against_truth(results: Sequence[vulcam.Result], clip: Path) -> tuple[int, float]:
    """For a rendered clip: the most ids of one person, and the share of poses with a side wrong."""
    truth, ids, wrong = true_joints(clip), defaultdict(set), []
    for frame, result in enumerate(results):
        for pose in result.poses:
            joints, people = _joints(pose), truth[:, frame]
            misses = [min(_distance(joints, each), _distance(joints, _exchanged(each))) for each in people]
            if min(misses) < 0.15 * _height(pose):
                ids[person := int(np.argmin(misses))].add(pose.id)
                margin = 0.03 * _height(pose)  # Where both limbs are in one place, a side means nothing.
                wrong.append(any(_is_swapped(joints[limb], people[person, limb], margin) for limb in _LIMBS))
    return max(map(len, ids.values())), float(np.mean(wrong))


def true_joints(clip: Path) -> np.ndarray:
    """People x frames x twelve joints, as x + iy in this view."""
    cameras = tomllib.loads((clip.parent.parent / "cameras.toml").read_text()).values()
    camera = next(each for each in cameras if each.get("name") == clip.stem)
    people = np.array(
        [each["joints"] for each in json.loads(clip.with_name("truth.json").read_text())["people"]]
    )
    view = [np.array(camera[name]) for name in ("rotation", "translation", "matrix", "distortions")]
    return cv2.projectPoints(people.reshape(-1, 3), *view)[0].view(complex).reshape(people.shape[:3])


def _joints(pose: vulcam.Pose) -> np.ndarray:
    """As x + iy, and NaN where unsure."""
    return np.where(pose.keypoints[:, 2] >= SURE_SCORE, points_of(pose.keypoints), np.nan)[_JOINTS]


def _height(pose: vulcam.Pose) -> float:
    return float(spreads(pose.keypoints[None])[0])


def _exchanged(joints: np.ndarray) -> np.ndarray:
    return joints.reshape(-1, 2)[:, ::-1].ravel()


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    gaps = np.abs(first - second)
    return float(np.nanmean(gaps)) if np.isfinite(gaps).any() else np.inf


def _is_swapped(joints: np.ndarray, others: np.ndarray, margin: float) -> bool:
    return _distance(_exchanged(joints), others) + margin < _distance(joints, others) < np.inf


def contact_sheet(clip: Path, results: Sequence[vulcam.Result], frames: Sequence[int]) -> np.ndarray:
    """Left limbs are green, and right ones red."""
    cells = []
    with VideoSource(clip) as video:
        for frame in (each for each in video if each.index in frames):
            scale = _SHEET_SIDE / max(frame.width, frame.height)
            cell = cv2.resize(frame.to_bgr(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for pose in results[frame.index].poses:
                for side, colour in enumerate([(0, 255, 0), (0, 0, 255)]):
                    for limb in _LIMBS:
                        for ends in pairwise(_joints(pose)[limb][side::2] * scale):
                            if np.isfinite(ends).all():
                                cv2.line(
                                    cell, *[(int(z.real), int(z.imag)) for z in ends], colour, 1, cv2.LINE_AA
                                )
                cv2.putText(
                    cell, str(pose.id), (pose.box[:2] * scale + (0, 10)).astype(int), 0, 0.4, (0, 255, 255)
                )
            cells.append(cv2.putText(cell, str(frame.index), (2, len(cell) - 4), 0, 0.4, (255, 255, 255)))
    cells += [np.zeros_like(cells[0])] * (-len(cells) % _SHEET_COLUMNS)
    return np.vstack(
        [np.hstack(cells[at : at + _SHEET_COLUMNS]) for at in range(0, len(cells), _SHEET_COLUMNS)]
    )


def results_for(
    pipeline: vulcam.Pipeline, clip: Path, way: str, end: float | None = None
) -> list[vulcam.Result]:
    """Frames that come from an iterator are taken as a camera's are."""
    with VideoSource(clip) as video:
        return [*pipeline.stream(clip if way == "file" else (frame for frame in video), end=end)]


def main() -> None:
    parser = parser_for(__doc__, end=None)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--way", choices=["file", "live"])
    parser.add_argument("--sheets", type=Path)
    options, data = parser.parse_args(), data_folder()
    clips = sorted(path for path in data.rglob("*.m[pk][4v]") if path.parent.name != "awkward")
    with vulcam.Pipeline(outputs=["poses"], backend=options.backend) as pipeline:
        for way in [options.way] if options.way else ["file", "live"]:
            totals: Counter[str] = Counter()
            for clip in clips:
                if not any(part in (name := clip.relative_to(data).as_posix()) for part in options.names):
                    continue
                totals.update(counts := faults(results := results_for(pipeline, clip, way, options.end)))
                line = f"{way} {name:40} " + "  ".join(f"{key} {count:<3}" for key, count in counts.items())
                if clip.with_name("truth.json").exists():
                    line += "  ids of a person {}  sides wrong {:.1%}".format(*against_truth(results, clip))
                print(line, flush=True)
                if options.sheets:
                    options.sheets.mkdir(parents=True, exist_ok=True)
                    frames = np.linspace(0, len(results) - 1, _SHEET_FRAMES).astype(int).tolist()
                    path = options.sheets / f"{name.replace('/', '-')}-{way}.jpg"
                    cv2.imwrite(str(path), contact_sheet(clip, results, frames))
            print(f"{way} {'all':40}", "  ".join(f"{key} {count:<3}" for key, count in totals.items()))


if __name__ == "__main__":
    main()
