"""Writes binary glTF: a .glb with a skinned mannequin, or a .vrma, which is an animation for any VRM."""

import errno
import json
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from vulcam import __version__
from vulcam.models.vectors import Array
from vulcam.pipeline.avatar.mannequin import CHILDREN, IS_EYE, capsule_meshes, capsules_of
from vulcam.pipeline.avatar.motion import EXPRESSIONS, PRESETS, BodyFrames, Motion
from vulcam.pipeline.rig.humanoid import BONES, ROWS

_COMPONENTS = {"<u2": 5123, "<f4": 5126}
_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_VERTICES, _INDICES = 34962, 34963  # the targets of buffer views
_COLOURS = {"body": [0.55, 0.6, 0.7, 1], "eyes": [0.02, 0.02, 0.03, 1]}

_Values = Callable[[BodyFrames], Array]


def _rotation_of(bone: int) -> _Values:
    return lambda frames: frames.quaternions[:, bone]


def _weight_of(expression: str) -> _Values:
    """As the x of a translation, which is how a .vrma holds it."""
    return lambda frames: frames.weights[:, [EXPRESSIONS.index(expression)]] * (1, 0, 0)


class _GltfFile:
    """A skeleton and its animation. The JSON says where each channel lies, and `write` fills them in."""

    def __init__(self, motion: Motion, bones: list[int]) -> None:
        """Node i is bone i. Only `bones` are animated."""
        self._motion, self._size = motion, 0
        self._constants: list[tuple[int, bytes]] = []  # each with its place in the buffer
        self._channels: list[tuple[int, _Values]] = []
        self._animation: dict[str, Any] = {"name": f"person {motion.clip.id}", "channels": [], "samplers": []}
        nodes = [
            {"name": name, "translation": offset} | ({"children": children} if children else {})
            for name, offset, children in zip(BONES, motion.last.offsets.tolist(), CHILDREN, strict=True)
        ]
        self.json: dict[str, Any] = {
            "asset": {"version": "2.0", "generator": f"Vulcam {__version__}"},
            "scene": 0,
            "scenes": [{"nodes": []}],
            "nodes": nodes,
            "animations": [self._animation],
            "accessors": [],
            "bufferViews": [],
        }
        self._times = self.add_array(np.arange(motion.clip.frames)[:, None] / motion.clip.rate, bounded=True)
        self.animate(0, "translation", lambda frames: frames.positions)
        for bone in bones:
            self.animate(bone, "rotation", _rotation_of(bone))
        self.add_root_node(name=f"person {motion.clip.id}", children=[0])  # Blender's armature

    def add_root_node(self, **node: Any) -> int:
        self.json["scenes"][0]["nodes"].append(number := len(self.json["nodes"]))
        self.json["nodes"].append(node)
        return number

    def add_array(self, rows: ArrayLike, kind: str = "<f4", *, bounded: bool = False, **view: int) -> int:
        """Returns its accessor."""
        array = np.asarray(rows).astype(kind)
        self._constants.append((self._size, array.tobytes()))
        accessor = self._reserve(len(array), array.shape[1], kind, **view)
        if bounded:
            self.json["accessors"][-1] |= {"min": array.min(0).tolist(), "max": array.max(0).tolist()}
        return accessor

    def animate(self, node: int, path: str, values: _Values) -> None:
        self._channels.append((self._size, values))
        output = self._reserve(self._motion.clip.frames, 4 if path == "rotation" else 3, "<f4")
        channel = {"sampler": len(self._animation["samplers"]), "target": {"node": node, "path": path}}
        self._animation["channels"].append(channel)
        self._animation["samplers"].append({"input": self._times, "output": output})

    def write(self, file: IO[bytes]) -> None:
        text = json.dumps(
            self.json | {"buffers": [{"byteLength": self._size}]}, separators=(",", ":")
        ).encode()
        text += b" " * (-len(text) % 4)
        start = 28 + len(text)
        if start + self._size >= 2**32:
            raise OSError(errno.EFBIG, "glTF holds 4 GB at most, and .bvh has no limit")
        file.write(struct.pack("<4sIII4s", b"glTF", 2, start + self._size, len(text), b"JSON") + text)
        file.write(struct.pack("<I4s", self._size, b"BIN"))
        file.truncate(start + self._size)
        for place, data in self._constants:
            file.seek(start + place)
            file.write(data)
        for frames in self._motion.chunks():
            for place, values in self._channels:
                rows = values(frames).astype("<f4")
                file.seek(start + place + frames.first * rows[0].nbytes)
                file.write(rows.tobytes())

    def _reserve(self, count: int, width: int, kind: str, **view: int) -> int:
        number, length = len(self.json["accessors"]), count * width * np.dtype(kind).itemsize
        self.json["bufferViews"].append({"buffer": 0, "byteOffset": self._size, "byteLength": length, **view})
        self.json["accessors"].append(
            {"bufferView": number, "componentType": _COMPONENTS[kind], "count": count, "type": _TYPES[width]}
        )
        self._size += length + -length % 4
        return number


def write_glb(file: IO[bytes], motion: Motion) -> None:
    gltf, body = _GltfFile(motion, list(range(len(BONES)))), motion.last
    joints = replace(body, position=body.offsets[0], quaternions=np.eye(4)[[3] * len(BONES)]).joints()
    capsules = capsules_of(body)
    vertices, normals, triangles = capsule_meshes(capsules)
    vertices, count = vertices + joints[capsules.bones, None], vertices.shape[1]
    primitives = []
    for material, chosen in enumerate((~IS_EYE, IS_EYE)):
        bones, only_first = capsules.bones[chosen].repeat(count), np.array([1, 0, 0, 0])
        attributes = {
            "POSITION": gltf.add_array(vertices[chosen].reshape(-1, 3), bounded=True, target=_VERTICES),
            "NORMAL": gltf.add_array(normals[chosen].reshape(-1, 3), target=_VERTICES),
            "JOINTS_0": gltf.add_array(bones[:, None] * only_first, "<u2", target=_VERTICES),
            "WEIGHTS_0": gltf.add_array(np.tile(only_first, (len(bones), 1)), target=_VERTICES),
        }
        corners = np.add.outer(np.arange(0, len(bones), count), triangles).reshape(-1, 1)
        indices = gltf.add_array(corners, "<u2", target=_INDICES)
        primitives.append({"attributes": attributes, "indices": indices, "material": material})
    unbinding = np.tile(np.eye(4).ravel(), (len(BONES), 1))
    unbinding[:, 12:15] = -joints  # glTF stores a matrix by columns.
    skin = {"joints": list(range(len(BONES))), "inverseBindMatrices": gltf.add_array(unbinding)}
    materials = [
        {"name": name, "pbrMetallicRoughness": {"baseColorFactor": colour, "metallicFactor": 0}}
        for name, colour in _COLOURS.items()
    ]
    gltf.json |= {"meshes": [{"primitives": primitives}], "skins": [skin], "materials": materials}
    gltf.add_root_node(name="mannequin", mesh=0, skin=0)
    gltf.write(file)


def write_vrma(file: IO[bytes], motion: Motion) -> None:
    """The eyes are no bones here: they go through `lookAt`."""
    bones = {name: row for name, row in ROWS.items() if not name.endswith("Eye")}
    gltf = _GltfFile(motion, list(bones.values()))
    humanoid = {"humanBones": {name: {"node": row} for name, row in bones.items()}}
    extension: dict[str, Any] = {"specVersion": "1.0", "humanoid": humanoid}
    if motion.last.expressions:  # Without a face, the player's own gaze and blinking go on.
        node, between_eyes = (
            gltf.add_root_node(name="lookAt"),
            motion.last.offsets[ROWS["leftEye"]] * (0, 1, 1),
        )
        gltf.animate(node, "rotation", _rotation_of(ROWS["leftEye"]))
        extension["lookAt"] = {"node": node, "offsetFromHeadBone": between_eyes.tolist()}
    # These come last: many versions of UniVRM delete their nodes, and do not renumber those that follow.
    for name in EXPRESSIONS:
        if name in motion.last.expressions:
            node = gltf.add_root_node(name=name)
            gltf.animate(node, "translation", _weight_of(name))
            group = "preset" if name in PRESETS else "custom"
            extension.setdefault("expressions", {}).setdefault(group, {})[name] = {"node": node}
    gltf.json |= {"extensionsUsed": ["VRMC_vrm_animation"], "extensions": {"VRMC_vrm_animation": extension}}
    gltf.write(file)
