from pathlib import Path

import pytest

from vulcam.pipeline.batch.inputs import find_inputs


@pytest.fixture
def stems(tmp_path, monkeypatch):
    """Make the files, and return the name that each input found gives its outputs."""
    monkeypatch.chdir(tmp_path)

    def find(files, requests, outputs=()):
        for file in map(Path, files):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        inputs, failures = find_inputs(requests, list(map(Path, outputs)))
        return [file.stem.as_posix() for file in inputs] + [str(failure) for failure in failures]

    return find


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["b.MOV", "a.JPG", "trip/a.mp4", "v1.2.mp4"], ["a", "b", "v1.2", "trip/a"]),
        (["a.jpg", "a.mov", "a.mp4", "b.mp4"], ["a.jpg", "a.mov", "a.mp4", "b"]),
        (["IMG.jpg", "img.png"], ["IMG.jpg", "img.png"]),
        (["a.jpg", "a.jpg.png", "a.png"], ["a.jpg", "a.jpg.png", "a.png"]),
        (["a.mp4", "a_000001.jpg", "b_000001.jpg"], ["a", "a_000001.jpg", "b_000001"]),
        (["a.mp4", "._a.mp4", ".cache/b.mp4", "notes.txt", "c.mp4.partial", "d.partial/d_000000.png"], ["a"]),
    ],
)
def test_a_folder_gives_names_that_cannot_collide(stems, files, expected):
    assert stems([f"in/{file}" for file in files], ["in"]) == expected


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        (["in/monday/a.mp4"], ["a"]),
        (["in/monday/a.mp4", "in/tuesday/a.mp4"], ["monday/a", "tuesday/a"]),
        (["in/tuesday", "in/monday/../tuesday/a.mp4"], ["[1]", "a"]),
        (["in/mon*/*.mp4"], ["monday/a"]),
        (["in/**/a.mp4"], ["monday/a", "tuesday/a"]),
        (["in/tuesday/[1].mp4"], ["[1]"]),
    ],
)
def test_names_follow_the_paths_below_the_common_folder(stems, requests, expected):
    assert stems(["in/monday/a.mp4", "in/tuesday/a.mp4", "in/tuesday/[1].mp4"], requests) == expected


@pytest.mark.parametrize("asked", [".", "*", "**/*.*"])
def test_earlier_outputs_are_not_taken_for_inputs(stems, asked):
    assert stems(["a.mp4", "out/a.mp4", "masks/a_000000.png"], [asked], ["out", "masks"]) == ["a"]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("b.mp4", "does not exist"),
        ("*.mov", "no video or picture"),
        ("docs", "no video or picture"),
        ("0", "vulcam live"),
        ("rtsp://camera/main", "vulcam live"),
        ("q://clips/b.mp4", "does not exist"),
    ],
)
def test_a_request_that_gives_nothing_is_reported(stems, asked, message):
    found, failure = stems(["a.mp4", "docs/notes.txt"], ["a.mp4", asked])
    assert found == "a"
    assert message in failure


def test_a_refused_url_shows_no_secret_whatever_it_holds():
    _, (failure,) = find_inputs(["http://127.0.0.1/cam (1)/abcdefghijklmnopqrstuv/a.m3u8?token=two words"])
    assert "abcd" in str(failure) and not any(part in str(failure) for part in ("efgh", "two", "words"))
