import cv2
import numpy as np
import pytest

from tests.support.clips import scene
from tests.support.command import vulcam
from tests.support.models import save_red_model
from vulcam.app.live.command import live
from vulcam.app.run import run
from vulcam.app.settings_file import read_settings, write_settings
from vulcam.errors import UsageError
from vulcam.pipeline.settings import Settings

TEXT = '# for the foyer\nmodel = "posenet"\nmin-score = 0.3 # fewer ghosts\neffect = "blur"\nsmooth = false\n'


@pytest.mark.parametrize("content", [TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "a.toml").write_bytes(content)
    expected = {"model": ["posenet"], "min_score": 0.3, "effect": ["blur"], "smooth": False}
    assert read_settings(tmp_path / "a.toml") == expected
    write_settings(tmp_path / "a.toml", {"min_score": 0.5, "model": None, "size": (641, 353)})
    del expected["model"]
    assert read_settings(tmp_path / "a.toml") == expected | {"min_score": 0.5, "size": "641x353"}
    assert "min-score = 0.5 # fewer ghosts" in (tmp_path / "a.toml").read_text()


def test_paths_keep_their_meaning_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "show").mkdir()
    beach = tmp_path / "show" / "plage à Sète.jpg"
    beach.touch()
    (tmp_path / "show" / "a.toml").write_text(f'background = "{beach.name}"\nmodel = "selfie"', "utf-8")
    monkeypatch.chdir(tmp_path)
    assert read_settings("show/a.toml") == {"background": str(beach), "model": ["selfie"]}
    write_settings("show/b.toml", {"background": f"show/{beach.name}"})
    assert read_settings("show/b.toml") == {"background": str(beach)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"min_scor = 0.3", "no setting 'min_scor'.*min_score"),
        (b"min_score = 3", "from 0 to 1"),
        (b'smooth = "no"', "true or false"),
        (b'effect = ["glow"]', "no effect 'glow'"),
        (b"size = [641, 353]", "as on the command line"),
        (b"model = 3", "model cannot be 3"),
        (b'background = ""', "background is empty"),
        (rb'background = "C:\Users\me\room.jpg"', "line 1.*single quotes"),
        (rb'background = "C:\new\room.jpg"', "control character.*single quotes"),
        (b"effect = blur", "line 1"),
        ("smooth = true".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, content, message):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UsageError, match=f"a.toml.*{message}"):
        read_settings(tmp_path / "a.toml")


def test_a_folder_is_taken_only_for_what_it_can_be(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("selfie", "green", "mine"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.json").touch()
    names = {"model": ["selfie"], "background": "green"}
    write_settings("a.toml", names)
    assert read_settings("a.toml") == names
    (tmp_path / "a.toml").write_text('model = "mine"\nmodel_dir = "selfie"')
    assert read_settings("a.toml") == {
        "model": [str(tmp_path / "mine")],
        "model_dir": str(tmp_path / "selfie"),
    }


def test_an_ncnn_exports_folder_is_found_beside_the_file(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/model.ncnn.param").touch()
    (tmp_path / "a.toml").write_text('model = "mine"')
    assert read_settings(tmp_path / "a.toml") == {"model": [str(tmp_path / "mine")]}


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for name in ("room.jpg", "card.toml"):
        (tmp_path / name).touch()
    (tmp_path / "a.toml").write_text('background = "~/room.jpg"\ncard = ["~/card.toml", "std=255"]')
    assert read_settings(tmp_path / "a.toml") == {
        "background": str(tmp_path / "room.jpg"),
        "card": [str(tmp_path / "card.toml"), "std=255"],
    }


@pytest.mark.parametrize("text", ['"a:1"', '["a:1"]'])
def test_osc_is_one_address_or_a_list(tmp_path, text):
    (tmp_path / "a.toml").write_text(f"osc = {text}")
    assert read_settings(tmp_path / "a.toml") == {"osc": ["a:1"]}
    write_settings(tmp_path / "a.toml", {"osc": ("a:1", "b:2")})
    assert read_settings(tmp_path / "a.toml") == {"osc": ["a:1", "b:2"]}


@pytest.mark.parametrize(
    ("saved", "options", "effects"),
    [
        ('effect = ["anonymise", "boxes"]', "--effect skeleton", ("anonymise", "skeleton")),
        ('effect = ["anonymize", "blur"]', "--effect mask", ("blur", "mask", "anonymise")),
        ('background = "red"', "--effect blur", ("blur", "replace")),
        ('effect = ["blur", "boxes"]', "", ("blur", "boxes")),
        ('effect = "anonymise"\nbackground = "red"', "--effect none --effect skeleton", ("skeleton",)),
        ('effect = "blur"\nbackground = "red"', "--background blue --effect none", ("replace",)),
    ],
)
def test_a_hiding_effect_ends_only_with_effect_none(tmp_path, saved, options, effects):
    (tmp_path / "a.toml").write_text(saved)
    for command in (run, live):
        words = ["clip.mp4", *options.split(), "--config", str(tmp_path / "a.toml")]
        given = command.make_context("vulcam", words).params
        assert Settings(effect=given["effect"], background=given["background"]).effects == effects


def test_effect_none_draws_nothing(tmp_path):
    (tmp_path / "a.toml").write_text('background = "blue"')
    cv2.imwrite(str(tmp_path / "in.png"), scene())
    options = ["--model", save_red_model(tmp_path), "--backend", "cpu", "--config", tmp_path / "a.toml"]
    vulcam("run", tmp_path / "in.png", *options, "--effect", "none", "-o", tmp_path / "out.png")
    assert np.array_equal(cv2.imread(str(tmp_path / "out.png")), scene())
