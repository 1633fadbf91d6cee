"""The blend shapes, head and gesture of a face or hand: as fields of a `Pose`, and as a table's values.

Through the pipeline they are the extras "blendshapes" (N x 52), "head" (N x 4 x 4) and "gesture" (N texts).
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from vulcam.models.detections import Detections

# In the network's order. A star stands for Left and then Right, which are the person's own.
_BLENDSHAPES = """
    _neutral browDown* browInnerUp browOuterUp* cheekPuff cheekSquint* eyeBlink* eyeLookDown* eyeLookIn*
    eyeLookOut* eyeLookUp* eyeSquint* eyeWide* jawForward jawLeft jawOpen jawRight mouthClose mouthDimple*
    mouthFrown* mouthFunnel mouthLeft mouthLowerDown* mouthPress* mouthPucker mouthRight mouthRollLower
    mouthRollUpper mouthShrugLower mouthShrugUpper mouthSmile* mouthStretch* mouthUpperUp* noseSneer*
"""
BLENDSHAPES = tuple(re.sub(r"(\w+)\*", r"\1Left \1Right", _BLENDSHAPES).split())
_X_REVERSED = np.outer([-1, 1, 1, 1], [-1, 1, 1, 1]).astype(np.float32)  # in the camera, and in the head


def expression_fields(found: Detections, *, mirrored: bool) -> tuple[list[Any], list[Any], list[Any]]:
    """Each row's blend shapes, head and gesture, or None. In a mirrored picture only the head differs."""
    extras, nothing = found.extras, [None] * len(found)
    shapes, heads, gestures = extras.get("blendshapes"), extras.get("head"), extras.get("gesture")
    return (
        nothing if shapes is None else [dict(zip(BLENDSHAPES, row, strict=True)) for row in shapes.tolist()],
        nothing if heads is None else list(heads * (_X_REVERSED if mirrored else 1)),
        nothing if gestures is None else [gesture or None for gesture in gestures.tolist()],
    )


def table_values(fields: Mapping[str, Any]) -> dict[str, Any]:
    """From a thing's attributes or its JSON: its `values`, each blend shape, the head and the gesture."""
    others = {name: fields[name] for name in ("head", "gesture") if fields.get(name) is not None}
    return {**fields.get("values", {}), **(fields.get("blendshapes") or {}), **others}
