"""One person's solved skeleton in one frame."""

from dataclasses import dataclass, field

import numpy as np

from vulcam.models.vectors import Array
from vulcam.pipeline.rig.humanoid import BONES, END_SITES, HEIGHT, OFFSETS, PARENTS
from vulcam.pipeline.rig.rotations import matrices_of


@dataclass(frozen=True, eq=False)
class Body:
    """A humanoid with VRM 1's bones, in metres. Y is up, and someone who faces the camera faces +Z.

    With no rotations it stands in a T-pose, with its left towards +X. Rows are in the order of `BONES`.
    """

    id: int  # that of the person's pose
    position: Array  # of the hips, with the floor at 0
    quaternions: Array = field(repr=False)  # 55 x (x, y, z, w): each bone's rotation from its parent
    offsets: Array = field(repr=False)  # 55 x 3: each joint from its parent's at rest; hips from the floor
    #: From 0 to 1, by the names of VRM 1's presets and of ARKit. It is empty until a face gives them.
    expressions: dict[str, float] = field(default_factory=dict, repr=False)
    #: Degrees from the head's front, to the person's left and then upwards. The eyes' bones turn likewise.
    gaze: tuple[float, float] = (0.0, 0.0)

    @property
    def rotations(self) -> dict[str, Array]:
        """The rows of `quaternions`, by the bone's name."""
        return dict(zip(BONES, self.quaternions, strict=True))

    @property
    def height(self) -> float:
        """Metres from the soles to the top of the head, at rest."""
        return float(HEIGHT * self.offsets[0, 1] / OFFSETS[0, 1])

    @property
    def end_sites(self) -> dict[str, Array]:
        """For each bone without a child, its far end from its own joint, at rest."""
        return {name: offset * self.height / HEIGHT for name, offset in END_SITES.items()}

    def orientations(self) -> Array:
        """55 x 3 x 3: each bone's rotation in the room."""
        matrices = matrices_of(self.quaternions)
        for bone, parent in enumerate(PARENTS[1:], 1):
            matrices[bone] = matrices[parent] @ matrices[bone]
        return matrices

    def joints(self) -> Array:
        """55 x 3: where each bone starts, in the room."""
        joints = np.einsum("bij,bj->bi", self.orientations()[list(PARENTS)], self.offsets)
        joints[0] = self.position
        for bone, parent in enumerate(PARENTS[1:], 1):
            joints[bone] += joints[parent]
        return np.asarray(joints)
