"""Vulcam reports to nobody, repeats no password, and keeps no code in shared folders."""

import json
import logging
import os
import subprocess
import sys
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import onnxruntime
import pytest

from tests.support.clips import write_clip
from tests.support.command import start, vulcam
from tests.support.models import save_pose_model, save_red_model
from tests.support.server import serving
from vulcam import ModelError, Pipeline, VulcamError, Worker, load_model
from vulcam.errors import distinct_names, without_secrets
from vulcam.pipeline.sources import open_source, still_frame

ROOT = Path(__file__).parent.parent
# The real library is never loaded with its telemetry on: a failing test would send a report.
FAKE_ONNXRUNTIME = """
import os
print("variable:", os.environ.get("ORT_DISABLE_TELEMETRY"))
def disable_telemetry_events(): print("events off")
"""


def python(code, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    return subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT, env=environment)


@pytest.mark.parametrize(
    ("modules", "expected"),
    [
        ("vulcam, onnxruntime", ["variable: 1"]),
        ("vulcam.app.__main__, onnxruntime", ["variable: 1"]),
        ("benchmarks, onnxruntime", ["variable: 1"]),
        ("tests.conftest, onnxruntime", ["variable: 1"]),
        ("onnxruntime, vulcam", ["variable: None", "events off"]),
    ],
)
def test_telemetry_is_off_however_vulcam_is_entered(tmp_path, modules, expected):
    (tmp_path / "onnxruntime.py").write_text(FAKE_ONNXRUNTIME)
    assert python(f"import {modules}", PYTHONPATH=tmp_path).splitlines() == expected


def test_telemetry_events_are_off_before_a_session_opens(tmp_path, monkeypatch):
    """onnxruntime's Windows build does not read the variable."""
    calls, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: calls.append("off"))
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *a, **k: calls.append("on") or session(*a, **k)
    )
    Worker(load_model(save_red_model(tmp_path)), backend="cpu").close()
    assert calls == ["off", "on"]


def test_templates_leave_nothing_in_the_temporary_folder(tmp_path):
    code = "from vulcam.wgsl import _environment as e; e().get_template(e().list_templates(['wgsl'])[0])"
    python(code, TMPDIR=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://me:secret@camera:554/main", "rtsp://camera:554/main"),
        ("RTSP://me:my secret@camera/main", "RTSP://camera/main"),
        ("rtsp://me:p@s/s?@camera/main?key=1", "rtsp://camera/main"),
        ("rtsp://me:123/secret@camera/main", "rtsp://camera/main"),
        ("rtsp://me:secret==@[::1]:554/main", "rtsp://[::1]:554/main"),
        ("rtsp://me:sec/ret=@camera/main", "rtsp://***"),
        ("https://secret@host/models", "https://host/models"),
        ("http://camera:80/video?user=me@example.com&pwd=secret", "http://camera:80/video"),
        ("http://camera/video?me@example.com&pwd=secret", "http://camera/video"),
        ("srt://camera:9000?passphrase=secret", "srt://camera:9000"),
        ("rtsp://camera:554/user=me_password=secret_channel=1.sdp", "rtsp://camera:554/"),
        ("rtsp://camera:554/live/user=me&password=s@e/cret/0", "rtsp://camera:554/live/"),
        ("http:/me:secret@host/a.mp4", "http:/host/a.mp4"),
        (r"http:\me:secret@host\a.mp4", r"http:\host\a.mp4"),
        ("rtmp://host/live/9fK2xQ7LmZ4vB8nT", "rtmp://host/live/9fK2"),
        ("https://me:secret@host/9fK2-xQ7L_mZ4v-B8nT/a.m3u8?b", "https://host/9fK2/a.m3u8"),
        (r"http:\host\9fK2xQ7LmZ4vB8nT\main", r"http:\host\9fK2\main"),
        ("rtsp://a-camera-with-a-long-name:554/fifteen-letters/a-long-name-of-a-file.sdp", None),
        (
            "http://host/cam 1/9fK2xQ7LmZ4vB8nT/my list.m3u8?token=secret",
            "http://host/cam 1/9fK2/my list.m3u8",
        ),
        ("rtsp://a-camera-with-a-long-name/main", None),
        ("https://host/models@2/a.onnx", None),
        ("file:///home/me/models", None),
        (r"C:\me@work\a=b.mp4", None),
        ("http://host:80/a.onnx in /home/me@work", None),
    ],
)
def test_a_url_keeps_only_its_public_part(url, shown):
    for sentence in ("{}", "Cannot read '{}'. Check it.", "{}: 96x64"):
        cleaned = without_secrets(sentence.format(url))
        assert cleaned == without_secrets(cleaned) == sentence.format(shown or url)


def test_a_source_is_redacted_to_its_end(url, tmp_path):
    (tmp_path / "clip.mkv").rename("cam (1), hall.mkv")
    address, name = (
        f"{url}/cam (1), hall.mkv?key=my hunter2",
        f"http://{url.partition('@')[2]}/cam (1), hall.mkv",
    )
    assert distinct_names([address]) == [name]
    for fail in (open_source, still_frame):
        with pytest.raises(VulcamError) as raised:
            fail(address.replace("hall", "none"))
        assert "hunter2" not in str(raised.value)


@pytest.fixture
def url(tmp_path, monkeypatch):
    """The address, with a password, of the current folder, which holds a clip and a model."""
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "clip.mkv", 3)
    save_red_model(tmp_path)
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *arguments: None)
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        monkeypatch.setenv("VULCAM_MIRROR", f"http://me:hunter2@{site}")
        yield os.environ["VULCAM_MIRROR"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("run {url}/clip.mkv --json out", 3),
        ("run clip.mkv {url}/clip.mkv --model red.onnx --backend cpu --masks out", 3),
        ("run clip.mkv --model red.onnx -o out.mp4 --background {url}/room.jpg", 2),
        ("run clip.mkv --json out --model {url}/a.onnx?key=hunter2", 4),
        ("run clip.mkv --json out --config {url}/a.toml", 2),
        ("run clip.mkv --json out --every {url}", 2),
        ("live {url}/user=me_password=hunter2/0 --no-window --json out", 3),
        ("models --download selfie --model-dir out", 4),
        ("{url}/clip.mkv", 2),
        ("run {url}/key-is-hunter2-here --json out", 3),
        ("run clip.mkv {url}/key-is-hunter2-here --model red.onnx --backend cpu --masks out", 3),
        ("live {url}/key-is-hunter2-here {url}/key-is-hunter2-there --no-window --json out", 3),
        ("live --frames {url}/key-is-hunter2-here", 2),
    ],
)
@pytest.mark.parametrize("folder", ["", "/cam 1"])
def test_no_command_repeats_a_password(url, tmp_path, monkeypatch, arguments, code, folder):
    monkeypatch.setenv("VULCAM_CACHE", str(tmp_path / "cache"))
    said = vulcam(
        "--verbose", *(each.format(url=url + folder) for each in arguments.split()), code=code
    ).output
    assert "Error" in said and "hunter2" not in said
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_sources_whose_keys_are_cut_alike_keep_distinct_names(url, tmp_path):
    keys = "key-is-hunter2-here", "key-is-hunter2-there"
    for key in keys:
        write_clip(tmp_path / "long.mkv", 15).rename(key)
    model = "--model", save_pose_model(tmp_path), "--size", 65, "--backend", "cpu"
    said = vulcam("live", *(f"{url}/{key}" for key in keys), *model, "--no-window", "--json", "out").output
    lines = (tmp_path / "out").read_text()
    name = f"http://{url.partition('@')[2]}/key-"
    assert {json.loads(line)["source"] for line in lines.splitlines()} == {name, f"{name} #2"}
    assert "hunter2" not in said + lines


def test_a_models_address_stays_whole_for_fetching_by_hand():
    address = "https://host/resolve/0123456789abcdef0123/a.onnx"
    assert str(ModelError(f"Fetch {address}?token=secret.")) == f"Fetch {address}."


def test_ffmpeg_does_not_repeat_a_password(url, tmp_path):
    """It logs each address of a playlist that it opens, or fails to, straight to standard error."""
    (tmp_path / "a.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nnone.ts\n#EXT-X-ENDLIST\n"
    )
    with start("live", f"{url}/a.m3u8", "--no-window", "--json", "-", "--verbose") as process:
        said = "".join(process.communicate())
    assert "a.m3u8 cannot be read" in said and "hunter2" not in said


@pytest.mark.parametrize(
    "fail",
    [
        lambda url: open_source(f"{url}/none.mkv"),
        lambda url: load_model("selfie", model_dir="none"),
        lambda url: load_model(f"{url}/a.onnx"),
        lambda url: Pipeline("red.onnx", effect="replace", background=f"{url}/room.jpg"),
    ],
    ids=["stream", "mirror", "model", "background"],
)
def test_no_log_or_traceback_in_python_holds_a_password(url, caplog, fail):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(VulcamError) as raised:
        fail(url)
    assert "hunter2" not in "".join(
        [*traceback.format_exception(raised.value), repr(raised.value), caplog.text]
    )
