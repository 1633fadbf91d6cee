import logging
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from datetime import datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from itertools import islice
from urllib.request import urlopen

import pytest
import trustme

from tests.support import ffmpeg
from tests.support.clips import number_in, write_clip
from tests.support.server import serving
from tests.support.waiting import eventually
from vulcam.errors import SourceError
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.certificates import ServerCertificate

not_on_windows = pytest.mark.skipif(sys.platform == "win32", reason="FFmpeg leaves certificates to Windows")


class Broadcast:
    """Sends an MPEG-TS file over and over to one viewer, until it is cut."""

    def __init__(self, path, port=0):
        self._listener = socket.create_server(("127.0.0.1", port))
        self._listener.settimeout(60)
        self.port = self._listener.getsockname()[1]
        self._cut = threading.Event()
        self._thread = threading.Thread(target=self._send, args=(path.read_bytes(),))
        self._thread.start()

    def _send(self, content):
        with self._listener, suppress(OSError), self._listener.accept()[0] as viewer:
            while not self._cut.wait(0.05):
                viewer.sendall(content)

    def cut(self):
        self._cut.set()
        self._thread.join()


@pytest.fixture
def site(tmp_path):
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address:
        yield address


def last_number(url):
    with open_source(url) as stream:
        return number_in(list(stream)[-1].to_bgr())


def test_a_cut_stream_comes_back(tmp_path, caplog):
    first = Broadcast(write_clip(tmp_path / "first.ts", 20))
    with open_source(f"tcp://127.0.0.1:{first.port}") as stream:
        frames = iter(stream)
        before = next(frames)
        first.cut()
        eventually(lambda: stream.trouble)
        time.sleep(0.7)  # An attempt is refused meanwhile.
        second = Broadcast(write_clip(tmp_path / "second.ts", 20, (128, 96)), first.port)
        after = next(frame for frame in frames if frame.width == 128)
    second.cut()
    assert before.width == 96
    assert after.index > before.index and after.timestamp > before.timestamp + 0.7
    assert [record.levelno for record in caplog.records].count(logging.WARNING) == 1


@pytest.mark.filterwarnings("error")
def test_a_file_behind_a_url_plays_once_in_real_time(tmp_path, site):
    write_clip(tmp_path / "clip.mkv", 6)
    with open_source(f"http://{site}/clip.mkv") as stream:
        frames = list(stream)
    assert (number_in(frames[0].to_bgr()), number_in(frames[-1].to_bgr())) == (0, 5)
    assert frames[-1].timestamp - frames[0].timestamp > 0.4


def test_a_wrong_address_is_reported_without_its_password(site):
    with pytest.raises(SourceError, match="404") as raised:
        open_source(f"http://me:secret@{site}/none.mkv?token=secret")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("promised", ["whole", "part"], ids=["connection cut", "file cut"])
def test_a_cut_off_file_ends_and_says_why(tmp_path, suffix, promised):
    clip = write_clip(tmp_path / "clip.mkv", 40, options={"g": "1"})
    flags = "-c copy -movflags +faststart" if suffix == ".mp4" else "-c copy"
    whole = ffmpeg.convert(clip, tmp_path / f"copy{suffix}", flags).read_bytes()
    part = whole[: len(whole) // 3]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(whole if promised == "whole" else part)))
            self.end_headers()
            self.wfile.write(part)

    numbers = []
    with (
        serving(Handler) as site,
        open_source(f"http://{site}/clip{suffix}") as stream,
        pytest.raises(SourceError, match=r"cut off after [01]\.\d of 4\.0 s"),
    ):
        for frame in islice(stream, 40):
            numbers.append(number_in(frame.to_bgr()))
    assert numbers[0] == 0 and numbers == sorted(numbers)


def test_sound_that_outlasts_the_picture_is_no_cut(tmp_path, site):
    ffmpeg.convert(
        write_clip(tmp_path / "mute.mkv", 3), tmp_path / "clip.mkv", "-f lavfi -i sine=d=5 -c:v copy"
    )
    assert last_number(f"http://{site}/clip.mkv") == 2


@not_on_windows
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_redirected", [False, True])
def test_a_secure_stream_needs_a_trusted_certificate(tmp_path, monkeypatch, is_redirected):
    class Redirection(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", f"https://{secure}{self.path}")
            self.end_headers()

    write_clip(tmp_path / "clip.mkv", 2)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "mine.pem")
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with serving(files, authority.issue_cert("127.0.0.1")) as secure, serving(Redirection) as plain:
        url = f"http://{plain}/clip.mkv" if is_redirected else f"https://{secure}/clip.mkv"
        with pytest.raises(SourceError, match="certificate"):
            open_source(url)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "mine.pem"))
        assert last_number(url) == 1


@pytest.mark.parametrize("name", [pytest.param("clip.mkv", marks=not_on_windows), "clip.m3u8"])
def test_one_certificate_can_be_trusted_whatever_its_name_and_date(tmp_path, monkeypatch, name):
    ffmpeg.convert(write_clip(tmp_path / "a.mkv", 6), tmp_path / name, "-c copy")
    files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    own = trustme.CA().issue_cert("camera.example")
    expired = trustme.CA().issue_cert("127.0.0.1", not_after=datetime(2001, 1, 1))
    with serving(files, own) as site, serving(files, expired) as other_site:
        with pytest.raises(SourceError, match="IP address mismatch") as refusal:
            open_source(f"https://{site}/{name}")
        monkeypatch.setenv(*re.search(r"(VULCAM_TRUST)=(\w+)", str(refusal.value)).groups())
        assert last_number(f"https://{site}/{name}") == 5
        with pytest.raises(SourceError, match="expired"):
            open_source(f"https://{other_site}/{name}")
        expired.cert_chain_pems[0].write_to_path(tmp_path / "camera.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "camera.pem"))
        assert last_number(f"https://{other_site}/{name}") == 5


def test_the_tunnel_sends_nothing_to_a_server_whose_certificate_has_changed(tmp_path):
    authority, files = trustme.CA(), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with serving(files, authority.issue_cert("a.example")) as site:
        certificate = ServerCertificate(f"https://{site}/", 10)
    port = int(site.partition(":")[2])
    with (
        serving(files, authority.issue_cert("a.example"), port),
        certificate.tunnel() as url,
        pytest.raises(OSError),
    ):
        urlopen(url)
    with (
        serving(files, authority.issue_cert("a.example"), port),
        ServerCertificate(f"https://{site}/", 10).tunnel() as url,
        urlopen(url) as response,
    ):
        assert response.status == 200
