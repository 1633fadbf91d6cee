"""VRM 1's expressions and the gaze, from ARKit's blend shapes."""

from collections.abc import Mapping

import numpy as np

from vulcam.models.families.mediapipe.fields import BLENDSHAPES
from vulcam.models.vectors import Array

SHAPES = BLENDSHAPES[1:]  # The first is not ARKit's.
# Each preset is a sum of blend shapes, less a threshold that a face at rest stays under. A name without its
# side stands for both. A receiver adds presets up, so those of the mouth take from one another.
_PRESETS: dict[str, tuple[float, dict[str, float]]] = {
    "happy": (0.4, {"mouthSmile": 0.75}),
    "angry": (0.6, {"browDown": 0.9, "mouthSmile": -1}),
    "sad": (0.2, {"mouthFrown": 1}),
    "surprised": (0.7, {"browInnerUp": 0.6, "browOuterUp": 0.3, "eyeWide": 0.8}),
    "aa": (0.05, {"jawOpen": 1.6, "mouthFunnel": -1, "mouthPucker": -0.6}),
    "ih": (0.1, {"mouthLowerDown": 0.7, "jawOpen": -1.2}),
    "ou": (0.3, {"mouthPucker": 1.3, "jawOpen": -1.2}),
    "ee": (0.1, {"mouthStretch": 0.9, "jawOpen": -0.6}),
    "oh": (0.05, {"mouthFunnel": 1.6}),
    "blinkLeft": (0.6, {"eyeBlinkLeft": 2.6}),  # MediaPipe gives a closed eye about 0.6.
    "blinkRight": (0.6, {"eyeBlinkRight": 2.6}),
}
_GAZE = (  # degrees to the person's left, and upwards
    {"eyeLookOutLeft": 15.0, "eyeLookInRight": 15, "eyeLookInLeft": -15, "eyeLookOutRight": -15},
    {"eyeLookUp": 12.5, "eyeLookDown": -12.5},
)


def _weights(terms: Mapping[str, float]) -> list[float]:
    return [terms.get(name, terms.get(name.removesuffix("Left").removesuffix("Right"), 0)) for name in SHAPES]


_NAMES = (*_PRESETS, *SHAPES)
_TO_EXPRESSIONS = np.vstack([[_weights(terms) for _, terms in _PRESETS.values()], np.eye(len(SHAPES))])
_THRESHOLDS = np.array([threshold for threshold, _ in _PRESETS.values()] + [0] * len(SHAPES))
_TO_GAZE = np.array([*map(_weights, _GAZE)])
_MIRRORED = tuple(
    name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left") for name in SHAPES
)


def shapes_of(blendshapes: Mapping[str, float], *, mirrored: bool) -> Array:
    """The values of `SHAPES`."""
    return np.array([blendshapes.get(name, 0.0) for name in (_MIRRORED if mirrored else SHAPES)], np.float64)


def expressions_of(shapes: Array) -> dict[str, float]:
    values = np.minimum(np.maximum(_TO_EXPRESSIONS @ shapes - _THRESHOLDS, 0), 1)
    return dict(zip(_NAMES, values.tolist(), strict=True))


def gaze_of(shapes: Array) -> tuple[float, float]:
    left, up = (_TO_GAZE @ shapes).tolist()
    return left, up
