"""Network streams, through PyAV: RTSP, RTMP, HTTP, HLS, SRT, and whatever else FFmpeg opens by URL."""

import errno
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

import av
from av.container import InputContainer

from vulcam.errors import SourceError, source_name
from vulcam.pipeline.frame import Frames
from vulcam.pipeline.sources.certificates import TLS_SCHEMES, ServerCertificate, authorities_file
from vulcam.pipeline.sources.clock import Packet, continuous_packets
from vulcam.pipeline.sources.decoding import VideoDecoder
from vulcam.pipeline.sources.ffmpeg import ANY_METADATA
from vulcam.pipeline.sources.live import LiveSource
from vulcam.pipeline.sources.playlist_client import PlaylistClient

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10.0
_LENGTH_TOLERANCE = 1.0  # seconds by which a whole file may differ from the length that it declares


class NetworkStream(LiveSource):
    """A live stream reconnects when it is cut. A whole file behind a URL plays once, in real time."""

    def __init__(self, url: str, name: str | None = None, *, wait: bool = True) -> None:
        super().__init__(name or source_name(url))
        self._url = url
        self._scheme = url.partition(":")[0].lower()
        # On the source's own clock: where it says that it ends, and how far it has been read.
        self._declared_end: float | None = None
        self._reached = 0.0
        self._start(wait)

    def _connect(self) -> Frames:
        self._playlist = PlaylistClient(TIMEOUT_SECONDS)
        try:
            with ExitStack() as resources:
                yield from self._play(self._open(resources))
        except (av.FFmpegError, OSError) as error:
            reason = "no answer" if isinstance(error, av.error.ExitError | TimeoutError) else error.strerror
            # FFmpeg's own message, which a traceback would show, holds the whole URL.
            if self.has_opened and self._is_file():
                raise self._cut_off(reason) from None
            advice = "Check the address."
            if error.errno == errno.EIO and self._scheme == "http":
                advice += " If it leads to an https one with a certificate of your own, give that address."
            raise SourceError(f"{self.name} cannot be read ({reason}). {advice}") from None

    def _open(self, resources: ExitStack) -> InputContainer:
        """Connect directly, or through a tunnel if FFmpeg refuses a certificate that the user trusts."""
        try:
            return self._open_url(self._url, resources)
        except (av.FFmpegError, OSError) as error:
            # FFmpeg says no more of a refused certificate than EIO, or on Windows "unknown".
            is_vague = error.errno == errno.EIO or isinstance(error, av.error.UnknownError)
            if not (is_vague and self._scheme in TLS_SCHEMES):
                raise
        certificate = ServerCertificate(self._url, TIMEOUT_SECONDS)
        if not certificate.is_trusted:
            raise SourceError(f"{self.name} cannot be read: {certificate.refusal()}")
        return self._open_url(resources.enter_context(certificate.tunnel()), resources)

    def _open_url(self, url: str, resources: ExitStack) -> InputContainer:
        options = _options(self._scheme, is_tunnel=url != self._url)
        is_web = self._scheme in ("http", "https")
        if not (is_web and re.match(r"(?i)[^?#]*\.m3u8($|[?#])", url)):
            # A playlist under another name shows here, or fails on its parts' certificates.
            with suppress(*[av.InvalidDataError] * is_web):
                container: InputContainer = av.open(
                    url, container_options=options, timeout=TIMEOUT_SECONDS, **ANY_METADATA
                )
                if not (is_web and container.format.name == "hls"):
                    return resources.enter_context(container)
                container.close()
        return resources.enter_context(self._playlist.open(url, options, use_proxy=url == self._url))

    def _play(self, container: InputContainer) -> Frames:
        failures = self._playlist.failures
        length = self._playlist.seconds or (container.duration or 0) / av.time_base
        self._declared_end = (container.start_time or 0) / av.time_base + length if length else None
        self._reached = 0.0
        decoder = VideoDecoder(self.name, container, "SLICE")  # Each frame thread would add a frame of delay.
        self.rate, self.encoding = float(decoder.stream.average_rate or 30), decoder.stream.codec_context.name
        damage = {"": OSError(errno.EILSEQ, "one is damaged")} if self._playlist.seconds else {}
        pictures = decoder.pictures(self._demux(container, decoder.stream), lambda: failures.update(damage))
        frames = (decoder.convert(picture, timestamp=picture.time or 0.0) for picture in pictures)
        # These arrive in bursts, of which only the last frame would be seen.
        if length or container.format.name in ("hls", "dash"):
            frames = self._in_real_time(frames)
        for frame in frames:
            while failures and not length:
                logger.warning("%s lacks a part (%s).", self.name, failures.popitem()[1].strerror)
            yield replace(frame, timestamp=self._now())
        if not length:
            raise SourceError(f"{self.name} ended. Check that it is still being sent.")
        if failure := next(iter(failures.values()), None):
            raise SourceError(f"{self.name} lacks a part ({failure.strerror}), so frames are missing.")
        # Some formats count their length from time 0, and others from their first frame.
        if self._reached < length - _LENGTH_TOLERANCE:
            raise self._cut_off("the rest is missing")

    def _is_file(self) -> bool:
        """Whether it has a length. Live fragmented MP4 declares its first fragment's, and plays past it."""
        return self._declared_end is not None and self._reached < self._declared_end + _LENGTH_TOLERANCE

    def _cut_off(self, reason: str | None) -> SourceError:
        return SourceError(
            f"{self.name} is cut off after {self._reached:.1f} of {self._declared_end:.1f} s ({reason}). "
            "Check the file and the connection."
        )

    def _demux(self, container: InputContainer, video: av.VideoStream) -> Iterator["Packet | None"]:
        # A playlist's clock may restart. The sound counts too, as it may outlast the picture.
        for packet in continuous_packets(container, video) if self._playlist.seconds else container.demux():
            if packet.pts is not None and packet.time_base:
                end = (packet.pts + (packet.duration or 0)) * packet.time_base
                self._reached = max(self._reached, float(end))
            if packet.stream is video:
                yield packet
        if self._playlist.seconds:  # Retimed packets lack the empty one that drains the decoder.
            yield None


def _options(scheme: str, is_tunnel: bool) -> dict[str, str]:
    """FFmpeg's options. Those for TLS go with every scheme, as http may redirect to https."""
    warnings.filterwarnings("ignore", ".*'(tls_verify|http_persistent)'")  # PyAV 19 warns of unused ones.
    options = {
        "analyzeduration": "500000",  # microseconds; FFmpeg would look at 5 s before the first frame
        "rw_timeout": str(round(TIMEOUT_SECONDS * 1e6)),
        "tls_verify": "1",  # PyAV 18 would take any certificate.
        "ca_file": authorities_file(),
        "http_persistent": "0",  # With it, a playlist's missing part aborts the process.
    }
    if scheme.startswith("rtsp"):  # A lost UDP packet smears the picture until the next keyframe.
        options |= {"rtsp_transport": "tcp"} if is_tunnel else {"rtsp_flags": "prefer_tcp"}
    if is_tunnel:  # A proxy would see the password.
        options["http_proxy"] = ""
    return options
