"""Results as Open Sound Control messages over UDP."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from pythonosc.osc_message_builder import build_msg

from vulcam.errors import UsageError
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.osc_messages import Message, PoseOscMessages, VulcamMessages
from vulcam.pipeline.sinks.udp import UdpSender

_FORMATS: dict[str, Callable[[], VulcamMessages | PoseOscMessages]] = {
    "vulcam": VulcamMessages,
    "normalised": partial(VulcamMessages, is_normalised=True),
    "poseosc": PoseOscMessages,
}


class OscSink:
    """Sends to `HOST:PORT`. Like UDP itself, it carries on whether or not anything arrives."""

    def __init__(self, address: str, format: str = "vulcam", *, names_source: bool = False) -> None:
        """With `names_source`, each frame's messages follow a `/vulcam/source` that says whose it is."""
        if format not in _FORMATS:
            raise UsageError(f"There is no OSC format {format!r}. Choose from {', '.join(_FORMATS)}.")
        self._names_source = names_source
        # By the name that is sent, since each remembers who is in view.
        self._messages: dict[str | None, VulcamMessages | PoseOscMessages] = defaultdict(_FORMATS[format])
        self._sender = UdpSender(address, "OSC", 9527)

    def write(self, source: str, result: Result) -> None:
        name = source if self._names_source else None
        self._send(name, self._messages[name].of(source, result))

    def close(self, *, finished: bool = True) -> None:
        for name, messages in self._messages.items():
            self._send(name, messages.last())
        self._sender.close()

    def _send(self, name: str | None, messages: Iterable[Message]) -> None:
        if name is not None:
            messages = [("/vulcam/source", [name.encode(errors="replace").decode()]), *messages]
        self._sender.send([build_msg(address, list(values)).dgram for address, values in messages])
