"""Drawing the finished picture. The counterpart of stages/compose.wgsl."""

from typing import cast

import cv2
import numpy as np

from vulcam.models.detections import Floats
from vulcam.pipeline.cpu.covers import draw_covers
from vulcam.pipeline.effects import constants
from vulcam.pipeline.effects.blur_style import BlurStyle
from vulcam.pipeline.effects.draw_list import Label
from vulcam.pipeline.effects.drawing import Drawing
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.regions.resizing import reduced

_SUBPIXEL_BITS = 4


def blurred_room(coarse: Pixels, matte: Pixels, blur_style: BlurStyle) -> Pixels:
    """Blur the background alone, so that no halo of the person's colours forms around them."""
    covered = reduced(matte, (coarse.shape[1], coarse.shape[0]))
    clear = np.maximum(1 - covered[..., None] / np.float32(constants.BLUR_CLEAR_LEVEL), 0) ** 2
    weight = clear + np.float32(constants.BLUR_LEAST_WEIGHT)
    weighted = cv2.merge([coarse * weight, weight])
    taps = cv2.getGaussianKernel(2 * blur_style.blur_radius + 1, blur_style.blur_deviation)
    sums = cv2.sepFilter2D(weighted, -1, taps, taps, borderType=cv2.BORDER_REPLICATE)
    return cast(Pixels, cv2.convertScaleAbs(np.asarray(sums[..., :3] / sums[..., 3:])))


def lay_over(canvas: Pixels, picture: Pixels, mask: Pixels, levels: tuple[int, int]) -> None:
    """Put `picture` on `canvas` through a mask. Only the few pixels of its soft edge need blending."""
    low, high = levels
    covered = mask > low
    edge = np.flatnonzero(covered & (mask < high))
    under, over = (each.reshape(mask.size, -1).take(edge, axis=0) for each in (canvas, picture))
    cv2.copyTo(picture, covered.view(np.uint8), canvas)
    if len(edge):
        share = (mask.take(edge)[None] - np.float32(low)) / (high - low)
        blended = cv2.blendLinear(over[None], under[None], share, 1 - share)
        pixel = np.dtype((np.void, canvas.shape[2]))
        canvas.view(pixel).put(edge, blended.view(pixel))


def cut_out(picture: Pixels, mask: Pixels, levels: tuple[int, int]) -> Pixels:
    """BGRA. The room is erased too, or it would be there for anyone who drops the alpha channel."""
    low, high = levels
    alpha = cv2.addWeighted(mask, 255 / (high - low), mask, 0, -255 * low / (high - low))
    return cast(Pixels, cv2.merge([*cv2.split(cv2.copyTo(picture, alpha)), alpha]))


def tint(canvas: Pixels, name: str, values: Pixels, people_colours: Pixels) -> None:
    """Colour the mask, or each label of a label map."""
    if name == "mask":
        mask, colours = values, colour_of(np.ones(256))
    else:
        mask, colours = (values > 0) * np.uint8(255), colour_of(np.arange(256))
    if name == "people":
        colours[: len(people_colours)] = people_colours
    paint = cv2.applyColorMap(values, colours[:, None])
    if canvas.shape[2] == 4:
        paint = cv2.merge([*cv2.split(paint), cv2.extractChannel(canvas, 3)])
    tinted = cv2.addWeighted(paint, constants.TINT_OPACITY, canvas, 1 - constants.TINT_OPACITY, 0)
    lay_over(canvas, cast(Pixels, tinted), mask, constants.OPAQUE_LEVELS)


def draw_shapes(canvas: Pixels, drawing: Drawing) -> None:
    if count := drawing.cell_covers:
        draw_covers(canvas, drawing.strokes[:count, [0, 1, 4]], drawing.cover)
    draw_strokes(canvas, drawing.strokes[count:])
    for label in drawing.labels:
        draw_label(canvas, label)


def draw_strokes(canvas: Pixels, strokes: Floats) -> None:
    scale = 1 << _SUBPIXEL_BITS
    ends = (strokes[:, :4] * scale).round().astype(int).reshape(-1, 2, 2).tolist()
    for (start, end), (radius, packed) in zip(ends, strokes[:, 4:].tolist(), strict=True):
        # OpenCV's anti-aliased edge lies about half a pixel outside the size that it is given.
        colour, radius = _unpacked(int(packed)), radius - 0.5
        if start == end:
            cv2.circle(canvas, start, round(radius * scale), colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
        else:
            cv2.line(canvas, start, end, colour, max(round(2 * radius), 1), cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_label(canvas: Pixels, label: Label) -> None:
    place = canvas[label.top : label.top + label.ink.shape[0], label.left : label.left + label.ink.shape[1]]
    clear = 1 - label.ink[: place.shape[0], : place.shape[1], None] / np.float32(255)
    place[..., :3], place[..., 3:] = clear * np.array(_unpacked(label.colour)[:3], np.float32) + 0.5, 255


def _unpacked(colour: int) -> tuple[int, int, int, int]:
    return colour & 255, colour >> 8 & 255, colour >> 16, 255
