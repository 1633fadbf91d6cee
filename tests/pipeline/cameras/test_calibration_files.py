"""Calibrations as other tools write them, and as people then save them."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest

from tests.support.walks import ring
from vulcam.errors import OutputError, UsageError
from vulcam.pipeline.cameras.files import camera_names, cameras_for, read_cameras, write_cameras

KEYS = {
    "size": "[1280, 720]",
    "matrix": "[[900.0, 0.0, 640.0], [0.0, 900.0, 360.0], [0.0, 0.0, 1.0]]",
    "distortions": "[-0.1, 0.02, 0.0, 0.0, 0.0]",
    "rotation": "[0.0, 0.0, 1.5707963267948966]",
    "translation": "[0.0, 0.0, 3.0]",
}


def table(title, **changes):
    return f"[{title}]\n" + "".join(f"{key} = {text}\n" for key, text in (KEYS | changes).items() if text)


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "cameras.toml").write_bytes(text.encode(encoding))
    return read_cameras(tmp_path / "cameras.toml", **options)


POSE2SIM = {"size": "[ 1280.0, 720.0]", "distortions": "[-0.1, 0.02, 0, 0]", "fisheye": "false"}
CALISCOPE = {
    "rotation": "[[0, -1, 0], [1, 0, 0], [0, 0, 1]]",
    "translation": "[[0], [0], [3]]",
    "error": '"null"',
}
FILES = {
    "Anipose": (table("cam_10", name='"B"') + table("cam_2", name='"A"') + "[metadata]\nerror = 1", "A B"),
    "Pose2Sim": (table("right", **POSE2SIM) + table("left", **POSE2SIM), "right left"),
    "FreeMoCap": (table("cam_0", world_position="[1, 2, 3]") + "[metadata]\nsize = [7, 5]", "cam_0"),
    "Caliscope": (table("cameras.1", **CALISCOPE) + table("cameras.0", ignore="true"), "cam_1"),
    "Caliscope's config.toml": (
        table("cam_1") + table("cam_2") + table("stereo_1_2", size="", matrix="", distortions=""),
        "cam_1 cam_2",
    ),
    "OpenCV's rational model": (table("a", distortions=str([[-0.1, 0.02] + [0.0] * 12])), "a"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(("text", "names"), FILES.values(), ids=FILES)
def test_other_tools_files(tmp_path, text, names, encoding):
    cameras = read(tmp_path, text.replace("\n", "\r\n"), encoding)
    assert [each.name for each in cameras] == names.split()
    for camera in cameras:  # The point is at (0, 0.5, 1), where the distortion is 1 - 0.1 / 4 + 0.02 / 16.
        assert camera.size == (1280, 720)
        assert camera.project([1.5, 0, 0]) == pytest.approx([640, 360 + 450 * 0.97625])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no camera"),
        ("[cam_0", "not TOML"),
        (table("a", rotation=""), r"\[a\] has no rotation"),
        (table("a", translation='"null"'), "has no translation"),
        (table("a", translation="[0, nan, 0]"), "must be 3 numbers"),
        (table("a", translation='[0, "x", [0]]'), "must be 3 numbers"),
        (table("a", matrix="[[900, 0, 0], [0, 900, 0], [640, 360, 1]]"), "fx, 0, cx"),
        (table("a", rotation="[[1, 0, 0], [0, 1, 0], [0, 0, -1]]"), "rotation matrix"),
        (table("a", size="[0, 720]"), "width and a height"),
        (table("a", fisheye="true"), "must be 4 numbers"),
        (table("a", distortions=str([0.1] * 14)), "thin prism"),
        (table("a", fisheye='"false"'), "no quotes"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=rf"cameras\.toml.*{cause}"):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(UsageError, match="not TOML in UTF-8"):
        read(tmp_path, table("a"), "utf-16")


def test_lenses_need_no_place(tmp_path):
    assert read(tmp_path, table("a", rotation="", translation=""), lenses_only=True)[0].focal == 900


def test_what_is_written_is_read_back_and_keeps_its_order_when_sorted_as_text(tmp_path):
    path, cameras = tmp_path / "new/cameras.toml", ring(*range(0, 360, 30))
    cameras[3] = replace(cameras[3], name='é "x"\n[y]\\', distortions=[0.1, 0, 0, 0], fisheye=True)
    write_cameras(path, cameras)
    tables = tomllib.loads(path.read_text("utf-8"))
    assert [tables[key]["name"] for key in sorted(tables) if key != "metadata"] == [x.name for x in cameras]
    for ours, given in zip(read_cameras(path), cameras, strict=True):
        assert np.array_equal(ours.project([1, 1, 1]), given.project([1, 1, 1]))
    with pytest.raises(OutputError, match="--overwrite"):
        write_cameras(path, cameras[:2])
    assert len(read_cameras(path)) == 12
    assert [*path.parent.iterdir()] == [path]


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        (["x/CAM3.mp4", "walk_cam1.mov"], "cam3 cam1"),
        (["cam2/clip.mp4", "cam1/clip.mp4"], "cam2 cam1"),
        (["cam10.mp4", "cam20.mp4", "cam30.mp4"], "cam1 cam2 cam3"),
        ([2, 1, 0], "cam1 cam2 cam3"),
    ],
)
def test_sources_find_their_cameras_by_name_or_else_by_order(sources, names):
    assert [each.name for each in cameras_for(sources, ring(0, 90, 180))] == names.split()


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        (["jump_front_left.mp4", "jump_front.mp4"], ["front_left", "front"]),
        (["jump_c2.mp4", "jump_c1.mp4"], ["c2", "c1"]),
        (["jump_左.mp4", "jump_正面.mp4"], ["左", "正面"]),
        (["co\u0302te\u0301.mp4", "jump_e\u0301tage.mp4"], ["côté", "étage"]),
        (["côté.mp4", "face.mp4"], ["co\u0302te\u0301", "face"]),
    ],
    ids=["one within another", "short", "Japanese", "decomposed sources", "decomposed cameras"],
)
def test_odd_names_are_found_in_any_order(sources, names):
    cameras = [replace(camera, name=name) for camera, name in zip(ring(0, 90), names, strict=True)]
    assert cameras_for(sources, cameras[::-1]) == cameras


@pytest.mark.parametrize("names", ["12", "ab"])
def test_a_bare_number_or_letter_is_not_sought_within_a_name(names):
    cameras = [replace(camera, name=name) for camera, name in zip(ring(0, 90), names, strict=True)]
    assert cameras_for([f"take_{name}.mp4" for name in names[::-1]], cameras) == cameras


def test_a_name_that_contradicts_the_order_is_refused():
    cameras = ring(0, 90)
    assert cameras_for(["IMG_1.mp4", "cam2.mp4"], cameras) == cameras
    with pytest.raises(UsageError, match="named after the camera cam2, but stands in the place of cam1"):
        cameras_for(["cam2.mp4", "IMG_1.mp4"], cameras)


def test_too_few_nameless_sources_are_refused():
    with pytest.raises(UsageError, match=r"3 cameras \(cam1, cam2, cam3\) for 2 sources \(a, b\)"):
        cameras_for(["a.mp4", "b.mp4"], ring(0, 90, 180))


def test_names_hold_no_password():
    assert camera_names(["rtsp://me:secret@127.0.0.1/a", 1]) == ["rtsp://127.0.0.1/a", "1"]
