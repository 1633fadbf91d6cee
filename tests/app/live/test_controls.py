import shutil
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import MagicMock, Mock

import pytest

from tests.releases.inputs import pictures
from tests.support.camera import ScriptedCamera, plug_in
from tests.support.live import camera_session, settle
from tests.support.models import save_red_model
from tests.support.waiting import eventually
from vulcam.app.live.controls import Controls
from vulcam.app.live.keys import KEYS, press
from vulcam.errors import VulcamError
from vulcam.pipeline.effect_table import EFFECTS
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.camera import Camera


@contextmanager
def running(monkeypatch, *, sink=None):
    """The controls of a session whose camera sees two people."""
    scripted = ScriptedCamera()
    scripted.picture = pictures()[0].copy
    plug_in(scripted, patch=monkeypatch.setattr)
    with camera_session(sink=sink, effect="skeleton") as session:
        yield Controls(session)


def test_models_follow_the_effects_and_effects_follow_the_model(catalogue, monkeypatch, caplog):
    plug_in(ScriptedCamera(), patch=monkeypatch.setattr)
    settings = Settings(backend="cpu", size=65, effect="blur")
    with Camera() as camera, closing(Outputs()) as outputs:
        session = Session(camera, None, settings, outputs, display="bgr")
        controls, switcher = Controls(session), session.switcher

        def after(keys):
            for key in keys:
                press(controls, key)
            eventually(lambda: not switcher.is_loading)
            return controls.models.current, switcher.pipeline.settings.effects

        assert after("") == ("automatic", ("blur",))
        assert after("1") == ("automatic", ("blur", "skeleton"))
        assert "rtmpose-s" in str(switcher.pipeline)
        assert after(["Backspace", "3"]) == ("automatic", ("parts", "skeleton"))
        assert after("n") == ("rtmpose-s", ("skeleton",))
        assert after("n") == ("tinypose", ("skeleton",))
        assert after("n") == ("posenet-mobilenet-050", ("skeleton",))  # past one that is not downloaded
        controls.models.choose("yolox-nano")
        assert after("") == ("yolox-nano", ("boxes",))
        controls.models.choose("selfie")
        assert after("") == ("selfie", ("mask",))
        assert after("7") == ("selfie", ("mask", "anonymise"))
        controls.models.choose("tinypose")
        assert after("") == ("tinypose", ("anonymise",))
        switcher.pipeline.close()
    assert "ERROR" not in caplog.text


@pytest.mark.parametrize(
    "hiding", [{"effect": "blur"}, {"effect": "replace"}, {"effect": "transparent"}, {"background": "blue"}]
)
def test_only_the_keys_that_say_so_end_hiding(hiding):
    switcher = Mock(settings=Settings(**hiding), model=())
    switcher.settings = switcher.settings.changed(effect=[*switcher.settings.effect, "anonymise"])
    switcher.pipeline._model_set.offered.return_value = ()
    switcher.pipeline._resolved = Mock(full_passes=[], kinds=[])

    def change(model=None, **changes):
        switcher.settings = switcher.settings.changed(**changes)

    switcher.change = change
    controls = Controls(MagicMock(switcher=switcher))
    controls.save_settings = Mock()
    for key in [name for each in KEYS for name in each.names if name not in ("backspace", "delete")]:
        for _ in range(2):
            press(controls, key)
            assert controls.hiding and "anonymise" in controls.settings.effects, key
    for name in controls.models.names:
        controls.models.choose(name)
        assert controls.hiding and "anonymise" in controls.settings.effects, name
    press(controls, "Backspace")
    assert not controls.hiding and "anonymise" in controls.settings.effects
    press(controls, "Delete")
    assert "anonymise" not in controls.settings.effects


def test_of_two_hiding_effects_the_controls_follow_the_one_that_is_drawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plug_in(ScriptedCamera(), patch=monkeypatch.setattr)
    with camera_session(str(save_red_model(tmp_path)), size=65, effect=("blur", "transparent")) as session:
        controls = Controls(session)
        press(controls, "r")
        eventually(lambda: controls.recording.sink.written)
    assert (session.latest.rendered.shape[2], controls.hiding) == (4, "transparent")
    assert len(list(tmp_path.glob("*.webm"))) == 1


def test_a_model_that_lacks_any_of_its_files_is_not_downloaded(data, tmp_path):
    folder = shutil.copytree(data / "models", tmp_path / "models", copy_function=shutil.copyfile)
    session = MagicMock()
    session.switcher.model, session.switcher.settings = ["a.onnx"], Settings(model_dir=folder, effect="blur")
    controls = Controls(session)
    lacking = {"tinypose": "yolox", "selfie": "yolox", "gestures": "gesture_emb", "automatic": "rtmpose-s"}
    assert all(map(controls.models.is_downloaded, lacking))
    for start in lacking.values():
        for file in filter(Path.is_file, [*folder.rglob(f"{start}*")]):
            file.parent.chmod(0o700)
            file.unlink()
    assert not any(map(controls.models.is_downloaded, lacking)) and controls.models.is_downloaded("blazepose")


def test_every_model_in_the_menu_runs_or_is_refused_in_one_line(catalogue, monkeypatch, caplog):
    with running(monkeypatch) as controls:
        for name in controls.models.names:
            before, is_downloaded = (
                (controls.models.current, controls.settings),
                controls.models.is_downloaded(name),
            )
            caplog.clear()
            controls.models.choose(name)
            settle(controls.session)
            errors = [record for record in caplog.records if record.levelname == "ERROR"]
            if is_downloaded:
                assert controls.models.current == name and controls.settings.effects and not errors
            else:
                (error,) = errors
                assert "download failed" in error.getMessage() and not error.exc_info
                assert (controls.models.current, controls.settings) == before


@pytest.mark.parametrize(
    ("model", "refused"),
    [
        ("automatic", "classes"),
        ("blazepose-lite", "classes parts people"),
        ("selfie-landscape", "classes parts people skeleton angles boxes avatar"),
        ("face", "blur replace transparent mask classes parts people"),
    ],
)
def test_every_effect_is_drawn_or_refused(catalogue, monkeypatch, model, refused):
    with running(monkeypatch) as controls:
        controls.models.choose(model)
        settle(controls.session)
        for effect in EFFECTS:
            controls.change(effect=[], background=None)
            with suppress(VulcamError):
                controls.toggle_effect(effect)
            settle(controls.session)
            drawn = controls.session.switcher.pipeline._resolved.drawn
            assert list(drawn) == [effect] * (effect not in refused.split())


def test_a_receiver_gets_what_each_model_finds(catalogue, monkeypatch, caplog):
    with running(monkeypatch, sink=Mock()) as controls:
        for name, kinds in [
            ("yolox-nano", ("objects",)),
            ("selfie", ("objects",)),  # It finds nothing to send, so it is refused.
            ("rtmpose-s + hands + face", ("poses", "hands", "faces")),
            ("automatic", ("poses",)),
        ]:
            controls.models.choose(name)
            settle(controls.session)
            assert controls.session.latest.kinds == kinds
    assert caplog.text.count("ERROR") == 1 and "selfie gives no objects" in caplog.text
