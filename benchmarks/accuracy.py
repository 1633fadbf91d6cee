"""Keypoint AP and mask IoU on COCO photos, and the room that shows around a portrait, by model and quality.

python -m benchmarks.accuracy DATA [--model bodypix] [--quality best] [--size 769] [--backend gpu]

DATA holds coco/ (photos and person_keypoints.json), rooms/, photos/portrait.jpg and photos/portrait_mask.png.
"""

import contextlib
import io
from itertools import islice, product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import vulcam
from benchmarks.call_pictures import read, rooms
from benchmarks.options import parser_for
from vulcam.pipeline.body import KEYPOINTS
from vulcam.pipeline.settings import QUALITIES

MODELS = (
    "default",  # for poses, with no model named
    "tinypose",
    *(f"{family}-mobilenet-{width}" for family in ("posenet", "bodypix") for width in ("050", "075")),
    "selfie",
    "selfie-landscape",
)
CELL = np.array([640, 540])  # of a mosaic


def entry(photo: int, pose: vulcam.Pose, corner: ArrayLike = (0, 0), scale: float = 1) -> dict[str, Any]:
    """A pose in COCO's format of results. The photo lay at this corner and scale in the picture."""
    keypoints = np.array([pose[name] for name in KEYPOINTS])
    keypoints[:, :2] = (keypoints[:, :2] - corner) / scale
    return {"image_id": photo, "category_id": 1, "score": pose.score, "keypoints": keypoints.ravel().tolist()}


def entries(results: dict[int, vulcam.Result]) -> list[dict[str, Any]]:
    return [entry(id, pose) for id, result in results.items() for pose in result.poses]


def in_mosaics(pipeline: vulcam.Pipeline, photos: dict[int, Any]) -> list[dict[str, Any]]:
    """The poses in the photos when six at a time make up a 1920x1080 picture, so that people are small."""
    found, ids = [], iter(photos)
    while six := list(islice(ids, 6)):
        picture, places = np.full((1080, 1920, 3), 90, np.uint8), {}
        for id, (row, column) in zip(six, np.ndindex(2, 3), strict=False):
            scale = min(CELL / photos[id].shape[1::-1])
            small = cv2.resize(photos[id], None, None, scale, scale, cv2.INTER_AREA)
            left, top = corner = CELL * (column, row)
            picture[top : top + small.shape[0], left : left + small.shape[1]] = small
            places[column, row] = id, corner, scale
        for pose in pipeline.process(picture).poses:
            if place := places.get(tuple((pose.box[:2] + pose.box[2:]) / 2 // CELL)):
                found.append(entry(place[0], pose, *place[1:]))
    return found


def judged(coco: COCO, poses: list[dict[str, Any]], photos: list[int]) -> COCOeval:
    judge = COCOeval(coco, coco.loadRes(poses), "keypoints")
    judge.params.imgIds = photos
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return judge


def precision(judge: COCOeval) -> str:
    return f"{judge.stats[0]:.3f}"


def found_and_invented(judge: COCOeval) -> str:
    """At a keypoint similarity of 0.5. A pose on somebody with no annotated keypoints counts as neither."""
    photos = [each for each in judge.evalImgs[: len(judge.params.imgIds)] if each]  # those for all areas
    found = sum(np.count_nonzero((each["gtMatches"][0] > 0) & (each["gtIgnore"] == 0)) for each in photos)
    invented = sum(
        np.count_nonzero((each["dtMatches"][0] == 0) & ~each["dtIgnore"][0].astype(bool)) for each in photos
    )
    return f"{found}, {invented}"


def on_coco(pipeline: vulcam.Pipeline, folder: Path, limit: int | None) -> list[float | str | None]:
    """Keypoint AP, what default filtering finds and invents, its AP in mosaics, and the pooled IoU."""
    figures: list[float | str | None] = [None] * 4
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(folder / "person_keypoints.json")
        ids = sorted(coco.imgs)[:limit]
        photos = {id: read(folder / coco.imgs[id]["file_name"]) for id in ids}
        unfiltered = pipeline.variant(min_score=0, max_poses=20)
        results = {id: unfiltered.process(photo) for id, photo in photos.items()}
        if "poses" in pipeline.outputs:
            filtered = entries({id: pipeline.process(photo) for id, photo in photos.items()})
            mosaics = in_mosaics(pipeline, {id: photos[id] for id in ids[::2] + ids[1::2]})
            tasks = (entries(results), precision), (filtered, found_and_invented), (mosaics, precision)
            for column, (poses, figure) in enumerate(tasks):
                whole, *halves = (figure(judged(coco, poses, part)) for part in (ids, ids[::2], ids[1::2]))
                figures[column] = f"{whole} ({'; '.join(halves)})"
    if "mask" in pipeline.outputs:
        both = either = 0
        for id, result in results.items():
            truth = np.any([coco.annToMask(each) for each in coco.imgToAnns[id]], axis=0)
            both += np.count_nonzero(truth & (result.mask >= 128))
            either += np.count_nonzero(truth | (result.mask >= 128))
        figures[3] = both / either
    return figures


def on_portrait(pipeline: vulcam.Pipeline, folder: Path) -> tuple[float | None, ...]:
    """The best pose's score, the mask's IoU, and the share of the room that shows, even faintly."""
    result = pipeline.process(read(folder / "portrait.jpg"))
    score = max((pose.score for pose in result.poses), default=None)
    if result.mask is None:
        return score, None, None
    painted = read(folder / "portrait_mask.png")
    truth, mask = painted[..., 0] > painted[..., 2], result.mask >= 128
    return score, (mask & truth).sum() / (mask | truth).sum(), mask[~truth].mean()


def main() -> None:
    parser = parser_for(__doc__, "cpu", limit=None)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", action="append", help="repeatable")
    parser.add_argument("--quality", action="append", choices=QUALITIES, help="repeatable")
    parser.add_argument("--size", action="append", help="repeatable")
    options = parser.parse_args()

    print("| model | quality | size | AP (each half) | found, invented | AP in mosaics | IoU ", end="")
    print("| poses in empty rooms | portrait: pose score | IoU | room shown |\n" + "|---" * 11 + "|")
    for model in options.model or MODELS:
        settings = {"backend": options.backend}
        settings |= {"outputs": ["poses"]} if model == "default" else {"model": model}
        with vulcam.Pipeline(**settings) as pipeline:
            for quality, size in product(options.quality or QUALITIES, options.size or [None]):
                pipeline.update(quality=quality, size=size)
                figures = (
                    *on_coco(pipeline, options.data / "coco", options.limit),
                    str(
                        sum(len(pipeline.process(room).poses) for room in rooms(options.data, options.limit))
                    ),
                    *on_portrait(pipeline, options.data / "photos"),
                )
                cells = [f"{each:.3f}" if isinstance(each, float) else each or "" for each in figures]
                print("|", " | ".join([model, quality, size or "default", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
