"""Poses in two stages: boxes around people, and then a model of one person on a crop of each.

The detector runs only on keyframes. `keyframes.py` places the crops between them for a file, and
`following.py` for a source whose frames cannot wait.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from vulcam.pipeline.inference.crops import CropEstimator
from vulcam.pipeline.inference.finder import BatchFinder
from vulcam.pipeline.inference.following import followed_poses
from vulcam.pipeline.inference.keyframes import interpolated_poses
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.tasks import Steps, together


@dataclass
class TopDownFinder(CropEstimator, BatchFinder):
    kind: str = "poses"

    def find_all(self, scenes: Sequence[Scene]) -> Steps[None]:
        live = [scene for scene in scenes if scene.timing.view and not scene.timing.is_stored]
        stored = [scene for scene in scenes if scene.timing.is_stored or not scene.timing.view]
        ways = [(followed_poses, live), (interpolated_poses, stored)]
        yield from together([find(self, self.kind, each) for find, each in ways if each])
