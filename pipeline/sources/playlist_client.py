"""Downloads an HLS playlist and its parts for FFmpeg.

Left to itself, FFmpeg passes over a missing part in silence or aborts the process, and fetches the parts
without the options that say which certificates to trust.
"""

import errno
from base64 import b64encode
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from urllib.parse import urljoin, urlsplit

import av
import requests
from av.container import InputContainer
from av.stream import Discard
from requests.auth import HTTPDigestAuth
from requests.exceptions import HTTPError, SSLError, Timeout
from requests.utils import get_auth_from_url

from vulcam.models.transfers import retrying_session
from vulcam.pipeline.sources.certificates import authorities_file
from vulcam.pipeline.sources.ffmpeg import ANY_METADATA, main_video
from vulcam.pipeline.sources.playlist import HEAD_BYTES, REFERENCE, is_cut, is_media, played_lists, seconds_of

_SIGNATURE = b"#EXTM3U"
_CHUNK_BYTES = 2**14
_MAX_BYTES = 2**28  # of a file that must be held whole: a playlist, or an encrypted part


class PlaylistClient:
    """Opens a playlist by its http or https URL, and makes every request that FFmpeg asks for."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        #: By URL, the requests that failed. FFmpeg was given an empty file for each, and has gone on.
        self.failures: dict[str, OSError] = {}
        #: How long the variant that is played lasts, or 0 if it is live.
        self.seconds = 0.0
        self._lists: dict[str, str] = {}

    @contextmanager
    def open(self, url: str, options: Mapping[str, str], *, use_proxy: bool) -> Iterator[InputContainer]:
        self.failures.clear()
        with retrying_session() as self._session:
            self._session.trust_env, self._session.verify = use_proxy, authorities_file()
            try:
                container = av.open(
                    url,
                    format="hls",
                    container_options={**options, "http_multiple": "0"},
                    timeout=self._timeout,
                    io_open=lambda url, flags, options: _ChunkReader(self._download(url, options)),
                    **ANY_METADATA,
                )
            except av.FFmpegError as error:
                raise next(iter(self.failures.values()), error) from None
            with container:
                if video := main_video(container):
                    self._drop_other_variants(container, video, self._lists.get(url, ""))
                yield container

    def _drop_other_variants(self, container: InputContainer, video: av.VideoStream, text: str) -> None:
        """FFmpeg has tried the start of every variant, and would go on downloading them all."""
        for stream in container.streams:
            if stream.id != video.id:  # It numbers the stream's playlist.
                stream.discard = Discard.all
        if names := played_lists(text, video):
            text = self._lists.get(names[0], text)
        self.failures = {url: failure for url, failure in self.failures.items() if url in text}
        self.seconds = seconds_of(text) if "#EXT-X-ENDLIST" in text else 0.0

    def _download(self, url: str, options: Mapping[str, str]) -> Generator[bytes, None, None]:
        """The file's bytes. A failure is kept and not raised: PyAV would print it, with the URL."""
        plain_url = url.removeprefix("crypto+")
        chunks = self._chunks(plain_url, options)
        try:
            yield from chunks if plain_url == url else _decrypted(_joined(chunks), options)
        except Exception as error:
            self.failures[plain_url] = _described(error)

    def _chunks(self, url: str, options: Mapping[str, str]) -> Iterator[bytes]:
        start, end = int(options.get("offset", 0)), int(options.get("end_offset", 0))
        headers = {"Range": f"bytes={start}-{end - 1}"} if end else {}
        with self._get(url, headers) as response:
            response.raise_for_status()
            if headers and response.status_code != 206 and start:
                raise OSError(errno.ESPIPE, "the server sends no byte ranges")
            chunks = response.iter_content(_CHUNK_BYTES)
            first = next(chunks, b"")
            if first.startswith(_SIGNATURE):  # FFmpeg cannot know where a redirection has led.
                text = _joined(chain([first], chunks)).decode(errors="replace")
                self._lists[url] = REFERENCE.sub(lambda name: urljoin(response.url, name[0]), text)
                yield self._lists[url].encode()
            elif any(f'URI="{url}"' in text for text in self._lists.values()) and not end:  # such as a key
                yield from chain([first], chunks)
            elif is_media(first[:HEAD_BYTES]):
                size = 0
                for chunk in chain([first], chunks):
                    size += len(chunk)
                    yield chunk
                if size < end - start or is_cut(first[:HEAD_BYTES], size):
                    raise OSError(errno.ENODATA, "its file is cut off")
            else:
                raise OSError(errno.ENODATA, "the server sent no media")

    def _get(self, url: str, headers: Mapping[str, str]) -> requests.Response:
        response = self._session.get(url, headers=headers, stream=True, timeout=self._timeout)
        if urlsplit(url).username and "digest" in response.headers.get("WWW-Authenticate", "").lower():
            response.close()
            digest = HTTPDigestAuth(*get_auth_from_url(url))
            return self._session.get(url, headers=headers, stream=True, timeout=self._timeout, auth=digest)
        return response


class _ChunkReader:
    """A file object for PyAV, with only `read` and `close`, over chunks of bytes."""

    def __init__(self, chunks: Generator[bytes, None, None]) -> None:
        self._chunks, self._unread = chunks, memoryview(b"")
        self.close = chunks.close

    def read(self, size: int) -> bytes:
        unread = self._unread or memoryview(next(self._chunks, b""))
        self._unread = unread[size:]
        return bytes(unread[:size])


def _decrypted(content: bytearray, options: Mapping[str, str]) -> Iterator[bytes]:
    """FFmpeg decrypts AES-128 only in what it opens by URL."""
    url = f"crypto:data:video/mp2t;base64,{b64encode(content).decode()}"
    with av.open(url, format="data", container_options={n: options[n] for n in ("key", "iv")}) as container:
        yield from (bytes(packet) for packet in container.demux() if packet.size)


def _joined(chunks: Iterator[bytes]) -> bytearray:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > _MAX_BYTES:
            raise OSError(errno.EFBIG, f"a file of over {_MAX_BYTES >> 20} MiB")
    return content


def _described(error: Exception) -> OSError:
    """The failure in a few words and without its URL. As from FFmpeg, a failure of TLS is EIO."""
    if isinstance(error, HTTPError) and error.response is not None:
        return OSError(errno.ENOENT, f"{error.response.status_code} {error.response.reason}")
    if isinstance(error, SSLError):
        return OSError(errno.EIO, "no secure connection")
    if isinstance(error, Timeout):
        return OSError(errno.ETIMEDOUT, "no answer")
    return OSError(errno.ENODATA, getattr(error, "strerror", None) or "a download failed")
