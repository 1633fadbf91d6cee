from collections import Counter

import cv2
import numpy as np
import pytest

from benchmarks.call_pictures import read
from benchmarks.footage import write_clip
from tests.references.agreement import fixed_detector
from vulcam import Pipeline
from vulcam.models.crop_model import CropModel
from vulcam.models.detections import NOTHING, Detections
from vulcam.models.extension import Extension
from vulcam.models.families.yolox import Yolox
from vulcam.pipeline.cpu.inference import CpuInference
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.privacy.heads import Grade, heads_in
from vulcam.pipeline.privacy.views import ViewDetector
from vulcam.pipeline.regions.passes import tile_pyramid
from vulcam.pipeline.resolved import ResolvedSettings

GREY = 0x40


@pytest.fixture(scope="module")
def photo(data):
    """A picture, and the x and y of its person's nose, eyes and ears."""
    picture = cv2.resize(read(data / "photos/pose.jpg"), (480, 320), interpolation=cv2.INTER_AREA)
    with Pipeline(backend="cpu", outputs="poses") as pipeline:
        return picture, pipeline.process(picture).poses[0].keypoints[:5, :2].round().astype(int)


@pytest.fixture
def pipeline(catalogue):
    with Pipeline(backend="cpu", effect="anonymize", outputs=[]) as pipeline:
        yield pipeline


@pytest.fixture
def runs(monkeypatch):
    """Counts the regions that are run, by whether they are a pose model's crops."""
    counts, batches = Counter(), Network.batches

    def counted(network, count, size, **options):
        counts["crops" if isinstance(network.family, CropModel) else "detector"] += count
        return batches(network, count, size, **options)

    monkeypatch.setattr(Network, "batches", counted)
    return counts


def turned(picture, face, turns):
    for _ in range(turns):
        picture, face = np.rot90(picture), np.column_stack([face[:, 1], picture.shape[1] - 1 - face[:, 0]])
    return np.ascontiguousarray(picture), face


def is_covered(result, face, shift=0):
    return (result.rendered[face[:, 1], face[:, 0] + shift] == GREY).all()


def test_the_head_alone_is_covered_whatever_the_settings_for_poses(backend, photo):
    picture, face = photo
    with Pipeline(backend=backend, effect="anonymise", outputs=[], min_score=1, mirror=True) as pipeline:
        result = pipeline.process(picture)
    assert is_covered(result, face * (-1, 1) + (479, 0))
    assert (result.rendered != picture[:, ::-1]).any(axis=2).mean() < 0.05


def test_a_head_that_jumps_is_covered_in_every_frame_that_comes_out(pipeline, photo):
    picture, face = photo
    shifts = [0, 0, 0, 70, -60, 0, 70, 70]
    for budget in (None, 0.5):
        results = list(
            pipeline.stream([np.roll(picture, shift, axis=1) for shift in shifts], budget_ms=budget)
        )
        assert results
        assert all(result.lag == 0 and is_covered(result, face, shifts[result.index]) for result in results)


def test_it_takes_effect_with_the_next_result(pipeline, photo):
    pipeline.update(effect="skeleton", outputs="poses", max_poses=32, min_score=0)
    results = pipeline.stream([photo[0]] * 4)
    next(results)
    pipeline.update(effect="anonymise")
    assert [is_covered(result, photo[1]) for result in results] == [True] * 3


def test_a_lost_head_stays_covered_for_a_moment(pipeline, photo, monkeypatch):
    results = pipeline.stream([photo[0]] * 24, ahead=False)
    next(results)
    monkeypatch.setattr(Yolox, "decode", lambda *_: NOTHING)
    monkeypatch.setattr("vulcam.pipeline.privacy.anonymising._FOLLOWED_POSE", 2)
    covered = [is_covered(result, photo[1]) for result in results]
    assert all(covered[:15])
    assert not covered[-1]


def test_somebody_whom_the_detectors_have_lost_is_followed_through_a_somersault(pipeline, photo, monkeypatch):
    picture, face = np.pad(photo[0], ((80, 80), (0, 0), (0, 0)), "edge"), photo[1] + (0, 80)
    tracker = pipeline.tracker()
    tracker.process(picture)
    monkeypatch.setattr(Yolox, "decode", lambda *_: NOTHING)
    for degrees in range(12, 200, 12):
        turn = cv2.getRotationMatrix2D((240, 270), degrees, 1)
        frame = cv2.warpAffine(picture, turn, (480, 480), borderMode=cv2.BORDER_REPLICATE)
        result = tracker.process(frame)
        assert is_covered(result, cv2.transform(face[None], turn)[0])
        assert (result.rendered != frame).any(axis=2).mean() < 0.03


def test_a_file_is_covered_before_the_first_detection_and_alike_in_any_batch(
    catalogue, photo, monkeypatch, tmp_path
):
    frames = [np.roll(photo[0], 4 * number, axis=1) for number in range(9)]
    clip, detect, outputs = write_clip(tmp_path / "a.mp4", (480, 320), frames), ViewDetector.detect, []

    def late(detector, scenes, views):
        return detect(detector, scenes, [view for view in views if scenes[view.frame].timing.number > 4])

    monkeypatch.setattr(ViewDetector, "detect", late)
    for weight in (1, 4):
        monkeypatch.setattr(ResolvedSettings, "batch_weight", weight)
        with Pipeline(backend="cpu", effect="anonymise", outputs=[]) as pipeline:
            results = list(pipeline.stream(clip))
        assert all(is_covered(result, photo[1], 4 * result.index) for result in results)
        outputs.append(np.array([result.rendered for result in results]))
    assert (outputs[0] != outputs[1]).mean() < 1e-4


def test_a_person_who_looks_more_like_something_else_is_covered(pipeline, photo, monkeypatch):
    decode = Yolox.decode

    def as_teddy_bears(family, outputs, size, decoding):
        name = Extension.output("classes")
        return decode(family, {**outputs, name: np.full_like(outputs[name], 77)}, size, decoding)

    monkeypatch.setattr(Yolox, "decode", as_teddy_bears)
    assert not pipeline.variant(outputs="poses").process(photo[0]).poses
    assert is_covered(pipeline.process(photo[0]), photo[1])


def test_a_box_with_no_usable_pose_has_its_top_covered(pipeline, photo, monkeypatch):
    monkeypatch.setattr("vulcam.pipeline.privacy.heads._USABLE", 2)
    assert is_covered(pipeline.process(photo[0]), photo[1])


def made_up_poses(heads, turns, score=1):
    """In one box of 100 x 100, with all of each one's keypoints at its head."""
    keypoints = np.float32([np.full((17, 3), (*head, score)) for head in heads])
    extras = {"frame": np.zeros(len(heads), int), "turn": np.array(turns), "box_score": np.ones(len(heads))}
    boxes = np.float32([[0, 0, 100, 100]] * len(heads))
    return Detections(scores=keypoints[:, 0, 2], boxes=boxes, keypoints=keypoints, extras=extras)


@pytest.mark.parametrize(("turn", "top"), list(enumerate([50 + 25j, 75 + 50j, 50 + 75j, 25 + 50j])))
def test_the_top_of_a_box_is_where_the_detector_saw_it(turn, top):
    (head,) = heads_in(made_up_poses([(60, 5)], [turn], score=0.1), NOTHING)
    assert abs(head["centre"] - top) < 1


def test_a_box_whose_pose_has_anothers_head_has_its_top_covered_at_about_that_heads_size():
    head, top = heads_in(made_up_poses([(80, 5)] * 2, [0, 0]), NOTHING)
    assert (head["centre"], head["radius"]) == (80 + 5j, 10)
    assert abs(top["centre"] - (50 + 9j)) < 1 and top["radius"] == 13


@pytest.mark.parametrize(("side", "grades"), [(40, [2, 2, 1, 0]), (200, [2, 1])])
def test_a_large_face_needs_a_higher_score_than_a_small_one(side, grades):
    boxes = np.float32([[x, 0, x + side, side] for x in range(0, 4000, 1000)])
    faces = Detections(
        scores=np.float32([0.95, 0.85, 0.6, 0.4]), boxes=boxes, extras={"frame": np.zeros(4, int)}
    )
    assert heads_in(NOTHING, faces)["grade"].tolist() == grades


def test_on_a_street_heads_behind_others_are_covered_and_bodies_are_not(pipeline, data):
    """In frame 14, a turned view takes a row of people for one. In frame 42, one box holds two people."""
    clip = cv2.VideoCapture(str(data / "tracks/tud_campus.mp4"))
    frames = [cv2.resize(clip.read()[1], (960, 720)) for _ in range(43)]
    row, pair = pipeline.process(frames[14]), pipeline.process(frames[42])
    assert (row.rendered[420:] == frames[14][420:]).all()
    assert is_covered(pair, np.array([[503, 310]]))


def test_a_detector_that_gives_no_numbers_has_everything_covered(pipeline, photo, monkeypatch):
    outputs = CpuInference.outputs

    def failed(inference):
        return [{name: values * np.nan for name, values in each.items()} for each in outputs(inference)]

    monkeypatch.setattr(CpuInference, "outputs", failed)
    assert (pipeline.process(photo[0]).rendered == GREY).all()


def test_a_pose_model_that_gives_no_numbers_has_the_tops_of_boxes_covered():
    (head,) = heads_in(made_up_poses([(np.nan, np.nan)], [0], score=np.nan), NOTHING)
    assert abs(head["centre"] - (50 + 25j)) < 1 and head["grade"] == Grade.LIKELY


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 33},
        {"quality": "plain"},
        {"quality": "best"},
        {"min_score": 1, "max_poses": 1, "single": True},
        {"classes": "dog"},
        {"detector": "none"},
    ],
    ids=str,
)
def test_no_setting_changes_the_covers(pipeline, data, settings):
    picture = cv2.resize(read(data / "photos/test_couple.jpg"), (480, 320), interpolation=cv2.INTER_AREA)
    with Pipeline(backend="cpu", effect="anonymise", outputs="objects", **settings) as other:
        rendered = other.process(picture).rendered
    assert (rendered != picture).any() and (rendered == pipeline.process(picture).rendered).all()


def test_its_networks_are_not_forced_into_f16(catalogue, monkeypatch):
    asked = {}

    def recorded(precision, choice, model, strict):
        asked[model.name] = precision
        return "f32"

    monkeypatch.setattr("vulcam.backends.worker.choose_precision", recorded)
    Pipeline("posenet", backend="cpu", effect="anonymise", precision="f16").close()
    assert sorted(asked.values()) == ["auto", "auto", "auto", "f16"]


@pytest.mark.parametrize(("label", "spot"), [("person", (40, 110)), ("face", (21, 278))])
def test_a_named_detector_adds_to_its_own(photo, label, spot):
    picture, face = photo
    detector = fixed_detector([[20, 100, 60, 280]], picture.shape[1::-1], labels=[label])
    with Pipeline(backend="cpu", effect="anonymise", outputs=[], detector=detector) as pipeline:
        assert is_covered(pipeline.process(picture), np.vstack([face, spot]))


@pytest.mark.parametrize("turns", [1, 2, 3])
@pytest.mark.parametrize("name", ["photos/portrait.jpg", "portraits/p_bd6af989.jpg"])
def test_a_close_up_is_covered_any_way_up(pipeline, data, name, turns):
    picture = read(data / name)
    with Pipeline(backend="cpu", outputs="poses") as finder:
        face = finder.process(picture).poses[0].keypoints[:3, :2].astype(int)
    picture, face = turned(picture, face, turns)
    assert is_covered(pipeline.process(picture), face)


def test_somebody_who_hangs_beside_somebody_who_stands_is_covered(pipeline, photo):
    picture, face = photo
    hanging, other = turned(picture, face, 2)
    assert is_covered(
        pipeline.process(np.hstack([picture, hanging])), np.vstack([face, other + np.array([480, 0])])
    )


def test_somebody_who_lies_beside_somebody_who_stands_is_followed(pipeline, data, photo):
    lying = cv2.resize(read(data / "coco/000000368402.jpg"), (320, 214), interpolation=cv2.INTER_AREA)
    with Pipeline(backend="cpu", outputs="poses") as finder:
        face = finder.process(lying).poses[0].keypoints[:3, :2].astype(int)
    lying, face = turned(lying, face, 1)
    frames = [np.hstack([np.pad(lying, ((0, 0), (x, 90 - x), (0, 0))), photo[0]]) for x in range(0, 90, 15)]
    assert all(is_covered(result, face, 15 * result.index) for result in pipeline.stream(frames))


@pytest.mark.parametrize("detector", ["yunet", "face-detector"])
def test_a_detector_of_faces_changes_no_pose_or_mask(data, detector):
    picture, settings = (
        read(data / "photos/portrait.jpg"),
        {"backend": "cpu", "effect": ["anonymise", "blur"]},
    )
    with Pipeline(**settings) as usual, Pipeline(detector=detector, **settings) as added:
        assert detector in [model.name for model in added.models]
        before, after = usual.process(picture), added.process(picture)
    assert before.poses and before.to_dict() == after.to_dict() and np.array_equal(before.mask, after.mask)


def test_small_faces_with_no_bodies_are_covered_in_a_large_frame(pipeline, data):
    face = cv2.resize(
        read(data / "photos/portrait.jpg")[60:330, 290:520], (30, 36), interpolation=cv2.INTER_AREA
    )
    picture, corners = (
        np.full((2160, 3840, 3), 150, np.uint8),
        np.mgrid[300:3800:700, 400:2000:1200].T.reshape(-1, 2),
    )
    for x, y in corners:
        picture[y : y + 36, x : x + 30] = face
    assert is_covered(pipeline.process(picture), corners + np.array([15, 18]))


@pytest.mark.parametrize("turns", [0, 1])
def test_each_of_a_crowd_of_small_people_in_a_large_frame_is_covered(pipeline, photo, turns):
    """Each is 120 pixels tall, which is 26 in the whole frame's input."""
    person = cv2.resize(photo[0], None, fx=2 / 3, fy=2 / 3, interpolation=cv2.INTER_AREA)
    crowd, corners = np.tile(person, (5, 8, 1)), np.mgrid[:8, :5].reshape(2, -1).T * person.shape[1::-1]
    crowd, noses = turned(crowd, corners + photo[1][0] * 2 // 3, turns)
    result = pipeline.process(crowd)
    assert is_covered(result, noses)
    assert (result.rendered != crowd).any(axis=2).mean() < 0.15


def test_between_keyframes_a_clear_person_at_720p_costs_one_run_of_each_network(pipeline, photo, runs):
    picture = np.zeros((720, 1280, 3), np.uint8)
    picture[:, :1080] = cv2.resize(photo[0], (1080, 720))
    tracker = pipeline.tracker()
    tracker.process(picture)
    assert runs.pop("detector") == 5  # one for each turn, and one for faces
    runs.clear()
    tracker.process(picture)
    assert runs == {"detector": 2, "crops": 1}


@pytest.mark.parametrize("source", [(1920, 1080), (2160, 3840), (7680, 4320), (16384, 3000), (1400, 40)])
def test_tiles_cover_the_frame_at_a_cost_in_proportion_to_its_area(source):
    tiles = tile_pyramid(source, 576, 2.25, 3.2)
    sides = sorted({tile.width for tile in tiles})
    assert sides[0] <= 576 * 2.25 and (np.divide([*sides[1:], max(source)], sides) <= 3.2).all()
    assert len(tiles) <= 2 + 1.7 * np.prod(source) / 1e6
    points = np.random.default_rng(0).uniform(0, np.subtract(source, 1), (500, 2))
    for side in sides:
        centres = np.array([tile[:2] for tile in tiles if tile.width == side])
        assert (np.abs(points[:, None] - centres) <= side / 2).all(axis=2).any(axis=1).all()
