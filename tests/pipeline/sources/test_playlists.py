"""HLS playlists, on disk and behind a URL."""

from http.server import BaseHTTPRequestHandler

import pytest
import trustme

from tests.support import ffmpeg
from tests.support.clips import number_in, write_clip
from tests.support.command import vulcam
from tests.support.models import save_red_model
from tests.support.server import serving
from tests.support.waiting import eventually
from vulcam.errors import SourceError
from vulcam.pipeline.sources import open_source


@pytest.fixture
def make_playlist(tmp_path):
    """Nine frames in three parts, list0.ts to list2.ts."""

    def make(options=""):
        clip = write_clip(tmp_path / "clip.mkv", 9, rate=30, options={"g": "3", "bf": "0"})
        options = f"-c copy -hls_time 0.09 -hls_list_size 0 {options}"
        edit(path := ffmpeg.convert(clip, tmp_path / "list.m3u8", options), "DURATION:0", "DURATION:1")
        return path

    return make


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def host(folder, challenge=None):
    """A server like a CDN's: /enter/NAME sets a cookie and redirects, and /NAME needs it and takes ranges."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = folder / self.path.rpartition("/")[2]
            if challenge and challenge.split()[0] not in self.headers.get("Authorization", ""):
                self.answer(401, {"WWW-Authenticate": challenge})
            elif self.path == "/enter/list.m3u8":
                self.answer(302, {"Location": "/list.m3u8", "Set-Cookie": "seen=1; Path=/"})
            elif self.path.count("/") > 1 or not path.exists():
                self.answer(404, {})
            elif path.suffix == ".ts" and (folder / "private").exists() and "Cookie" not in self.headers:
                self.answer(403, {})
            else:
                first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
                content = path.read_bytes()[int(first) : int(last) + 1 if last else None]
                self.answer(206 if last else 200, {"Content-Type": "application/x-mpegurl"}, content)

        def answer(self, status, headers, content=b""):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    return Handler


def play(url):
    """How many frames were decoded, counting the dropped ones, and the number that the last one shows."""
    with open_source(url) as stream:
        *_, last = stream
    return last.index + 1, number_in(last.to_bgr())


@pytest.mark.parametrize("part", range(3))
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_missing_part_on_disk_is_named_and_gives_exit_code_3(tmp_path, make_playlist, part, is_nested):
    path = make_playlist()
    if is_nested:
        (path := tmp_path / "main.m3u8").write_text("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nlist.m3u8\n")
    command = "run", path, "--model", save_red_model(tmp_path), "--backend", "cpu", "--size", 65, "--masks"
    vulcam(*command, tmp_path / "whole")
    (tmp_path / f"list{part}.ts").unlink()
    assert f"list{part}.ts" in vulcam(*command, tmp_path / "cut", code=3).output
    assert [len(list((tmp_path / name).rglob("*.png"))) for name in ("whole", "cut")] == [9, 6]


def test_an_unfinished_playlist_on_disk_is_read_from_its_start(tmp_path):
    clip = write_clip(tmp_path / "clip.mkv", 6, options={"g": "1"})
    options = "-c copy -hls_time 0.09 -hls_list_size 0 -hls_flags omit_endlist"
    edit(path := ffmpeg.convert(clip, tmp_path / "list.m3u8", options), "DURATION:0", "DURATION:1")
    with open_source(path) as source:
        assert [number_in(frame.to_bgr()) for frame in source] == list(range(6))


@pytest.mark.parametrize("part", range(3))
def test_a_missing_part_behind_a_url_is_an_error(tmp_path, make_playlist, part, capfd):
    make_playlist()
    (tmp_path / f"list{part}.ts").unlink()
    with serving(host(tmp_path)) as site, pytest.raises(SourceError, match="404"):
        play(f"http://{site}/list.m3u8")
    assert "PyAV" not in capfd.readouterr().err


def test_a_live_playlist_plays_on_past_a_missing_part(tmp_path, make_playlist, caplog):
    make_playlist("-hls_flags omit_endlist")
    (tmp_path / "list1.ts").unlink()
    with serving(host(tmp_path)) as site, open_source(f"http://{site}/list.m3u8") as stream:
        frames = iter(stream)
        eventually(lambda: number_in(next(frames).to_bgr()) >= 6)
    assert caplog.text.count("lacks a part (404") == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["list.m3u8", "list"])
def test_a_secure_playlist_plays_once_its_authority_is_trusted(tmp_path, make_playlist, monkeypatch, name):
    make_playlist().rename(tmp_path / name)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "mine.pem")
    with serving(host(tmp_path), authority.issue_cert("127.0.0.1")) as site:
        with pytest.raises(SourceError, match="certificate was refused"):
            play(f"https://{site}/{name}")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "mine.pem"))
        assert play(f"https://{site}/{name}") == (9, 8)


@pytest.mark.parametrize("options", ["-hls_flags single_file", "-hls_segment_type fmp4"])
def test_byte_ranges_and_fragmented_mp4_play(tmp_path, make_playlist, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    make_playlist(options)
    with serving(host(tmp_path)) as site:
        assert play(f"http://{site}/list.m3u8") == (9, 8)


def test_encrypted_parts_play(tmp_path, make_playlist):
    (tmp_path / "key").write_bytes(b"0123456789abcdef")
    (tmp_path / "key.txt").write_text(f"key\n{tmp_path / 'key'}\n")
    make_playlist(f"-hls_key_info_file {tmp_path / 'key.txt'}")
    with serving(host(tmp_path)) as site:
        assert play(f"http://{site}/list.m3u8") == (9, 8)


@pytest.mark.parametrize("challenge", ['Basic realm="a"', 'Digest realm="a", nonce="1"'])
def test_a_password_a_cookie_and_a_redirection_hold_for_the_parts(tmp_path, make_playlist, challenge):
    make_playlist()
    (tmp_path / "private").touch()
    with serving(host(tmp_path, challenge)) as site:
        assert play(f"http://me:secret@{site}/enter/list.m3u8") == (9, 8)


def test_a_playlist_behind_a_url_cannot_name_a_file_on_this_computer(tmp_path, make_playlist):
    edit(make_playlist(), "list", f"file:{tmp_path}/list")
    with serving(host(tmp_path)) as site, pytest.raises(SourceError, match="cannot be read"):
        play(f"http://{site}/list.m3u8")
