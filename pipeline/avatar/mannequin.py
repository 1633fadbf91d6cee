"""A simple body for a skeleton, made of capsules. A .glb holds it as a mesh, and an effect draws it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import SIDES
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.humanoid import BONES, END_SITES, FINGERS, HEIGHT, PARENTS, ROWS, finger_bones

#: The rows of each bone's children.
CHILDREN = [[child for child, parent in enumerate(PARENTS) if parent == bone] for bone in ROWS.values()]

_Point = tuple[float, float, float]
# Capsules that run from a bone's joint to its first child's, or to its end, by their radii in metres.
_ALONG = {"neck": 0.042, "*Shoulder": 0.045, "*UpperArm": 0.043, "*LowerArm": 0.033}
_ALONG |= {"*UpperLeg": 0.068, "*LowerLeg": 0.048}
_FINGER_RADIUS, _PALM_RADIUS = 0.008, 0.013
# Other capsules: the bone, both ends from its joint, and the radius. A star is as in rig/humanoid.py.
_PLACED: list[tuple[str, _Point, _Point, float]] = [
    ("hips", (-0.06, -0.01, 0), (0.06, -0.01, 0), 0.095),
    ("spine", (-0.04, 0.04, 0), (0.04, 0.04, 0), 0.085),
    ("chest", (-0.05, 0.04, 0), (0.05, 0.04, 0), 0.09),
    ("upperChest", (-0.06, 0.05, 0), (0.06, 0.05, 0), 0.1),
    ("head", (0, 0.03, 0.01), (0, 0.09, 0.005), 0.08),
    ("head", (0, 0.04, 0.085), (0, 0.022, 0.095), 0.011),  # the nose
    ("*Foot", (0, -0.045, -0.02), (0, -0.045, 0.11), 0.035),
    ("*Toes", (-0.015, 0.005, 0.035), (0.015, 0.005, 0.035), 0.025),
    ("*Eye", (0, 0, 0.008), (0, 0, 0.009), 0.011),
]
_AROUND, _CAP_RINGS = 12, 4  # of a capsule's mesh


class Capsules(NamedTuple):
    """Each is all points within its radius of a line, and moves with one bone."""

    bones: NDArray[np.intp]
    ends: Array  # N x 2 x 3: from the bone's joint, at rest
    radii: Array


def _tables() -> tuple[Capsules, NDArray[np.intp]]:
    """A typical adult's capsules, and for each the bone at whose joint it ends, or -1."""
    rows, origin = {}, (0.0, 0.0, 0.0)
    for side, mirror in zip(SIDES, ([1, 1, 1], [-1, 1, 1]), strict=True):
        for number, (name, start, end, radius) in enumerate(_PLACED):
            bone = ROWS[name.replace("*", side)]
            rows[bone, -1, number] = np.multiply([start, end], mirror), radius
        along = {name.replace("*", side): radius for name, radius in _ALONG.items()}
        along |= {name: _FINGER_RADIUS for finger in FINGERS for name in finger_bones(side, finger)}
        for name, radius in (along | {f"{side}Hand": _PALM_RADIUS}).items():
            for child in CHILDREN[ROWS[name]] or [-1]:
                rows[ROWS[name], child, -1] = np.array([origin, END_SITES.get(name, origin)]), radius
    bones, children, _ = np.array(list(rows)).T
    return Capsules(bones, *map(np.array, zip(*rows.values(), strict=True))), children


_TYPICAL, _FAR_JOINTS = _tables()
#: For each capsule, whether it is an eye.
IS_EYE = np.array([BONES[bone].endswith("Eye") for bone in _TYPICAL.bones])


def capsules_of(body: Body) -> Capsules:
    scale = body.height / HEIGHT
    ends = _TYPICAL.ends * scale
    ends[_FAR_JOINTS >= 0, 1] = body.offsets[_FAR_JOINTS[_FAR_JOINTS >= 0]]
    return Capsules(_TYPICAL.bones, ends, _TYPICAL.radii * scale)


def capsule_meshes(capsules: Capsules) -> tuple[Array, Array, NDArray[np.intp]]:
    """N x V x 3 vertices from each bone's joint, their normals, and the triangles of one capsule."""
    # A sphere of rings around Z, with its equator twice. Its halves move to the capsule's ends.
    upper = np.linspace(0, np.pi / 2, _CAP_RINGS + 1)
    latitude, longitude = np.meshgrid(
        [*-upper[::-1], *upper], np.arange(_AROUND) * 2 * np.pi / _AROUND, indexing="ij"
    )
    sphere = np.stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], -1
    ).reshape(-1, 3)
    along = unit(capsules.ends[:, 1] - capsules.ends[:, 0])
    across = unit(np.cross(along, np.eye(3)[abs(along).argmin(axis=1)]))
    normals = sphere @ np.stack([across, np.cross(along, across), along], axis=1)
    vertices = capsules.ends.repeat(len(sphere) // 2, axis=1) + normals * capsules.radii[:, None, None]
    here = np.arange(len(sphere)).reshape(-1, _AROUND)
    beside = np.roll(here, -1, axis=1)
    # At a pole, one of each quad's two triangles would have no area.
    lower = np.stack([here[1:-1], beside[1:-1], beside[2:]], axis=-1)
    higher = np.stack([here[:-2], beside[1:-1], here[1:-1]], axis=-1)
    return vertices, normals, np.concatenate([lower, higher]).reshape(-1, 3)
