"""A VMC receiver, written from the protocol's specification. It shares no table with the sender."""

import select
import socket
import struct
from contextlib import ExitStack, suppress

import numpy as np

# Unity's HumanBodyBones: each with its parent, and with the name that VRM 1 gives it.
_CHAINS = ["- Hips Spine Chest UpperChest Neck Head Jaw"]
for _side in ("Left", "Right"):
    _paired = [
        "Head *Eye",
        "Hips *UpperLeg *LowerLeg *Foot *Toes",
        "UpperChest *Shoulder *UpperArm *LowerArm *Hand",
    ]
    _paired += [
        f"*Hand *{x}Proximal *{x}Intermediate *{x}Distal"
        for x in ("Thumb", "Index", "Middle", "Ring", "Little")
    ]
    _CHAINS += [chain.replace("*", _side) for chain in _paired]
PARENTS = {child: parent for chain in map(str.split, _CHAINS) for parent, child in zip(chain, chain[1:])}  # noqa: B905, RUF007
VRM_NAMES = {
    name: (name[0].lower() + name[1:])
    .replace("ThumbProximal", "ThumbMetacarpal")
    .replace("ThumbIntermediate", "ThumbProximal")
    for name in PARENTS
}


def _text(data):
    end = data.index(b"\0")
    return data[:end].decode(), data[end + 4 - end % 4 :]


def messages_in(packet):
    """Each as its address, its types and its values."""
    address, rest = _text(packet)
    if address == "#bundle":
        rest = rest[8:]
        while rest:
            (size,) = struct.unpack_from(">i", rest)
            yield from messages_in(rest[4 : 4 + size])
            rest = rest[4 + size :]
        return
    types, rest = _text(rest)
    values = []
    for kind in types[1:]:
        value, rest = _text(rest) if kind == "s" else (*struct.unpack_from(f">{kind}", rest), rest[4:])
        values.append(value)
    assert not rest
    yield address, types[1:], values


def _rotated(quaternion, vector):
    return vector + 2 * np.cross(quaternion[:3], np.cross(quaternion[:3], vector) + quaternion[3] * vector)


class Marionette:
    """What one port has been told. Like Unity, it is left-handed: facing +Z, its own left is -X."""

    def __init__(self):
        self.bones, self.weights, self._coming, self.times, self.is_tracked = {}, {}, {}, [], False

    def take(self, packet):
        assert len(packet) <= 1452
        for address, types, values in messages_in(packet):
            match address.removeprefix("/VMC/Ext/"), types, values:
                case "OK", "iiii", [1, 3, 0, is_tracked]:
                    self.is_tracked = bool(is_tracked)
                case "T", "f", [seconds]:
                    self.times.append(seconds)
                case "Root/Pos", "sfffffff", ["root", *numbers]:
                    self.bones["-"] = np.array(numbers)
                case "Bone/Pos", "sfffffff", [name, *numbers] if name in PARENTS:
                    self.bones[name] = np.array(numbers)
                case "Blend/Val", "sf", [name, weight]:
                    self._coming[name] = weight
                case "Blend/Apply", "", []:
                    self.weights = dict(self._coming)
                case other:
                    raise AssertionError(other)

    def joint(self, name):
        point = np.zeros(3)
        while name:
            point = self.bones[name][:3] + _rotated(self.bones[name][3:], point)
            name = PARENTS.get(name)
        return point


class Stage(ExitStack):
    """Marionettes on a run of loopback ports."""

    def __init__(self, count):
        super().__init__()
        self._sockets = []
        while len(self._sockets) < count:
            self.close()
            self._sockets = []
            with suppress(OSError, OverflowError):  # One of the ports is in use, so begin elsewhere.
                for _ in range(count):
                    each = self.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
                    each.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
                    each.bind(("127.0.0.1", self._sockets[-1].getsockname()[1] + 1 if self._sockets else 0))
                    self._sockets.append(each)
        self.port = self._sockets[0].getsockname()[1]
        self.address, self._marionettes = f"127.0.0.1:{self.port}", [Marionette() for _ in range(count)]

    def marionettes(self):
        """With all that has been sent so far. A mark that each port sends itself shows where that ends."""
        for each, marionette in zip(self._sockets, self._marionettes, strict=True):
            each.sendto(b"end", each.getsockname())
            while select.select([each], [], [], 10)[0] and (packet := each.recv(65536)) != b"end":
                marionette.take(packet)
        return self._marionettes
