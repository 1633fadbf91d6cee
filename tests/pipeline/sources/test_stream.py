import logging
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.clips import number_in, write_clip
from tests.support.waiting import eventually
from vulcam.errors import SourceError
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.stream import without_secrets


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
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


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
    assert without_secrets("rtsp://me:p@s/s?@camera/main?key=1") == "rtsp://camera/main"
