"""Results as test fixtures: loading them back, and comparing them."""

import json
from dataclasses import replace

import numpy as np
import pytest

from vulcam import Pose, Result, SourceError, compare_results, load_results, save_results
from vulcam.models.families import SKELETONS
from vulcam.pipeline.result import DetectedObject
from vulcam.pipeline.sinks.pictures import PictureSink, SeriesSink
from vulcam.pipeline.sinks.table_formats import JsonLinesSink

KEYPOINTS = np.column_stack([np.arange(17) / 3, np.arange(17) * 3, [0.9] * 16 + [0.1]]).astype(np.float32)
LEFT, RIGHT = Pose(1, 0.8, KEYPOINTS), Pose(2, 0.79, KEYPOINTS + np.array([50, 0, 0], np.float32))
PEOPLE = np.tile(np.repeat(np.array([1, 0, 2], np.uint8), 32), (64, 1))
RESULT = Result(5, 1 / 6, 96, 64, [LEFT, RIGHT], mask=np.minimum(PEOPLE, 1) * 200, people=PEOPLE)


def moved(keypoint, change):
    keypoints = KEYPOINTS.copy()
    keypoints[keypoint] += change
    return {"poses": [replace(LEFT, keypoints=keypoints), RIGHT]}


@pytest.mark.parametrize(
    ("change", "differences"),
    [
        (moved(0, (0.6, 0.6, 0.01)), []),
        (moved(16, (40, 0, 0.2)), []),
        ({"poses": [RIGHT, LEFT], "people": PEOPLE[:, ::-1], "mask": RESULT.mask + 20}, []),
        (moved(9, (3, 4, 0)), ["person 1: left_wrist is 5.00 px away"]),
        (moved(0, (np.nan, 0, 0)), ["person 1: nose is nan px away"]),
        (moved(16, (0, 0, 0.8)), ["person 1: right_ankle scores 0.900, not 0.100"]),
        ({"poses": [LEFT]}, ["the number of people is 1, not 2"]),
        (
            {"poses": [LEFT, Pose(3, 0.5, RIGHT.keypoints)]},
            ["person 2: the id is 3", "person 2: the score is 0.500, not 0.790"],
        ),
        ({"mask": (PEOPLE == 1) * np.uint8(255)}, ["`mask` overlaps by 0.500, less than 0.98"]),
        ({"people": None}, ["there is no `people` of shape (64, 96)"]),
        ({"timestamp": 0.2}, ["it is frame 5 at 0.200000 s, not at 0.166667 s"]),
        ({"width": 64}, ["it is 64x64, not 96x64"]),
    ],
)
def test_a_comparison_says_what_differs(change, differences):
    assert compare_results(replace(RESULT, **change), RESULT) == [f"frame 5: {text}" for text in differences]


def test_a_comparison_notices_an_objects_label_and_box():
    cat = DetectedObject(1, 0.9, np.array([0.0, 0, 10, 10]), 15, "cat")
    dog = replace(cat, label="dog", box=cat.box + np.array([0, 0, 0, 3]))
    assert compare_results(replace(RESULT, objects=[dog]), replace(RESULT, objects=[cat])) == [
        "frame 5: object 1: it is a dog, not a cat",
        "frame 5: object 1: a side of its box is 3.00 px away",
    ]


def test_a_comparison_notices_frames_that_only_one_side_has():
    assert compare_results([], [RESULT]) == ["frame 5 is missing"]
    assert compare_results(iter([RESULT, RESULT]), RESULT) == ["frame 5 is not expected"]


@pytest.fixture
def saved(tmp_path):
    with JsonLinesSink(tmp_path / "poses.jsonl") as table, SeriesSink(tmp_path / "masks/trip/a") as masks:
        table.write("/videos/trip/a.mp4", RESULT)
        masks.write("/videos/trip/a.mp4", RESULT)
        table.write("/videos/a.mp4", replace(RESULT, poses=[]))
    return table.path


def test_results_load_back_even_from_an_editor_on_windows(saved):
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert [result.source for result in load_results(saved)] == ["/videos/trip/a.mp4", "/videos/a.mp4"]
    (loaded,) = load_results(saved, masks=saved.parent / "masks", source="trip/a.mp4")
    assert np.array_equal(loaded.mask, RESULT.mask)
    assert not compare_results(RESULT, loaded, pixels=1e-4, score=1e-4, sure=0)


def test_what_cannot_be_loaded_is_named(saved):
    with pytest.raises(SourceError, match=r"no mask for frame 5 of /videos/a\.mp4"):
        load_results(saved, masks=saved.parent / "masks")
    with pytest.raises(SourceError, match=r"no results for b\.mp4"):
        load_results(saved, source="b.mp4")
    saved.write_bytes(saved.read_bytes()[:-20])
    with pytest.raises(SourceError, match="Line 2"):
        load_results(saved)


def save_pictures(folder, masks):
    """A result for each source, and a mask under each name whose shade is its place in the list."""
    with JsonLinesSink(folder / "poses.jsonl") as table:
        for shade, (source, name) in enumerate(masks.items()):
            table.write(source, RESULT)
            with PictureSink(folder / "masks" / name, "mask") as picture:
                picture.write(source, replace(RESULT, mask=np.full_like(PEOPLE, shade)))
    return table.path


@pytest.mark.parametrize(
    "masks",
    [
        {"ph/a.jpg": "a.png", "ph/ph/a.jpg": "ph/a.png"},
        {"ph/a.jpg": "a.png", "ph/a.jpg.png": "a.jpg.png"},
        {"../ph/a.jpg": "a.jpg.png", "../ph/a.png": "a.png.png"},
        {"/ph/trip/a.jpg": "trip/a.png"},
        {"monday/a.jpg": "a.png", "tuesday/b.jpg": "b.png"},
    ],
)
def test_each_result_gets_its_own_mask(tmp_path, masks):
    table = save_pictures(tmp_path, masks)
    for shade, source in enumerate(masks):
        loaded = load_results(table, masks=tmp_path / "masks", source=source)[0]
        assert (loaded.source, loaded.mask[0, 0]) == (source, shade)


def test_a_mask_that_may_be_anothers_is_refused(tmp_path):
    table = save_pictures(tmp_path, {"ph/a.jpg": "a.png", "ph/ph/a.jpg": "ph/a.png"})
    table.write_text(table.read_text().splitlines()[0])
    with pytest.raises(SourceError, match="could be the mask"):
        load_results(table, masks=tmp_path / "masks")


@pytest.mark.parametrize("wrong", ["1", None, True, float("nan"), [1]])
@pytest.mark.parametrize("key", ["frame", "time", "width", "height", "id", "score", "keypoints"])
def test_only_numbers_are_taken_for_numbers(saved, key, wrong):
    record = json.loads(saved.read_text().splitlines()[0])
    if key == "keypoints":
        record["poses"][0][key][3][1] = wrong
    else:
        (record if key in record else record["poses"][0])[key] = wrong
    saved.write_text(json.dumps(record))
    with pytest.raises(SourceError, match=f"Line 1 .* `{key}` has"):
        load_results(saved)


def test_a_detectors_results_are_still_objects_when_loaded(tmp_path):
    dog = DetectedObject(1, 0.9, np.array([1, 2, 30, 40], np.float32), 16, "dog")
    results = [Result(n, n / 30, 96, 64, objects=[dog] * n, outputs=("objects",)) for n in range(2)]
    save_results(results, tmp_path / "dogs.jsonl")
    assert [(each.main_kind, each.kinds) for each in load_results(tmp_path / "dogs.jsonl")] == [
        ("objects", ("objects",))
    ] * 2


@pytest.mark.parametrize("skeleton", SKELETONS, ids=lambda each: each.name)
def test_a_built_in_skeleton_keeps_its_angles_when_loaded(tmp_path, skeleton):
    keypoints = np.random.default_rng(0).integers(1, 60, (len(skeleton), 3)).clip(0, [60, 60, 1])
    pose = Pose(1, 0.9, keypoints.astype(np.float32), skeleton=skeleton)
    save_results([Result(0, 0, 96, 64, [pose])], tmp_path / "poses.jsonl")
    (loaded,) = load_results(tmp_path / "poses.jsonl")[0].poses
    assert loaded.angle("left_ankle") == pytest.approx(pose.angle("left_ankle"))
