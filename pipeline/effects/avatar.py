"""The effect `avatar`: a solved body's mannequin, seen from the front, beside its person."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Floats
from vulcam.models.vectors import Array
from vulcam.pipeline.avatar.mannequin import IS_EYE, Capsules, capsules_of
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.humanoid import BONES, FINGERS, HEIGHT, ROWS

_DARK, _WHITE = 0x202020, 0xFFFFFF
_SHIFTS = np.array([16, 8, 0])  # of red, green and blue in a colour
_THINNEST = 0.6  # a radius, in pixels
_SHORTEST, _TALLEST = 0.25, 0.85  # a standing figure's height, as shares of the picture's shorter side
_DISTANCE = 0.5  # from the middle of the person to that of the figure, in the figure's heights
_RIGHTMOST = 0.7  # The figure is on the right, unless the person is beyond this share of the picture's width.
_NECK, _HEAD = ROWS["neck"], ROWS["head"]
_IS_ON_HEAD = np.array([bone == "head" or bone.endswith("Eye") for bone in BONES])
_FACE_RADIUS = 0.09  # The features lie on a cylinder around the head's bone.
_IS_FINGER = np.array([any(finger in bone for finger in FINGERS) for bone in BONES])
_ALONG_MOUTH = np.linspace(-1, 1, 5)


def posed_capsules(body: Body) -> Capsules:
    """The body's mannequin in its pose: the capsules' ends are in the room."""
    bones, ends, radii = capsules_of(body)
    return Capsules(bones, body.joints()[bones, None] + ends @ body.orientations()[bones].mT, radii)


def back_to_front(bones: NDArray[np.intp], nearness: Array, radii: Array) -> NDArray[np.intp]:
    """The order in which to paint capsules. `nearness` is how far each one's middle lies towards the viewer.

    They are sorted by their surfaces, which fails for those that are sunk into the skull. So the nose and the
    eyes come just before or after it, by the side that they are on, and the neck never comes after it.
    """
    surfaces, is_on_head, is_neck = nearness + radii, _IS_ON_HEAD[bones], bones == _NECK
    skull = surfaces[(radii * is_on_head).argmax()]
    surfaces[is_on_head], surfaces[is_neck] = skull, np.minimum(surfaces[is_neck], skull)
    return np.lexsort((nearness, ~is_neck, surfaces))


def draw_avatar(draw: DrawList, body: Body, box: Floats, colour: int) -> None:
    """`box` is the person's. The figure has their size, as far as it then fits into the picture."""
    capsules, kept = posed_capsules(body), ~IS_EYE  # `_face` draws the eyes.
    bones, ends, radii = capsules.bones[kept], capsules.ends[kept] - body.position, capsules.radii[kept]
    outline = max(draw.radius / 2, 1)
    scale, origin = _placement(draw, ends[..., :2] * (1, -1), radii, box, body.height, outline + 2)

    def pixels(points: Array) -> Array:
        return np.asarray(points[..., :2] * (1, -1) * scale + origin)

    # Farther parts come first and are darker. Each has an outline, so that it shows against those behind it.
    depths = ends[..., 2].mean(axis=1)
    order = back_to_front(bones, depths, radii)
    shades = np.clip(0.85 + depths / body.height, 0.5, 1)[:, None] * (colour >> _SHIFTS & 255)
    fills = np.where(_IS_FINGER[bones], _WHITE, shades.astype(int) @ (1 << _SHIFTS))

    def draw_parts(parts: np.ndarray) -> None:
        widths = np.maximum(radii[parts, None] * scale + (outline, 0), _THINNEST)
        colours = np.stack([np.full(len(parts), _DARK), fills[parts]], axis=1)
        draw.lines(pixels(ends[parts]).repeat(2, axis=0), colours.ravel(), widths.ravel())

    after_head = np.flatnonzero(bones[order] == _HEAD)[-1] + 1
    draw_parts(order[:after_head])
    if body.expressions:
        features, sizes, inks = _face(body)
        joint, turn = ends[bones == _NECK][0, 1], body.orientations()[_HEAD]  # The neck ends at the head.
        is_shown = (features.mean(axis=1) * (1, 0, 1)) @ turn[2] > _FACE_RADIUS / 4
        points = joint + features[is_shown] * (body.height / HEIGHT) @ turn.T
        widths = np.maximum(sizes[is_shown] * scale * body.height / HEIGHT, _THINNEST)
        draw.lines(pixels(points), inks[is_shown], widths)
    draw_parts(order[after_head:])


def _placement(
    draw: DrawList, ends: Array, radii: Array, box: Floats, height: float, margin: float
) -> tuple[float, Array]:
    """Pixels to the metre, and the pixel of the hips. `ends` are in metres from the hips, with y down."""
    picture = np.array(draw.extent, float)
    low = (ends - radii[:, None, None]).min(axis=(0, 1))
    high = (ends + radii[:, None, None]).max(axis=(0, 1))
    # A crouch lowers the box and the figure alike, and so leaves the scale as it is.
    limits = np.multiply((_SHORTEST, _TALLEST), picture.min() / height)
    scale = np.clip((box[3] - box[1]) / (high[1] - low[1]), *limits)
    scale = max(min(scale, *((picture - 1 - 2 * margin) / (high - low))), 0)
    middle = (box[0] + box[2]) / 2
    distance = max(_DISTANCE * height * scale, (box[2] - box[0]) / 2)
    wanted = middle + (distance if middle < _RIGHTMOST * picture[0] else -distance), box[3] - high[1] * scale
    return float(scale), np.clip(wanted, margin - low * scale, picture - 1 - margin - high * scale)


def _face(body: Body) -> tuple[Array, Array, Array]:
    """Lines for the eyes, brows and mouth: N x 2 x 3 metres from the head's joint, radii and colours."""

    def weight(name: str) -> float:
        return body.expressions.get(name, 0.0)

    rows: list[tuple[float, ...]] = []  # x0, y0, x1, y1, radius, colour
    look_x, look_y = 0.016 * np.sin(np.radians(body.gaze))
    for side, sign in (("Left", 1), ("Right", -1)):
        x, y, opening = sign * 0.034, 0.065, 1 - weight(f"blink{side}")
        rows.append((x - 0.008, y, x + 0.008, y, 0.002 + 0.012 * opening, _WHITE if opening > 0.3 else _DARK))
        rows.append((x + look_x, y + look_y, x + look_x, y + look_y, 0.007 * opening, _DARK))
        brow = 0.093 - 0.012 * weight(f"browDown{side}")
        inner, outer = (brow + 0.018 * weight(name) for name in ("browInnerUp", f"browOuterUp{side}"))
        rows.append((sign * 0.016, inner, sign * 0.05, outer, 0.003, _DARK))
    corners = [weight(f"mouthSmile{side}") - weight(f"mouthFrown{side}") for side in ("Right", "Left")]
    gap, width = 0.016 * weight("jawOpen"), 0.028 - 0.016 * weight("mouthPucker")
    heights = -0.005 - gap + 0.018 * np.interp(_ALONG_MOUTH, (-1, 1), corners) * _ALONG_MOUTH**2
    lips = np.stack([_ALONG_MOUTH * max(width - gap, 0.002), heights], axis=1)
    rows += [(*start, *end, 0.003 + gap, _DARK) for start, end in pairwise(lips.tolist())]
    table = np.array(rows)
    flat = table[:, :4].reshape(-1, 2, 2)
    return np.dstack([flat, np.sqrt(_FACE_RADIUS**2 - flat[..., 0] ** 2)]), table[:, 4], table[:, 5]
