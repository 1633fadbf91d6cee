"""How well the effects for calls hide the room and heads, and how long a blurred frame takes.

python -m benchmarks.calls DATA [--measure NAME]... [--model selfie] [--backend gpu]

Figures are given for all the pictures, and then for each half: constants were chosen on the first alone.
`speed` needs only DATA/photos/portrait.jpg. The others need rooms/, portraits/ and coco/, and `clips`
video/ and mocap/lab/ too. `--sheets FOLDER` saves a contact sheet of each clip.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import vulcam
from benchmarks import call_clips
from benchmarks import call_pictures as pictures
from vulcam.models.detections import greedy_pairs, overlaps

Opener = Callable[..., vulcam.Pipeline]
_WARM_UP_FRAMES = 15
_SMALLEST_PERSON = 1500  # pixels


def report(name: str, rows: Sequence[Any], figure: Callable[[Any], str], period: int = 2) -> None:
    """A row is in the first half if it is in the first half of its run of `period` rows."""
    table, is_first = np.array(rows, float), np.arange(len(rows)) % period < period // 2
    print(f"| {name} |", " | ".join(figure(each) for each in (table, table[is_first], table[~is_first])), "|")


def rooms(data: Path, open_pipeline: Opener) -> None:
    def figure(shares: Any) -> str:
        return f"{(shares > 0.001).sum()} of {len(shares)} show, at worst {shares.max():.2%}"

    empty, people = pictures.rooms(data), pictures.portraits(data)
    with open_pipeline(effect="replace", outputs="mask") as pipeline:
        report("empty rooms", [(pipeline.process(room).mask >= 128).mean() for room in empty], figure)
        for height in (1, 0.5):
            shares = []
            for room, person in zip(empty, cycle(people)):
                frames = [pictures.set_in(room, person, height)[0]] * 3 + [room] * 8
                shares.append(max((each.mask >= 128).mean() for each in list(pipeline.stream(frames))[3:]))
            report(f"each frame after a person, {height:.0%} as high as the room, has left", shares, figure)


def masks(data: Path, open_pipeline: Opener) -> None:
    def figure(counts: Any) -> str:
        return f"{(counts[:, 0] / counts[:, 1]).mean():.3f} ({counts[:, 0].sum() / counts[:, 1].sum():.3f})"

    sets = (
        ("portraits", pictures.portraits, 6),
        ("far portraits", pictures.far_portraits, 6),
        ("COCO", pictures.coco_masks, 2),
    )
    with open_pipeline(effect="replace", outputs="mask") as pipeline:
        for name, samples, period in sets:
            pairs = (
                (pipeline.process(picture).mask >= 128, matte >= 128) for picture, matte in samples(data)
            )
            counts = [((mask & truth).sum(), (mask | truth).sum()) for mask, truth in pairs]
            report(f"{name}: mean IoU (pooled)", counts, figure, period)


def furniture(data: Path, open_pipeline: Opener) -> None:
    """Room counts as shown from 15 pixels beyond anybody. Arms are the elbows and wrists that are in view."""

    def figure(rows: Any) -> str:
        shown, arms = rows[:, 1:].sum(axis=0)
        over = (rows[:, 0] > 0.01).sum()
        return f"{rows[:, 0].mean():.2%} is room, over 1% in {over}; {shown:.0f} of {arms:.0f} arms show"

    rows = []
    with open_pipeline(effect="replace", outputs="mask") as pipeline:
        for (picture, truth), (_, people) in zip(pictures.coco_masks(data), pictures.coco(data), strict=True):
            mask = pipeline.process(picture).mask >= 128
            joints = np.vstack([np.reshape(each["keypoints"], (-1, 3))[7:11] for each in people]).astype(int)
            x, y, _ = joints[joints[:, 2] == 2].T
            rows.append(
                ((mask > (cv2.dilate(truth, np.ones((31, 31))) > 0)).mean(), mask[y, x].sum(), len(x))
            )
    report("furniture and arms on COCO", rows, figure)


def clips(data: Path, open_pipeline: Opener, backend: str, sheets: Path | None) -> None:
    print("| clip | flicker | people hidden | room shown |")
    rows = []
    with open_pipeline(effect="replace", outputs="mask") as pipeline:
        for clip in call_clips.clips(data):
            results = list(pipeline.stream(clip.frames))
            masks = [each.mask for each in results]
            rows.append(call_clips.errors(clip.frames, masks, call_clips.reference(clip, backend)))
            print(f"| {clip.name} |", *(f"{each:.3%} |" for each in rows[-1]))
            if sheets:
                call_clips.save_sheet(sheets / f"{clip.name}.jpg", [each.rendered for each in results])
    print("| mean |", *(f"{each:.3%} |" for each in np.mean(rows, axis=0)))


def person(data: Path, open_pipeline: Opener) -> None:
    """Each annotated person in turn is kept alone. Shares are of what the mask of everybody shows of them."""

    def figure(rows: Any) -> str:
        return f"{rows[:, 0].mean():.1%} kept, others add {rows[:, 1].mean():.1%}, over {len(rows)} people"

    rows = []
    with open_pipeline(effect="replace", outputs=["mask"], tracks_people=True) as pipeline:
        for picture, people in pictures.coco(data):
            pipeline.update(person=None)
            result, truths = pipeline.process(picture), pictures.shapes_of(picture, people)
            boxes = np.array([each["bbox"] for each in people], np.float32)
            boxes[:, 2:] += boxes[:, :2]
            found = np.array([each.box for each in result.everyone], np.float32).reshape(-1, 4)
            for row, number in greedy_pairs(overlaps(found, boxes), 0.5) if len(people) > 1 else ():
                own = truths[number] & (result.mask >= 128)
                if own.sum() >= _SMALLEST_PERSON:
                    pipeline.update(person=result.everyone[row].id)
                    mask, others = pipeline.process(picture).mask >= 128, truths.any(axis=0) > truths[number]
                    rows.append(((mask & own).sum() / own.sum(), (mask & others).sum() / own.sum()))
    report("one person of several", rows, figure)


def heads(data: Path, open_pipeline: Opener) -> None:
    """A person counts as covered if each of their visible eyes and nose has the cover's colour."""

    def figure(rows: Any) -> str:
        covered, people = rows[:, :2].sum(axis=0)
        return (
            f"{covered:.0f} of {people:.0f} covered ({covered / people:.1%}), {rows[:, 2].mean():.1%} changed"
        )

    rows = []
    with open_pipeline(effect="anonymise", outputs=[]) as pipeline:
        for picture, people in pictures.coco(data):
            rendered = pipeline.process(picture).rendered
            faces = [np.reshape(person["keypoints"], (-1, 3))[:3].astype(int) for person in people]
            faces = [face[face[:, 2] == 2] for face in faces if (face[:, 2] == 2).any()]
            covered = sum((rendered[face[:, 1], face[:, 0]] == 0x40).all() for face in faces)
            rows.append((covered, len(faces), (rendered != picture).any(axis=2).mean()))
    report("anonymise on COCO", rows, figure)


def speed(data: Path, open_pipeline: Opener, size: tuple[int, int], count: int) -> None:
    """A swaying person, near and then far, who is blurred from a BGR array to a BGR array."""
    photo = pictures.read(data / "photos/portrait.jpg")
    for name, share in (("near", 1), ("far", 0.5)):
        person = cv2.resize(photo, None, None, *[share * size[1] / len(photo)] * 2, cv2.INTER_AREA)
        top, spare = size[1] - len(person), size[0] - person.shape[1]
        lefts = [spare // 2 + round(size[0] / 100 * np.sin(step * np.pi / 15)) for step in range(30)]
        frames = [
            cv2.copyMakeBorder(person, top, 0, x, spare - x, cv2.BORDER_CONSTANT, value=[170] * 3)
            for x in lefts
        ]
        with open_pipeline(effect="blur", outputs=[]) as pipeline:
            for schedule, ahead in (("one at a time", False), ("in flight", True)):
                results = pipeline.stream(islice(cycle(frames), _WARM_UP_FRAMES + count), ahead=ahead)
                clocks = [(time.perf_counter(), time.process_time()) for _ in results]
                wall, cpu = 1000 * np.diff(clocks[_WARM_UP_FRAMES:], axis=0).T
                print(
                    f"{size[0]}x{size[1]}, {name}, {schedule}: median {np.median(wall):.2f} ms, mean "
                    f"{wall.mean():.2f} ms, CPU time {cpu.mean():.2f} ms; {pipeline}"
                )


_MEASURES = {"rooms": rooms, "masks": masks, "furniture": furniture, "person": person, "heads": heads}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--measure", action="append", choices=[*_MEASURES, "clips", "speed"])
    parser.add_argument("--sheets", type=Path, help="for `clips`")
    parser.add_argument("--model")
    parser.add_argument("--detector")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--frame", type=int, nargs=2, default=(1920, 1080), help="for `speed`")
    parser.add_argument("--frames", type=int, default=300, help="for `speed`")
    options = parser.parse_args()

    def open_pipeline(**settings: Any) -> vulcam.Pipeline:
        return vulcam.Pipeline(options.model, detector=options.detector, backend=options.backend, **settings)

    for name in options.measure or [*_MEASURES, "clips", "speed"]:
        if name == "speed":
            speed(options.data, open_pipeline, tuple(options.frame), options.frames)
        elif name == "clips":
            clips(options.data, open_pipeline, options.backend, options.sheets)
        else:
            _MEASURES[name](options.data, open_pipeline)


if __name__ == "__main__":
    main()
