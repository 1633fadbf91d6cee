"""HLS playlists, on disk and behind a URL."""

import re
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
from vulcam.pipeline.sources.span import WHOLE, TimeSpan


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


def host(folder, challenge=None, busy=()):
    """A server like a CDN's: /enter/NAME sets a cookie and redirects, and /NAME needs it and takes ranges."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = folder / self.path.partition("?")[0].rpartition("/")[2]
            if challenge and challenge.split()[0] not in self.headers.get("Authorization", ""):
                self.answer(401, {"WWW-Authenticate": challenge})
            elif path.name in busy:
                busy.remove(path.name)
                self.answer(503, {})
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


def read(path, span=WHOLE):
    """How many frames a playlist on disk gives, and what it lacks."""
    with open_source(path, span) as source:
        return len(list(source)), source.damage


SPOILT = {
    "error page": lambda content: b"<html>404 Not Found</html>",
    "zeros": lambda content: bytes(len(content)),
    "cut": lambda content: content[:-200],
}


@pytest.mark.parametrize("spoil", SPOILT)
@pytest.mark.parametrize("part", ["list1.ts", "list2.ts", "list1.m4s", "list2.m4s"])
def test_a_spoilt_part_is_noticed(tmp_path, make_playlist, monkeypatch, part, spoil):
    monkeypatch.chdir(tmp_path)
    path = make_playlist("-hls_segment_type fmp4" if part.endswith("m4s") else "")
    (tmp_path / part).write_bytes(SPOILT[spoil]((tmp_path / part).read_bytes()))
    assert read(path)[1]
    with serving(host(tmp_path)) as site, pytest.raises(SourceError, match=r"lacks a part|cut off"):
        play(f"http://{site}/list.m3u8")


def test_a_playlist_on_disk_that_plays_much_less_than_it_declares_is_cut_off(make_playlist):
    edit(path := make_playlist(), "#EXTINF:0.", "#EXTINF:1.")
    assert "is cut off" in read(path)[1]


def test_a_still_picture_and_sound_that_outlasts_it_are_no_loss(tmp_path):
    clip = write_clip(
        tmp_path / "clip.mkv", 4, milliseconds=[0, 100, 1500, 1600], options={"g": "2", "bf": "0"}
    )
    options = "-f lavfi -i sine=d=5 -c:v copy -hls_time 1 -hls_list_size 0"
    path = ffmpeg.convert(clip, tmp_path / "list.m3u8", options)
    path.write_text(re.sub(r"#EXTINF:.*(?=\nlist1)", "#EXTINF:3.5,", path.read_text()))
    assert read(path) == (4, None)


@pytest.mark.parametrize("has_offsets", [True, False])
def test_byte_ranges_beyond_their_file_are_noticed(tmp_path, make_playlist, has_offsets):
    path = make_playlist("-hls_flags single_file")
    last = int(re.findall(r"@(\d+)", path.read_text())[-1])
    if not has_offsets:
        path.write_text(re.sub(r"@\d+", "", path.read_text()))
    assert read(path) == (9, None)
    (tmp_path / "list.ts").write_bytes((tmp_path / "list.ts").read_bytes()[:last])
    assert read(path) == (6, f"lacks its part {tmp_path / 'list.ts'}")
    with serving(host(tmp_path)) as site, pytest.raises(SourceError, match="lacks a part"):
        play(f"http://{site}/list.m3u8")


def test_only_the_parts_before_the_end_of_a_span_are_needed(tmp_path, make_playlist):
    path = make_playlist()
    (tmp_path / "list1.ts").unlink()
    assert read(path, TimeSpan(end=0.09)) == (3, None)
    assert "list1.ts" in read(path, TimeSpan(end=0.25))[1]


@pytest.mark.parametrize("names", [("list", "absent"), ("absent", "list"), ("list", "other")])
def test_only_the_variant_that_is_played_is_needed(tmp_path, make_playlist, names):
    other = make_playlist().read_text().replace("list2", "absent").replace("list1", "list2")
    (tmp_path / "other.m3u8").write_text(other.replace("list0", "list1"))
    variants = "".join(f"#EXT-X-STREAM-INF:BANDWIDTH={n}\n{name}.m3u8\n" for n, name in enumerate(names, 1))
    (path := tmp_path / "main.m3u8").write_text(
        f'#EXTM3U\n{variants}#EXT-X-I-FRAME-STREAM-INF:BANDWIDTH=1,URI="absent.m3u8"\n'
    )
    with serving(host(tmp_path)) as site:
        assert (read(path), play(f"http://{site}/main.m3u8")) == ((9, None), (9, 8))
        (tmp_path / "list0.ts").unlink()
        assert "list0.ts" in read(path)[1]
        with pytest.raises(SourceError, match="lacks a part"):
            play(f"http://{site}/main.m3u8")


def test_the_sound_of_a_variant_on_disk_is_needed_too(tmp_path, make_playlist):
    make_playlist()
    (path := tmp_path / "main.m3u8").write_text(
        '#EXTM3U\n#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="a",URI="sound.m3u8"\n'
        '#EXT-X-STREAM-INF:BANDWIDTH=1,AUDIO="a"\nlist.m3u8\n'
    )
    assert "sound.m3u8" in read(path)[1]


def test_a_clock_that_restarts_loses_nothing(tmp_path, make_playlist, monkeypatch):
    monkeypatch.setattr("vulcam.pipeline.sources.network._LENGTH_TOLERANCE", 0.05)
    path = make_playlist("-muxdelay 0")
    parts = re.search(r"(?s)#EXTINF.*\.ts\n", path.read_text())[0]
    edit(path, parts, f"{parts}#EXT-X-DISCONTINUITY\n{parts}")
    with serving(host(tmp_path)) as site:
        assert (read(path), play(f"http://{site}/list.m3u8")) == ((18, None), (18, 8))


def test_a_busy_server_is_asked_again_for_a_part(tmp_path, make_playlist):
    make_playlist()
    with serving(host(tmp_path, busy=["list1.ts"])) as site:
        assert play(f"http://{site}/list.m3u8") == (9, 8)


def test_a_playlists_name_in_the_query_makes_no_playlist(tmp_path, make_playlist):
    make_playlist()
    with serving(host(tmp_path)) as site:
        assert play(f"http://{site}/clip.mkv?from=list.m3u8") == (9, 8)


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
    (tmp_path / "key").write_bytes(b"0123456789abcdef\n")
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
