"""Bodies over the VMC protocol, which is OSC with the names and axes of Unity's humanoid."""

import logging
import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np
from pythonosc.osc_message_builder import build_msg

from vulcam.models.vectors import Array
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.humanoid import BONES
from vulcam.pipeline.sinks.udp import LAST_PORT, LONGEST_DATAGRAM, UdpSender

logger = logging.getLogger(__name__)

_USUAL_PORT = 39539
_STALLED_SECONDS = 2.0  # after which the people of a source that gives no frames have left
_BUNDLE = b"#bundle\0" + struct.pack(">Q", 1)  # The time 1 means at once.
# Unity's x points the other way. Reflecting a rotation in x reverses its y and z.
_TO_UNITY = np.array([-1.0, 1, 1, 1, -1, -1, 1])
_UNITY_THUMBS = {"ThumbMetacarpal": "ThumbProximal", "ThumbProximal": "ThumbIntermediate"}
# The protocol requires VRM 0's names. All others, ARKit's among them, only begin with a capital.
_VRM_0_NAMES = {"happy": "Joy", "sad": "Sorrow", "relaxed": "Fun", "blinkLeft": "Blink_L"}
_VRM_0_NAMES |= {"blinkRight": "Blink_R", "aa": "A", "ih": "I", "ou": "U", "ee": "E", "oh": "O"}
# The model is loaded, it is calibrated, the mode is normal, and then whether the person is tracked.
_LOST, _TRACKED = (build_msg("/VMC/Ext/OK", [1, 3, 0, is_tracked]).dgram for is_tracked in (0, 1))


class HasBodies(Protocol):
    """A `Result` or a `Take`."""

    @property
    def timestamp(self) -> float: ...

    @property
    def bodies(self) -> Sequence[Body]: ...


@dataclass
class _PortHolder:
    source: str
    id: int
    is_present: bool = True
    last_sent: float = 0.0  # by the clock, since the sources' own times cannot be compared


class VmcSink:
    """Sends each person to a port of their own: the lowest that is free, from that of `HOST:PORT` up."""

    def __init__(self, address: str, *, several_sources: bool = False) -> None:
        """With `several_sources`, their results come mixed. Otherwise a new source ends the one before."""
        self._sender, self._several_sources = UdpSender(address, "VMC", _USUAL_PORT), several_sources
        self._holders: dict[int, _PortHolder] = {}  # by port: who has it, or had it last
        self._first_time: float | None = None
        self._has_warned = False

    def write(self, source: str, result: HasBodies) -> None:
        if self._first_time is None:
            self._first_time = result.timestamp
        now, bodies = time.monotonic(), {body.id: body for body in result.bodies}
        ports = {}
        for port, holder in self._holders.items():
            if holder.source == source and holder.id in bodies:
                ports[holder.id] = port
            elif (
                holder.source == source
                or not self._several_sources
                or now - holder.last_sent > _STALLED_SECONDS
            ):
                self._free(port)
        for port in ports.values():  # Those who return must have their ports before newcomers choose.
            self._holders[port].is_present = True
        for id in sorted(bodies):
            if taken := ports.get(id) or self._take_port(source, id):
                self._holders[taken].last_sent = now
                self._sender.send(datagrams_of(bodies[id], result.timestamp - self._first_time), taken)

    def close(self, *, finished: bool = True) -> None:
        for port in self._holders:
            self._free(port)
        self._sender.close()

    def _take_port(self, source: str, id: int) -> int | None:
        for port in range(self._sender.port, LAST_PORT + 1):
            if port not in self._holders or not self._holders[port].is_present:
                self._holders[port] = _PortHolder(source, id)
                return port
        if not self._has_warned:
            logger.warning("VMC has no port above %d for person %d. Give --vmc a lower one.", LAST_PORT, id)
        self._has_warned = True
        return None

    def _free(self, port: int) -> None:
        if self._holders[port].is_present:
            self._holders[port].is_present = False
            self._sender.send([_LOST], port)


def datagrams_of(body: Body, seconds: float) -> list[memoryview]:
    """One frame of one person. The hips carry the travel, since Godot's receiver ignores the root."""
    bones = np.concatenate([body.offsets, body.quaternions], axis=1)
    bones[0, :3] = body.position
    root = [0, 0, 0, 0, 0, 0, 1]
    values = np.concatenate([[seconds, *root], (bones * _TO_UNITY).ravel(), [*body.expressions.values()]])
    return _template(tuple(body.expressions)).filled(values)


class _BundleTemplate:
    """Messages whose floats come last, packed into bundles once, so that a frame only fills the floats in."""

    def __init__(self, messages: Sequence[tuple[bytes, int]]) -> None:
        """Each message comes with its number of floats."""
        data, starts, float_words = bytearray(_BUNDLE), [0], list[int]()
        for message, floats in messages:
            if len(data) - starts[-1] + 4 + len(message) > LONGEST_DATAGRAM:
                starts.append(len(data))
                data += _BUNDLE
            data += struct.pack(">i", len(message)) + message
            float_words += range(len(data) // 4 - floats, len(data) // 4)
        self._data, self._float_words = bytes(data), np.array(float_words)
        self._bundles = list(map(slice, starts, [*starts[1:], None]))

    def filled(self, values: Array) -> list[memoryview]:
        data = memoryview(bytearray(self._data))
        np.frombuffer(data, ">f4")[self._float_words] = values
        return [data[bundle] for bundle in self._bundles]


@lru_cache(8)
def _template(expressions: tuple[str, ...]) -> _BundleTemplate:
    """Without a face, no expression is sent, and so the receiver's own face tracking goes on working."""

    def message(address: str, floats: int, *name: str) -> tuple[bytes, int]:
        return build_msg(f"/VMC/Ext/{address}", [*name, *[0.0] * floats]).dgram, floats

    messages = [(_TRACKED, 0), message("T", 1), message("Root/Pos", 7, "root")]
    messages += [message("Bone/Pos", 7, _unity_name(bone)) for bone in BONES]
    messages += [message("Blend/Val", 1, _VRM_0_NAMES.get(name, _capitalised(name))) for name in expressions]
    return _BundleTemplate(messages + [message("Blend/Apply", 0)] * bool(expressions))


def _unity_name(bone: str) -> str:
    part = bone.removeprefix("left").removeprefix("right")
    return _capitalised(bone.replace(part, _UNITY_THUMBS.get(part, part)))


def _capitalised(name: str) -> str:
    return name[:1].upper() + name[1:]
