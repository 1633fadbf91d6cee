"""How well the effects for calls hide the room and heads.

python -m benchmarks.calls DATA [--measure NAME]... [--model selfie] [--backend gpu]

Figures are given for all the pictures, and then for each half: constants were chosen on the first alone.
DATA holds rooms/, portraits/ and coco/, and for `clips` video/ and mocap/lab/ too. `--sheets FOLDER` saves a
contact sheet of each clip.
"""

from argparse import Namespace
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import vulcam
from benchmarks import call_clips
from benchmarks import call_pictures as pictures
from benchmarks.options import parser_for
from vulcam.models.detections import greedy_pairs, overlaps

_SMALLEST_PERSON = 1500  # pixels


def _pipeline(options: Namespace, **settings: Any) -> vulcam.Pipeline:
    return vulcam.Pipeline(options.model, backend=options.backend, **settings)


def report(name: str, rows: Sequence[Any], figure: Callable[[Any], str], period: int = 2) -> None:
    """A row is in the first half if it is in the first half of its run of `period` rows."""
    table, is_first = np.array(rows, float), np.arange(len(rows)) % period < period // 2
    parts = table, table[is_first], table[~is_first]
    print(f"| {name} |", " | ".join(figure(each) if len(each) else "" for each in parts), "|")


def rooms(options: Namespace) -> None:
    def figure(shares: Any) -> str:
        return f"{(shares > 0.001).sum()} of {len(shares)} show, at worst {shares.max():.2%}"

    empty, people = pictures.rooms(options.data, options.limit), pictures.portraits(options.data)
    with _pipeline(options, effect="replace", outputs="mask") as pipeline:
        report("empty rooms", [(pipeline.process(room).mask >= 128).mean() for room in empty], figure)
        for height in (1, 0.5):
            shares = []
            for room, person in zip(empty, cycle(people)):
                frames = [pictures.set_in(room, person, height)[0]] * 3 + [room] * 8
                shares.append(max((each.mask >= 128).mean() for each in list(pipeline.stream(frames))[3:]))
            report(f"each frame after a person, {height:.0%} as high as the room, has left", shares, figure)


def masks(options: Namespace) -> None:
    def figure(counts: Any) -> str:
        return f"{(counts[:, 0] / counts[:, 1]).mean():.3f} ({counts[:, 0].sum() / counts[:, 1].sum():.3f})"

    sets = (
        ("portraits", pictures.portraits, 6),
        ("far portraits", pictures.far_portraits, 6),
        ("COCO", pictures.coco_masks, 2),
    )
    with _pipeline(options, effect="replace", outputs="mask") as pipeline:
        for name, samples, period in sets:
            pairs = (
                (pipeline.process(picture).mask >= 128, matte >= 128)
                for picture, matte in samples(options.data, options.limit)
            )
            counts = [((mask & truth).sum(), (mask | truth).sum()) for mask, truth in pairs]
            report(f"{name}: mean IoU (pooled)", counts, figure, period)


def furniture(options: Namespace) -> None:
    """Room counts as shown from 15 pixels beyond anybody. Arms are the elbows and wrists that are in view."""

    def figure(rows: Any) -> str:
        shown, arms = rows[:, 1:].sum(axis=0)
        over = (rows[:, 0] > 0.01).sum()
        return f"{rows[:, 0].mean():.2%} is room, over 1% in {over}; {shown:.0f} of {arms:.0f} arms show"

    rows = []
    with _pipeline(options, effect="replace", outputs="mask") as pipeline:
        for picture, people in pictures.coco(options.data, options.limit):
            truth = pictures.shapes_of(picture, people).any(axis=0).astype(np.uint8)
            mask = pipeline.process(picture).mask >= 128
            joints = np.vstack([np.reshape(each["keypoints"], (-1, 3))[7:11] for each in people]).astype(int)
            x, y, _ = joints[joints[:, 2] == 2].T
            rows.append(
                ((mask > (cv2.dilate(truth, np.ones((31, 31))) > 0)).mean(), mask[y, x].sum(), len(x))
            )
    report("furniture and arms on COCO", rows, figure)


def clips(options: Namespace) -> None:
    print("| clip | flicker | people hidden | room shown |")
    rows = []
    with _pipeline(options, effect="replace", outputs="mask") as pipeline:
        for clip in call_clips.clips(options.data, options.limit, options.end):
            results = list(pipeline.stream(clip.frames))
            masks = [each.mask for each in results]
            rows.append(call_clips.errors(clip.frames, masks, call_clips.reference(clip, options.backend)))
            print(f"| {clip.name} |", *(f"{each:.3%} |" for each in rows[-1]))
            if sheets := options.sheets:
                call_clips.save_sheet(sheets / f"{clip.name}.jpg", [each.rendered for each in results])
    print("| mean |", *(f"{each:.3%} |" for each in np.mean(rows, axis=0)))


def person(options: Namespace) -> None:
    """Each annotated person in turn is kept alone. Shares are of what the mask of everybody shows of them."""

    def figure(rows: Any) -> str:
        return f"{rows[:, 0].mean():.1%} kept, others add {rows[:, 1].mean():.1%}, over {len(rows)} people"

    rows = []
    with _pipeline(options, effect="replace", outputs=["mask"], tracks_people=True) as pipeline:
        for picture, people in pictures.coco(options.data, options.limit):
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


def heads(options: Namespace) -> None:
    """A person counts as covered if each of their visible eyes and nose has the cover's colour."""

    def figure(rows: Any) -> str:
        covered, people = rows[:, :2].sum(axis=0)
        return (
            f"{covered:.0f} of {people:.0f} covered ({covered / people:.1%}), {rows[:, 2].mean():.1%} changed"
        )

    rows = []
    with _pipeline(options, effect="anonymise", outputs=[]) as pipeline:
        for picture, people in pictures.coco(options.data, options.limit):
            rendered = pipeline.process(picture).rendered
            faces = [np.reshape(person["keypoints"], (-1, 3))[:3].astype(int) for person in people]
            faces = [face[face[:, 2] == 2] for face in faces if (face[:, 2] == 2).any()]
            covered = sum((rendered[face[:, 1], face[:, 0]] == 0x40).all() for face in faces)
            rows.append((covered, len(faces), (rendered != picture).any(axis=2).mean()))
    report("anonymise on COCO", rows, figure)


_MEASURES = {each.__name__: each for each in (rooms, masks, furniture, person, heads, clips)}


def main() -> None:
    parser = parser_for(__doc__, "cpu", limit=None, end=None)
    parser.add_argument("data", type=Path)
    parser.add_argument("--measure", action="append", choices=_MEASURES)
    parser.add_argument("--sheets", type=Path, help="for `clips`")
    parser.add_argument("--model")
    options = parser.parse_args()
    for name in options.measure or _MEASURES:
        _MEASURES[name](options)


if __name__ == "__main__":
    main()
