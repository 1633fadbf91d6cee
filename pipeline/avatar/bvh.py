"""Writes BVH: in metres, with Y up and VRM 1's names."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from vulcam.models.vectors import Array
from vulcam.pipeline.avatar.mannequin import CHILDREN
from vulcam.pipeline.avatar.motion import Motion
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.humanoid import BONES
from vulcam.pipeline.rig.rotations import matrices_of


def _order_of(bone: str) -> str:
    """Its channels: ZYX means Rz Ry Rx. Angles jump where the middle one nears 90 degrees (gimbal lock).

    So the middle axis is one about which the joint turns little: a knee, which bends about X, has Y there.
    """
    if bone == "hips" or bone.endswith("LowerArm"):
        return "YZX"
    return "ZXY" if bone.endswith("UpperArm") else "ZYX"


def _depth_first(bone: int) -> list[int]:
    return [bone, *(each for child in CHILDREN[bone] for each in _depth_first(child))]


_ROW = b" ".join([b"%.4f"] * (3 + 3 * len(BONES))) + b"\n"
_FILE_ORDER = _depth_first(0)
_AXES = np.array([["XYZ".index(axis) for axis in _order_of(bone)] for bone in BONES])


def write_bvh(file: IO[bytes], motion: Motion) -> None:
    clip = motion.clip
    heading = ["HIERARCHY", *_joint(motion.last, 0), "MOTION"]
    heading += [f"Frames: {clip.frames}", f"Frame Time: {1 / clip.rate:.9f}", ""]
    file.write("\n".join(heading).encode())
    previous = np.zeros((len(BONES), 3))
    for chunk in motion.chunks():
        angles = _continued(previous, _euler_angles(matrices_of(chunk.quaternions)))
        previous = angles[-1]
        rows = np.hstack([chunk.positions, np.degrees(angles[:, _FILE_ORDER]).reshape(len(angles), -1)])
        file.writelines(_ROW % tuple(row.tolist()) for row in rows.round(4) + 0.0)  # never -0.0


def _joint(body: Body, bone: int) -> Iterator[str]:
    def offset(metres: Array) -> str:
        return "OFFSET " + " ".join(f"{each:.5f}" for each in metres)

    name = BONES[bone]
    channels = [f"{axis}position" for axis in "XYZ" if not bone] + [f"{x}rotation" for x in _order_of(name)]
    # Some readers add the root's offset to its position, and others do not. With 0 they agree.
    inside = [offset(body.offsets[bone] * bool(bone)), f"CHANNELS {len(channels)} {' '.join(channels)}"]
    inside += [line for child in CHILDREN[bone] for line in _joint(body, child)]
    if not CHILDREN[bone]:
        inside += ["End Site", "{", f"\t{offset(body.end_sites[name])}", "}"]
    yield from (f"{'JOINT' if bone else 'ROOT'} {name}", "{", *(f"\t{line}" for line in inside), "}")


def _euler_angles(matrices: Array) -> Array:
    """Frames x 55 x 3 radians, in the order of each bone's channels."""
    # Renaming the axes makes every order XYZ. Where that mirrors them, it reverses the angles.
    bones = np.arange(len(BONES))[:, None, None]
    m = np.moveaxis(matrices[:, bones, _AXES[:, :, None], _AXES[:, None]], (2, 3), (0, 1))
    handedness = np.where((_AXES[:, 1] - _AXES[:, 0]) % 3 == 1, 1, -1)
    first = np.arctan2(-m[1, 2], m[2, 2])
    middle = np.arctan2(m[0, 2], np.hypot(m[0, 0], m[0, 1]))
    # The last is what remains after the first, so the three are exact in gimbal lock too.
    rest = np.cos(first) * m[1] + np.sin(first) * m[2]
    return np.asarray(np.stack([first, middle, np.arctan2(rest[0], rest[1])], axis=-1) * handedness[:, None])


def _continued(previous: Array, angles: Array) -> Array:
    """Of the angles that give the same rotations, those nearest to the frame before."""
    angles = np.concatenate([previous[None], angles])
    others = np.pi + angles * (1, -1, 1)
    is_nearer = np.cos(others[1:] - angles[:-1]).sum(axis=-1) > np.cos(angles[1:] - angles[:-1]).sum(axis=-1)
    # The other of the other is the first again, so every second change cancels the one before.
    takes_other = np.logical_xor.accumulate(is_nearer)[..., None]
    angles[1:] = np.where(takes_other, others[1:], angles[1:])
    return np.asarray(np.unwrap(angles, axis=0)[1:])
