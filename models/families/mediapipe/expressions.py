"""MediaPipe's Face Landmarker: a mesh with irises, and from that the blend shapes and the head's pose."""

import numpy as np
from numpy.typing import ArrayLike

from vulcam.errors import ModelError
from vulcam.models.crop_model import RunOnCpu
from vulcam.models.detections import Detections
from vulcam.models.families.mediapipe.companions import Companion
from vulcam.models.families.mediapipe.fields import BLENDSHAPES
from vulcam.models.families.mediapipe.files import FACE_EXPRESSIONS
from vulcam.models.families.mediapipe.head_pose import CanonicalFace
from vulcam.models.families.mediapipe.landmarks import FaceLandmarker, with_depth
from vulcam.models.families.mediapipe.skeletons import FACE_WITH_IRISES
from vulcam.models.model import Model

# The points of the mesh that the blend shapes' network reads.
_POINTS = """
    0 1 4 5 6 7 8 10 13 14 17 21 33 37 39 40 46 52 53 54 55 58 61 63 65 66 67 70 78 80 81 82 84 87 88 91 93 95
    103 105 107 109 127 132 133 136 144 145 146 148 149 150 152 153 154 155 157 158 159 160 161 162 163 168
    172 173 176 178 181 185 191 195 197 234 246 249 251 263 267 269 270 276 282 283 284 285 288 291 293 295
    296 297 300 308 310 311 312 314 317 318 321 323 324 332 334 336 338 356 361 362 365 373 374 375 377 378
    379 380 381 382 384 385 386 387 388 389 390 397 398 400 402 405 409 415 454 466 468 469 470 471 472 473
    474 475 476 477
"""
_ROWS = np.array(_POINTS.split(), np.intp)


class FaceExpressions(FaceLandmarker):
    """It gives blend shapes and the head's pose as far as its bundle has the files for them."""

    name = "face-expressions"
    catalogue = {"face-expressions": FACE_EXPRESSIONS}
    skeleton = FACE_WITH_IRISES
    side = 256
    layout = {"landmarks": (478, 3), "presence": (), "tongue": ()}
    depth_scale = 1.0
    interprets_slowly = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        network = model.companions.get("face_blendshapes.tflite")
        self._blendshapes = network and Companion(network, [(len(_ROWS), 2)], len(BLENDSHAPES))
        geometry = model.files.get("geometry_pipeline_metadata_landmarks.binarypb")
        try:
            self._canonical = None if geometry is None else CanonicalFace(geometry)
        except ModelError as error:
            raise ModelError(f"cannot load {model.name}: {error}") from None
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(BLENDSHAPES if network else (), ())
        self.value_shapes = shapes | ({"head": (4, 4)} if self._canonical else {})

    def detector_quality(self, quality: str) -> str:
        """Smooth shrinking finds no more faces, and moves heads by a few degrees from MediaPipe's."""
        return "plain" if quality == "refined" else quality

    def interpret(self, found: Detections, source: ArrayLike, run: RunOnCpu) -> Detections:
        found, points = with_depth(found)
        extras = dict(found.extras)
        if self._blendshapes:
            extras["blendshapes"] = self._blendshapes(run, points[:, _ROWS, :2])
        if self._canonical:
            extras["head"] = self._canonical.poses(points, source)
        return found.changed(extras=extras)
