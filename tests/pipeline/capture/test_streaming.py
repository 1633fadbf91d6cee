"""`Pipeline.capture`, on generated people and on real footage."""

import json
import threading
import weakref
from dataclasses import replace
from functools import partial
from itertools import islice

import cv2
import numpy as np
import pytest

from tests.support.clips import write_clip
from tests.support.stages import Stage, crowd, during_the_next_take, errors
from tests.support.waiting import eventually
from tests.support.walks import ring, walker
from vulcam import Pipeline, SourceError, UsageError
from vulcam.pipeline.cameras.files import write_cameras
from vulcam.pipeline.capture.camera_moves import CameraMoveDetector
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.playback import Playback

CAMERAS = ring(0, 100, 230)


def captured(stage, seconds=1, **settings):
    with stage.pipeline(**settings) as pipeline:
        sources = [stage.frames(view, seconds) for view in range(len(stage.cameras))]
        return list(pipeline.capture(sources, cameras=stage.cameras))


@pytest.fixture(scope="module")
def phones(tmp_path_factory):
    """Files that start apart, have different rates and end apart, and their calibration in millimetres."""
    folder = tmp_path_factory.mktemp("phones")
    stage = Stage(CAMERAS, starts=[0.0, -1.41, 0.62], rates=[30, 25, 50])
    write_cameras(folder / "cameras.toml", [camera.scaled(1000) for camera in CAMERAS])
    return stage, stage.files(folder, 4, 7, 2.5), folder / "cameras.toml"


def test_files_are_matched_by_name_and_aligned_by_motion(phones, caplog):
    stage, (first, second, third), cameras = phones
    with stage.pipeline() as pipeline:
        takes = list(pipeline.capture([first, third, second], cameras=cameras))
        part = list(pipeline.capture([first, third, second], cameras=cameras, start=2, end=2.5, first_id=7))
    assert [take.index for take in takes] == [*range(120)]
    misses, ids = errors(takes, [walker])
    assert misses.mean() < 0.025 and (ids == 1).all()
    assert [bool(takes[index].left_out) for index in (10, 30, 110)] == [True, False, True]
    assert takes[60].views[2].timestamp == pytest.approx(2 + 1.41, abs=0.021)
    assert [(take.index, take.poses[0].id) for take in part] == [(index, 7) for index in range(60, 75)]
    assert errors(part, [walker])[0].mean() < 0.02
    assert not caplog.records


def test_slowed_files_are_on_real_time(phones):
    stage, files, cameras = phones
    with stage.pipeline(slow=2) as pipeline:
        takes = list(pipeline.capture(files[:2], cameras=cameras))
    assert takes[-1].timestamp == pytest.approx(119 / 60)
    assert errors([replace(take, timestamp=2 * take.timestamp) for take in takes], [walker])[0].mean() < 0.035


def test_files_that_nothing_aligns_are_named(tmp_path, caplog):
    stage = Stage(CAMERAS[:2], [lambda times: walker(0 * times)])
    with stage.pipeline() as pipeline:
        takes = list(pipeline.capture(stage.files(tmp_path, 1, 1), cameras=stage.cameras))
    assert len(takes[-1].poses) == 1
    assert f"Neither sound nor motion tells when {tmp_path / 'cam2.mp4'} began" in caplog.text


def test_exchanged_files_give_no_metres_at_all(tmp_path, caplog):
    stage, takes = Stage(CAMERAS[:2]), []
    first, second = stage.files(tmp_path, 1.5, 1.5)
    with stage.pipeline() as pipeline, pytest.raises(UsageError, match="does not fit a and b"):
        takes.extend(pipeline.capture({"a": second, "b": first}, cameras=stage.cameras))
    assert len(takes) == 45 and not any(take.poses for take in takes)
    assert caplog.messages[0].startswith("a and b: ")


def test_eight_cameras_and_six_people():
    stage = Stage(ring(*range(0, 360, 45)), crowd(6))
    misses, ids = errors(captured(stage, 3), stage.people)
    assert misses.mean() < 0.015 and misses.max() < 0.05
    assert (ids == ids[0]).all() and sorted(ids[0]) == [1, 2, 3, 4, 5, 6]


def test_a_quick_source_is_held_back_and_no_frame_is_kept():
    stage, alive = Stage(CAMERAS, rates=[60, 10, 10]), weakref.WeakSet()

    def frames(view):
        for frame in stage.frames(view, 20 if view else 8):
            alive.add(frame)
            yield frame

    with stage.pipeline() as pipeline:
        counts = [len(alive) for _ in pipeline.capture([*map(frames, range(3))], cameras=CAMERAS)]
    assert len(counts) == 480 and max(counts) < 100


def test_leaving_early_ends_the_readers():
    stage = Stage(CAMERAS)
    with stage.pipeline() as pipeline:
        takes = pipeline.capture([stage.frames(view, 600) for view in range(3)], cameras=CAMERAS)
        next(takes)
        takes.close()
    eventually(lambda: not any(thread.name == "vulcam-reader" for thread in threading.enumerate()))


def test_the_others_go_on_when_a_source_fails_and_its_error_comes_last():
    stage, takes = Stage(CAMERAS), []

    def failing():
        yield from stage.frames(1, 0.5)
        raise SourceError("It is unplugged.")

    with stage.pipeline() as pipeline, pytest.raises(SourceError, match="unplugged"):
        takes.extend(pipeline.capture([stage.frames(0, 2), failing(), stage.frames(2, 2)], cameras=CAMERAS))
    assert [len(take.poses) for take in takes] == [1] * 60


def test_files_played_live(tmp_path):
    stage = Stage(CAMERAS)
    sources = [Playback(path) for path in stage.files(tmp_path, 1.5, 1.5, 1.5)]
    with stage.pipeline() as pipeline:
        takes = list(pipeline.capture(sources, cameras=CAMERAS))
    assert np.median(errors(takes, [walker])[0]) < 0.04
    assert all(take.arrival for take in takes)


def test_person_and_single_go_by_the_rooms_ids():
    stage = Stage(CAMERAS, [walker, lambda times: 0.7 * walker(times, 1, 0) + np.array([-1, 1, 0])])
    everyone = captured(stage)
    adult, child = errors(everyone, stage.people)[1][0].tolist()
    for id, settings in ((adult, {"single": True}), (child, {"person": child})):
        take = captured(stage, **settings)[-1]
        assert [pose.to_dict() for pose in take.poses] == [everyone[-1].poses[id - 1].to_dict()]
        assert take.everyone == [1, 2]
        assert {pose.id for view in take.views for pose in view.poses} == {id}
    with pytest.raises(UsageError, match="The ids are 1, 2"):
        captured(stage, person=5)


def test_a_mirror_effects_counts_and_the_rig_change_no_metres():
    stage = Stage(CAMERAS)
    plain, rich = captured(stage), captured(stage, mirror=True, effects=["avatar"], count=["left_knee"])
    for ours, theirs in zip(plain, rich, strict=True):
        np.testing.assert_allclose(ours.poses[0].room, theirs.poses[0].room, atol=1e-4)
    take = rich[-1]
    assert (take.counts, plain[-1].counts, plain[-1].bodies) == ({"left_knee": {1: 0}}, {}, [])
    np.testing.assert_allclose(take.bodies[0].position, take.poses[0].y_up()[11:13, :3].mean(0), atol=0.12)
    assert take.views[1].rendered is not None and not take.views[1].bodies
    with pytest.raises(UsageError, match="no angle at 'left_kne'"):
        captured(stage, count=["left_kne"])


def test_an_update_takes_effect():
    stage = Stage(CAMERAS)
    with stage.pipeline() as pipeline:
        takes = pipeline.capture([stage.frames(view, 3) for view in range(3)], cameras=CAMERAS)
        assert next(takes).views[0].rendered is None
        pipeline.update(effects=["skeleton"], rig=True)
        *_, last = takes
    assert last.views[0].rendered is not None and last.bodies[0].id == 1


@pytest.mark.parametrize("is_meanwhile", [False, True], ids=["between takes", "during a take"])
@pytest.mark.parametrize("effect", ["skeleton", ()])
def test_no_view_shows_the_room_once_hiding_is_on(catalogue, monkeypatch, effect, is_meanwhile):
    """Smoothing holds takes back, and the last frame of a view that has ended is repeated."""
    stage = Stage(CAMERAS)
    sources = [list(stage.frames(view, seconds)) for view, seconds in enumerate([2, 2, 0.2])]
    with stage.pipeline("selfie", effect=effect, outputs=["poses"]) as pipeline:
        takes = pipeline.capture(sources, cameras=CAMERAS)
        before = list(islice(takes, 10))
        hide = partial(pipeline.update, background="blue", effect=())
        if is_meanwhile:
            during_the_next_take(hide, monkeypatch)
        else:
            hide()
        after = list(takes)

    def shows_the_room(view):
        return view.plot()[-1, 0].tolist() == [90, 90, 90]

    assert all(shows_the_room(view) for take in before for view in take.views)
    assert not any(shows_the_room(view) for take in after for view in take.views)
    assert [take.index for take in before + after] == [*range(60)]
    assert after[-1].views[0].rendered[-1, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize(
    ("sources", "cameras", "settings", "words"),
    [
        ("cam1.mp4", CAMERAS, {}, "two sources or more"),
        (["cam1.mp4"], CAMERAS, {}, "two sources or more"),
        (["a.mp4", "b.mp4"], CAMERAS, {}, "3 cameras"),
        ([[], []], None, {}, "path of a calibration"),
        ([[], []], CAMERAS[:1] * 2, {}, "one place"),
        ([[], [], []], CAMERAS, {"uncover": 1}, "uncover is for one source"),
        ([[], [], []], CAMERAS, {"single": True, "effects": ["blur"]}, "cannot hide the others"),
    ],
)
def test_what_cannot_work_is_refused_at_once(catalogue, sources, cameras, settings, words):
    with pytest.raises(UsageError, match=words), Pipeline(backend="cpu", **settings) as pipeline:
        pipeline.capture(sources, cameras=cameras)


def test_a_missing_file_and_a_mixture_of_files_and_cameras_are_refused(phones):
    stage, files, cameras = phones
    with stage.pipeline() as pipeline, Playback(files[1]) as camera:
        with pytest.raises(SourceError, match=r"cam2\.mov"):
            next(pipeline.capture([files[0], files[1].with_suffix(".mov")], cameras=cameras))
        with pytest.raises(UsageError, match="is not live"):
            next(pipeline.capture([files[0], camera], cameras=cameras))


def pictures_of(path, start, stop, every=1):
    with open_source(path) as file:
        return [frame.to_bgr() for frame in islice(file, start, stop, every)]


def shifted(picture, pixels):
    return cv2.warpAffine(picture, np.array([[1.0, 0, pixels], [0, 1, 0]]), picture.shape[1::-1])


def test_a_cameras_move_shows_in_its_pictures_and_peoples_does_not(data):
    pictures, reports = pictures_of(data / "mocap/lab/pair/cam1.mp4", 0, 100, 10), []
    pictures[2] = pictures[2] // 2
    pictures[3] = np.zeros_like(pictures[3])
    pictures[5:8] = [shifted(picture, 40) for picture in pictures[5:8]]
    frames = [Frame((picture,), timestamp=float(second)) for second, picture in enumerate(pictures)]
    assert list(CameraMoveDetector(reports.append).watched(frames)) == frames
    assert reports == [(5, True), (8, False)]


def test_one_of_two_cameras_is_panned_midway(data, caplog):
    folder = data / "mocap/rendered"
    views = {name: pictures_of(folder / f"solo/{name}.mp4", 0, 24) for name in ("cam1", "cam2")}
    views["cam2"][12:] = [shifted(picture, 25) for picture in views["cam2"][12:]]
    with Pipeline(backend="cpu") as pipeline:
        takes = list(pipeline.capture(views, cameras=folder / "cameras.toml"))
    assert [len(take.poses) for take in takes] == [1] * 12 + [0] * 12
    assert takes[-1].left_out == {"cam2": "moved"}
    assert caplog.messages[0].startswith("cam2: the camera has moved")


def test_two_rendered_people_in_files_that_were_cut_and_resized(data, tmp_path, caplog):
    folder = data / "mocap/rendered"
    for name, start, every in (("cam1", 30, 1), ("cam2", 15, 1), ("cam4", 21, 2)):
        pictures = pictures_of(folder / f"pair/{name}.mp4", start, 84, every)
        pictures = [cv2.resize(each, (640, 360)) for each in pictures] if every > 1 else pictures
        write_clip(
            tmp_path / f"{name}.mp4", pictures=pictures, rate=30 // every, options={"preset": "ultrafast"}
        )
    with Pipeline(backend="cpu") as pipeline:
        takes = list(pipeline.capture(sorted(tmp_path.iterdir()), cameras=folder / "cameras.toml"))
    assert all([pose.id for pose in take.poses] == [1, 2] for take in takes) and not caplog.records
    found = np.array([[pose.room[5:17] for pose in take.poses] for take in takes]).swapaxes(0, 1)
    truth = np.array(
        [each["joints"][30:84] for each in json.loads((folder / "pair/truth.json").read_text())["people"]]
    )
    misses = (
        np.linalg.norm(found[..., :3] - each, axis=-1)[found[..., 3] > 0] for each in (truth, truth[::-1])
    )
    assert min(each.mean() for each in misses) < 0.04
    assert takes[0].skeleton.name == "halpe26" and takes[0].poses[0].angle("left_ankle") is not None
