"""Resize and GridSample. Resize works one axis at a time, from tables that are computed here."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from vulcam.backends.operators.arithmetic import along, converted
from vulcam.backends.operators.registry import operator
from vulcam.backends.operators.shapes import pick
from vulcam.backends.values.elementwise import Elementwise, precise
from vulcam.backends.values.sampling import GridSampled, Resampled
from vulcam.backends.values.value import Constant, Shape, Value
from vulcam.models.graph import Array, StaticSpec

Transformation = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
_ROUNDING: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@operator("Resize", limits="Also Upsample.")
def resize(
    x: Value,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    output: StaticSpec,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinate_transformation_mode: Transformation = "half_pixel",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "round_prefer_floor",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    antialias: int = 0,
    axes: Shape = (),
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Value:
    axes = tuple(axis % x.rank for axis in axes or range(x.rank))
    if sizes is not None and sizes.size:
        scales = sizes.astype(np.float32) / np.array([x.shape[axis] for axis in axes], np.float32)
        if keep_aspect_ratio_policy != "stretch":
            scales[:] = scales.min() if keep_aspect_ratio_policy == "not_larger" else scales.max()
    assert scales is not None  # shape inference has refused a node with neither
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = roi.reshape(2, -1).T if crops and roi is not None else np.tile([0, 1], (len(axes), 1))
    x, masks = x if mode == "nearest" else converted(x, np.promote_types(x.dtype, np.float16)), []
    for axis, scale, region in zip(axes, scales, regions.astype(np.float32), strict=True):
        before, after = x.shape[axis], output.shape[axis]
        if scale == 1 and region.tolist() == [0, 1]:
            continue
        places = _places(coordinate_transformation_mode, before, after, scale, region)
        if crops:
            masks.append(along(Constant((places >= 0) & (places <= before - 1)), axis, x.rank))
            places = places.clip(0, before - 1)  # so that each has a tap inside
        if mode == "nearest" or before == 1:
            x = pick(x, axis, _ROUNDING[nearest_mode](places).clip(0, before - 1).astype(np.int64))
        else:
            taps, weights = _filter(
                places, min(scale, 1) if antialias else 1, cubic_coeff_a if mode == "cubic" else None
            )
            weights *= (taps >= 0) & (taps < before) if exclude_outside else 1
            x = Resampled(x, axis, taps.clip(0, before - 1), weights / weights.sum(1, keepdims=True))
    for inside in masks:
        x = Elementwise("select(c, a, b != vec4(0))", x, inside, extrapolation_value)
    if x.dtype != output.dtype and (mode == "cubic" or antialias):
        # A cubic overshoots. Plain linear is left to truncate, as in onnxruntime.
        span = np.iinfo(output.dtype)
        x = Elementwise("clamp(round(a), b, c)", x, span.min, span.max)
    return converted(x, output.dtype)


def _places(mode: Transformation, before: int, after: int, scale: np.float32, region: Array) -> Array:
    """Where each output lies in the input. In f32 like onnxruntime's, so that ties fall the same way."""
    steps = np.arange(after, dtype=np.float32)
    match mode:
        case "asymmetric":
            return steps / scale
        case "tf_half_pixel_for_nn":
            return (steps + 0.5) / scale
        case "align_corners":
            return steps * (before - 1) / max(after - 1, 1)
        case "tf_crop_and_resize" if after > 1:
            return np.asarray(
                region[0] * (before - 1) + steps * (region[1] - region[0]) * (before - 1) / (after - 1)
            )
        case "tf_crop_and_resize":
            return np.full(1, region.mean() * (before - 1))
        case "pytorch_half_pixel" if after == 1:
            return steps
        case "half_pixel_symmetric":
            return before / 2 * (1 - after / (scale * before)) + (steps + 0.5) / scale - 0.5
    return (steps + 0.5) / scale - 0.5


def _filter(places: Array, squeeze: float, sharpness: float | None) -> tuple[Array, Array]:
    """Taps and weights: Keys's cubic if there is a `sharpness`, else a tent. `squeeze` < 1 anti-aliases."""
    reach = int(np.ceil((1 if sharpness is None else 2) / squeeze))
    taps = np.floor(places)[:, None].astype(np.int64) + np.arange(1 - reach, reach + 1)
    distance = np.abs(taps - places[:, None]) * squeeze
    if sharpness is None:
        return taps, np.maximum(1 - distance, 0)
    near = ((sharpness + 2) * distance - sharpness - 3) * distance**2 + 1
    far = sharpness * (distance - 1) * (distance - 2) ** 2
    return taps, np.select([distance < 1, distance < 2], [near, far])


@operator("GridSample")
def grid_sample(
    x: Value,
    grid: Value,
    *,
    mode: Literal["linear", "nearest"] = "linear",
    padding_mode: Literal["zeros", "border"] = "zeros",
    align_corners: int = 0,
) -> Value:
    places = precise(Elementwise("a", grid))
    is_linear, repeats_border = mode == "linear", padding_mode == "border"
    return GridSampled(
        x,
        places,
        is_linear=is_linear,
        repeats_border=repeats_border,
        aligns_corners=bool(align_corners),
    )
