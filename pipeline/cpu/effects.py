"""Drawing the finished picture. The twin of stages/compose.wgsl."""

from collections.abc import Mapping
from typing import cast

import cv2
import numpy as np

from vulcam.pipeline import constants
from vulcam.pipeline.body import BONES
from vulcam.pipeline.constants import PALETTE, colour_of
from vulcam.pipeline.cpu.resizing import reduced
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.geometry import Extent
from vulcam.pipeline.result import Pose

_BAND = 64  # rows blended at a time: they stay in the cache, and most of each band needs no blending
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


def opacity(mask: Pixels) -> Pixels:
    low, high = constants.OPAQUE_LEVELS
    gain = 255 / (high - low)
    return cast(Pixels, cv2.addWeighted(mask, gain, mask, 0, -low * gain))


def lay_over(canvas: Pixels, picture: Pixels, alpha: Pixels) -> None:
    """Blend `picture` onto `canvas`."""
    for top in range(0, len(canvas), _BAND):
        left, _, width, _ = cv2.boundingRect(alpha[top : top + _BAND])
        if width:
            area = np.s_[top : top + _BAND, left : left + width]
            share = cv2.merge([alpha[area]] * canvas.shape[2])
            kept = cv2.multiply(canvas[area], cv2.bitwise_not(share), scale=1 / 255)
            cv2.add(kept, cv2.multiply(picture[area], share, scale=1 / 255), canvas[area])


def cut_out(picture: Pixels, alpha: Pixels) -> Pixels:
    """BGRA. The room is erased too, or it would be there for anyone who drops the alpha channel."""
    return cast(Pixels, cv2.merge([*cv2.split(cv2.copyTo(picture, alpha)), alpha]))


def tint(canvas: Pixels, name: str, maps: Mapping[str, Pixels], poses: list[Pose]) -> None:
    """Colour the mask, or each label of a label map."""
    if name == "mask":
        alpha, colours = opacity(maps[name]), np.tile(PALETTE[1], (256, 1))
    else:
        alpha, colours = (
            cast(Pixels, cv2.threshold(maps[name], 0, 255, cv2.THRESH_BINARY)[1]),
            colour_of(np.arange(256)),
        )
    if name == "people":
        colours[1 : len(poses) + 1] = colour_of([pose.id for pose in poses])
    paint = cv2.applyColorMap(maps[name], colours[:, None])
    if canvas.shape[2] == 4:
        paint = cv2.merge([*cv2.split(paint), cv2.extractChannel(canvas, 3)])
    lay_over(
        canvas, cast(Pixels, paint), cast(Pixels, cv2.convertScaleAbs(alpha, alpha=constants.TINT_OPACITY))
    )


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
