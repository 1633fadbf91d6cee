import hashlib
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import trustme
from click.testing import CliRunner

from tests.support.models import red_network
from tests.support.server import serving
from tests.support.tfjs import save_tiny_tfjs
from vulcam import ModelError, load_model
from vulcam.app.cli import cli
from vulcam.models.catalogue import CATALOGUE

NAME, FOLDER = "posenet-mobilenet-100", "posenet/mobilenet/quant2/100"
FILES = ["group1-shard1of2.bin", "group1-shard2of2.bin", "model-stride16.json"]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local mirror that holds one model, notes its requests, and can refuse some or cut a file off."""
    state = SimpleNamespace(root=tmp_path / "mirror", requests=[], cut_off=[], refusals=[])
    save_tiny_tfjs(state.root / FOLDER / FILES[-1])

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if state.refusals:
                self.send_error(state.refusals.pop(0))
            else:
                super().do_GET()

        def copyfile(self, source, destination):
            state.requests.append(name := self.path.rpartition("/")[2])
            destination.write(
                source.read(100 if state.requests.count(name) <= state.cut_off.count(name) else -1)
            )

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=state.root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("VULCAM_MIRROR", state.url)
        monkeypatch.setenv("VULCAM_MODELS", str(tmp_path / "models"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        state.files = lambda: sorted(path.name for path in (tmp_path / "models").rglob("*") if path.is_file())
        state.server = server
        yield state
        server.shutdown()


def test_a_model_is_downloaded_once(mirror):
    assert load_model(NAME).card.stride == 16
    load_model(NAME)
    assert sorted(mirror.requests) == mirror.files() == FILES


def test_a_busy_server_is_asked_again(mirror, monkeypatch):
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
    mirror.refusals += [429] * 5
    with pytest.raises(ModelError, match="HTTP status 429"):
        load_model(NAME)
    assert mirror.refusals == [429]
    mirror.refusals.append(503)
    load_model(NAME)
    assert mirror.files() == FILES


def test_a_download_that_is_cut_off_once_is_tried_again(mirror):
    mirror.cut_off.append(FILES[0])
    load_model(NAME)
    assert mirror.requests.count(FILES[0]) == 2 and mirror.files() == FILES


@pytest.mark.parametrize("address", ["http://[::1", "http://127.0.0.1:port", "127.0.0.1", "http://"])
def test_a_malformed_mirror_is_named(tmp_path, monkeypatch, address):
    monkeypatch.setenv("VULCAM_MIRROR", address)
    with pytest.raises(ModelError, match=r"not a valid .* URL\. Check VULCAM_MIRROR"):
        load_model(NAME, model_dir=tmp_path)


def test_a_file_over_the_limit_is_refused(mirror, monkeypatch):
    monkeypatch.setattr("vulcam.models.transfers.MAX_BYTES", 100)
    with pytest.raises(ModelError, match="over the limit of 100"):
        load_model(NAME)
    assert mirror.files() == []


def test_only_what_is_missing_is_fetched(mirror, tmp_path):
    load_model(NAME)
    (tmp_path / "models" / FOLDER / FILES[1]).unlink()
    load_model(NAME)
    assert mirror.requests[3:] == [FILES[1]]


@pytest.mark.parametrize("file", FILES[1:])
def test_a_damaged_file_is_fetched_again_and_kept_aside(mirror, file, tmp_path):
    expected, damaged = load_model(NAME).proto, tmp_path / "models" / FOLDER / file
    damaged.write_text("mine")
    assert load_model(NAME).proto == expected
    assert damaged.with_name(f"{file}.replaced").read_text() == "mine"


def test_a_pinned_file_is_checked_at_every_load(data, tmp_path, caplog):
    shutil.copytree(data / "models/selfie", tmp_path / "selfie", copy_function=shutil.copyfile)
    with (tmp_path / "selfie/selfie_segmentation.onnx").open("r+b") as file:
        file.seek(200_000)
        file.write(bytes(8))
    with pytest.raises(ModelError, match=r"save \S+/selfie_segmentation\.onnx in"):
        load_model("selfie", model_dir=tmp_path)
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("file", FILES)
def test_a_cut_off_download_leaves_nothing(mirror, file, tmp_path):
    mirror.cut_off += [file] * 2
    with pytest.raises(ModelError, match="cut off"):
        load_model(NAME)
    assert list(tmp_path.iterdir()) == [mirror.root]


@pytest.mark.parametrize(("file", "message"), [(FILES[1], "bytes, not 2,754"), (FILES[2], "not a TF.js")])
def test_a_wrong_file_is_not_kept(mirror, file, message):
    (mirror.root / FOLDER / file).write_text("<html>Sign in to this network</html>")
    with pytest.raises(ModelError, match=message):
        load_model(NAME)
    assert mirror.files() == []


def test_a_pinned_file_must_be_the_published_one(mirror):
    save_tiny_tfjs(mirror.root / "bodypix/mobilenet/quant2/075/model-stride16.json")
    with pytest.raises(ModelError, match="SHA-256"):
        load_model("bodypix")
    assert mirror.files() == []


def test_the_pins_are_those_of_the_real_files(mirror, data):
    for folder in (
        "bodypix/mobilenet/quant2/075",
        "selfie",
        "posenet/mobilenet/quant2/050",
        "openmmlab",
        "yunet",
    ):
        shutil.copytree(data / "models" / folder, mirror.root / folder, copy_function=shutil.copyfile)
    for name in ("bodypix", "posenet-mobilenet-050", "selfie", "selfie-landscape"):
        load_model(name)
    families = [load_model(name).card.family for name in ("rtmpose-s", "yolox-tiny-humanart", "yunet")]
    assert families == ["rtmpose", "rtmdet", "yunet"]
    assert len(mirror.files()) == 9


def test_offline_the_error_says_what_to_put_where(mirror, tmp_path):
    mirror.server.shutdown()
    mirror.server.server_close()
    with pytest.raises(ModelError, match="cannot be reached") as caught:
        load_model(NAME)
    assert f"{mirror.url}/{FOLDER}/{FILES[-1]}" in str(caught.value)
    assert str(caught.value).endswith(f"in {tmp_path / 'models' / FOLDER}")


@pytest.mark.parametrize(
    ("host", "is_trusted", "cause"),
    [("127.0.0.1", False, "unable to get local issuer"), ("other.test", True, "IP address mismatch")],
)
def test_a_refused_certificate_is_named(tmp_path, monkeypatch, host, is_trusted, cause):
    authority = trustme.CA()
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "trusted.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "trusted.pem"))
    with serving(SimpleHTTPRequestHandler, authority.issue_cert(host)) as site:
        monkeypatch.setenv("VULCAM_MIRROR", f"https://{site}")
        with pytest.raises(ModelError, match=f"certificate was refused: {cause}.*REQUESTS_CA_BUNDLE"):
            load_model(NAME, model_dir=tmp_path)


def test_downloads_at_once_do_not_disturb_each_other(mirror):
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(load_model, [NAME] * 4))
    assert len({model.proto.SerializeToString() for model in models}) == 1
    assert mirror.files() == FILES


@pytest.fixture
def zips(mirror, monkeypatch):
    """Two local hosts in place of OpenMMLab's. Returns where each one's zip goes, and the pinned file."""
    monkeypatch.delenv("VULCAM_MIRROR")
    entry, content = CATALOGUE["rtmpose-s"], red_network().SerializeToString()
    pins = {entry.files[None]: hashlib.sha256(content).hexdigest()}
    local = replace(entry, url=f"{mirror.url}/first", other_urls=(f"{mirror.url}/second",), pins=pins)
    monkeypatch.setitem(CATALOGUE, "rtmpose-s", local)

    def publish(host, members):
        (mirror.root / host).mkdir()
        with zipfile.ZipFile(mirror.root / host / entry.archive, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, member in members.items():
                archive.writestr(name, member)

    return SimpleNamespace(publish=publish, content=content, name=entry.archive)


@pytest.mark.parametrize("host", ["first", "second"])
def test_only_the_model_comes_out_of_a_zip_from_either_host(mirror, zips, host, tmp_path):
    zips.publish(host, {"deploy.json": "{}", "20230831/rtmpose/end2end.onnx": zips.content})
    load_model("rtmpose-s")
    assert mirror.files() == ["rtmpose-s_halpe26.onnx"]
    assert (tmp_path / "models/openmmlab/rtmpose-s_halpe26.onnx").read_bytes() == zips.content


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"end2end.onnx": b"other"}, "SHA-256 differs"),
        ({"deploy.json": b"{}"}, "holds no end2end.onnx"),
        ({"end2end.onnx": bytes(20_000)}, "over the limit of 10,000"),
    ],
)
def test_a_wrong_zip_is_refused(mirror, zips, members, message, monkeypatch):
    monkeypatch.setattr("vulcam.models.zips.MAX_BYTES", 10_000)
    zips.publish("first", members)
    zips.publish("second", {})
    (mirror.root / "second" / zips.name).write_text("<html>Sign in to this network</html>")
    advice = f"save the end2end.onnx inside {mirror.url}/first/{zips.name} as rtmpose-s_halpe26.onnx in"
    with pytest.raises(ModelError, match=f"{message}.*cannot be unzipped.*{advice}"):
        load_model("rtmpose-s")
    assert mirror.files() == []


def test_the_catalogue_gives_the_sizes_of_the_published_files(data):
    for name, entry in CATALOGUE.items():
        if entry.megabytes:
            path = data / "models" / entry.path(name, None)
            bundled = [each.beside(path) for each in entry.bundled.values()]
            size = sum(file.stat().st_size for file in (path, *bundled, *path.parent.glob("*.bin")))
            assert round(size / 1e6, 1) == entry.megabytes, name


def test_the_command_fetches_and_shows_what_is_there(mirror):
    def row(*arguments):
        result = CliRunner().invoke(cli, ["models", *arguments])
        assert result.exit_code == 0
        return next(line for line in result.stdout.splitlines() if line.startswith(NAME))

    assert row().endswith("no")
    assert row("--download", NAME).endswith("stride 16")
