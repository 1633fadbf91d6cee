"""VRM 1's expressions and the gaze, from ARKit's blend shapes."""

from collections.abc import Mapping
from itertools import repeat

import numpy as np

from vulcam.models.families.mediapipe.fields import BLENDSHAPES
from vulcam.models.vectors import Array
from vulcam.pipeline.result import Pose
from vulcam.pipeline.rig.easing import Easing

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
_BLINKS = [SHAPES.index("eyeBlinkLeft"), SHAPES.index("eyeBlinkRight")]
# By how much the two differ where a wink begins to show, and where it is whole. Open to shut is about 0.4.
_NO_WINK, _WINK = 0.25, 0.35


def _weights(terms: Mapping[str, float]) -> list[float]:
    return [terms.get(name, terms.get(name.removesuffix("Left").removesuffix("Right"), 0)) for name in SHAPES]


_NAMES = (*_PRESETS, *SHAPES)
_SUMS = np.array([*(_weights(terms) for _, terms in _PRESETS.values()), *map(_weights, _GAZE)])
_MIRRORED = tuple(
    name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left") for name in SHAPES
)


def shapes_of(face: Pose | None, *, mirrored: bool = False) -> Array | None:
    """The face's values of `SHAPES`, if it has them."""
    if face is None or not face.blendshapes:
        return None
    values = np.array(
        [*map(face.blendshapes.get, _MIRRORED if mirrored else SHAPES, repeat(0.0))], np.float64
    )
    return np.fmin(np.fmax(values, 0.0), 1.0)  # These take a NaN for 0.


def _with_linked_eyelids(shapes: Array) -> Array:
    """A copy in which both eyes are as open as the more open one, unless the other clearly winks.

    The network half closes one eye of a face that is turned, small or behind glasses.
    """
    blinks, linked = shapes.take(_BLINKS).tolist(), shapes.copy()
    least = min(blinks)
    wink = min(max((max(blinks) - least - _NO_WINK) / (_WINK - _NO_WINK), 0.0), 1.0)
    linked.put(_BLINKS, [least + wink * (each - least) for each in blinks])
    return linked


class Expression:
    """One person's expressions and gaze, which relax when their face is lost."""

    def __init__(self) -> None:
        self._easing, self._shapes = Easing(), np.zeros(0)

    def follow(self, shapes: Array | None, seconds: float) -> tuple[dict[str, float], tuple[float, float]]:
        """The expressions and the gaze, as a `Body` has them."""
        if shapes is None and not self._shapes.size:
            return {}, (0.0, 0.0)
        (rate,) = self._easing.rates([shapes is not None], seconds)
        target = np.zeros(len(SHAPES)) if shapes is None else _with_linked_eyelids(shapes)
        self._shapes = target if rate == 1 else self._shapes + rate * (target - self._shapes)
        *sums, left, up = _SUMS.dot(self._shapes).tolist()
        presets = [
            min(max(each - least, 0.0), 1.0) for each, (least, _) in zip(sums, _PRESETS.values(), strict=True)
        ]
        return dict(zip(_NAMES, presets + self._shapes.tolist(), strict=True)), (left, up)
