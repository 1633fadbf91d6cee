"""Drawing the finished picture. The twin of stages/compose.wgsl."""

from typing import cast

import cv2
import numpy as np

from vulcam.pipeline import constants
from vulcam.pipeline.body import BONES
from vulcam.pipeline.constants import colour_of
from vulcam.pipeline.cpu.resizing import reduced
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.geometry import Extent
from vulcam.pipeline.result import Pose

_SUBPIXEL_BITS = 4


def blurred_room(coarse: Pixels, matte: Pixels) -> Pixels:
    """Blur the background alone, so that no halo of the person's colours forms around them."""
    covered = reduced(matte, (coarse.shape[1], coarse.shape[0]))
    clear = np.maximum(1 - covered[..., None] / np.float32(constants.BLUR_CLEAR_LEVEL), 0) ** 2
    weight = clear + np.float32(constants.BLUR_LEAST_WEIGHT)
    weighted = cv2.merge([coarse * weight, weight])
    taps = constants.BLUR_TAPS
    sums = cv2.sepFilter2D(weighted, -1, taps, taps, borderType=cv2.BORDER_REPLICATE)
    return cast(Pixels, cv2.convertScaleAbs(np.asarray(sums[..., :3] / sums[..., 3:])))


def lay_over(canvas: Pixels, picture: Pixels, mask: Pixels) -> None:
    """Put `picture` on `canvas` through a mask. Only the few pixels of its soft edge need blending."""
    low, high = constants.OPAQUE_LEVELS
    covered = mask > low
    edge = np.flatnonzero(covered & (mask < high))
    under, over = (each.reshape(mask.size, -1).take(edge, axis=0) for each in (canvas, picture))
    cv2.copyTo(picture, covered.view(np.uint8), canvas)
    if len(edge):
        share = (mask.take(edge)[None] - np.float32(low)) / (high - low)
        blended = cv2.blendLinear(over[None], under[None], share, 1 - share)
        pixel = np.dtype((np.void, canvas.shape[2]))
        canvas.view(pixel).put(edge, blended.view(pixel))


def cut_out(picture: Pixels, mask: Pixels) -> Pixels:
    """BGRA. The room is erased too, or it would be there for anyone who drops the alpha channel."""
    low, high = constants.OPAQUE_LEVELS
    alpha = cv2.addWeighted(mask, 255 / (high - low), mask, 0, -255 * low / (high - low))
    return cast(Pixels, cv2.merge([*cv2.split(cv2.copyTo(picture, alpha)), alpha]))


def tint(canvas: Pixels, name: str, values: Pixels, poses: list[Pose]) -> None:
    """Colour the mask, or each label of a label map."""
    if name == "mask":
        mask, colours = values, colour_of(np.ones(256))
    else:
        mask, colours = (values > 0) * np.uint8(255), colour_of(np.arange(256))
    if name == "people":
        colours[1 : len(poses) + 1] = colour_of([pose.id for pose in poses])
    paint = cv2.applyColorMap(values, colours[:, None])
    if canvas.shape[2] == 4:
        paint = cv2.merge([*cv2.split(paint), cv2.extractChannel(canvas, 3)])
    tinted = cv2.addWeighted(paint, constants.TINT_OPACITY, canvas, 1 - constants.TINT_OPACITY, 0)
    lay_over(canvas, cast(Pixels, tinted), mask)


def draw_skeletons(canvas: Pixels, poses: list[Pose], extent: Extent) -> None:
    radius, scale = constants.bone_radius(max(extent)), 1 << _SUBPIXEL_BITS
    # OpenCV's anti-aliased edge lies about half a pixel outside the size that it is given.
    thickness, joint = round(2 * radius - 1), round((radius * constants.JOINT_SCALE - 0.5) * scale)
    for pose in reversed(poses):
        colour = (*colour_of(pose.id).tolist(), 255)
        points = (pose.keypoints[:, :2].clip(-(2**20), 2**20) * scale).round().astype(int).tolist()
        sure = (pose.keypoints[:, 2] >= constants.SURE_SCORE).tolist()
        for start, end in BONES:
            if sure[start] and sure[end]:
                cv2.line(canvas, points[start], points[end], colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        for point, is_sure in zip(points, sure, strict=True):
            if is_sure:
                cv2.circle(canvas, point, joint, (255,) * 4, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
