"""Brings the resume records of earlier releases into today's form."""

import ast
import zlib
from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Any

from vulcam.models.coco import COCO
from vulcam.models.model import Model
from vulcam.pipeline.batch.description import UNRECORDED_SETTINGS, ModelDescription, RunDescription, plain
from vulcam.pipeline.effect_table import EFFECTS
from vulcam.pipeline.settings import Settings

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline

# 0.1.0's defaults, of its settings and span, and of its cards. None was a default wherever it appears.
_SETTINGS = {"precision": "auto", "quality": "refined", "max_poses": 10, "single": False, "smooth": True}
_SETTINGS |= {"mask_threshold": 0.4, "mirror": False, "effect": [], "mask_kind": "mask"}
_SPAN = {"start": 0, "end": inf, "every": 1}
_CARD = {"alignment": "centres", "scores": "logits", "labels": [], "half_is_safe": False}
# 0.1.0 recorded no names. These are its checksums of catalogue models.
_NAMES = {
    3967608614: "bodypix-mobilenet-050",  # stride 8
    4160649956: "bodypix-mobilenet-050",  # stride 16
    2564994704: "bodypix-mobilenet-075",  # stride 8
    2904164602: "bodypix-mobilenet-075",  # stride 16
    2270122847: "posenet-mobilenet-050",  # stride 8
    2699763910: "posenet-mobilenet-050",  # stride 16
    2872103438: "posenet-mobilenet-075",  # stride 16
    1338940069: "selfie",
    736377775: "selfie-landscape",
}


def from_0_2(run: RunDescription, pipeline: "Pipeline", now: RunDescription) -> RunDescription:
    """Make explicit what went without saying up to 0.2. `now` describes the present run, of `pipeline`."""
    old_defaults = {} if "max_poses" in run.settings else {"max_poses": _SETTINGS["max_poses"]}
    settings = _changed(old_defaults | run.settings, {"max_poses": Settings().max_poses}, ())
    if "count" in now.settings:  # Counts and chosen angles were not drawn, so they changed no video.
        settings["count"] = now.settings["count"]
    if pipeline.settings.joints and now.settings.get("effect") == _with_angles(settings.get("effect", [])):
        settings["effect"] = now.settings["effect"]
    needed, kept = now.models, run.models
    if "anonymise" in settings.get("effect", ()):  # Its own models may differ: they give no results.
        providers = [family.model for family in pipeline._resolved.providers.values()]
        needed = [each for each, model in zip(now.models, pipeline.models, strict=True) if model in providers]
        kept = [model for model in run.models if model.option]
    is_alike = all(each in run.models for each in needed) and all(each in now.models for each in kept)
    keypoints = None if run.names_a_model else len(COCO.names)
    return RunDescription(now.models if is_alike else run.models, settings, keypoints, old_defaults)


def from_0_1(heading: str, models: Sequence[Model], now: RunDescription) -> RunDescription:
    """The run as 0.2 would describe it. `models` are the present run's, which `now` describes.

    The heading is the repr() of (version, Settings, (CRC-32 of the model, Card), versions of files,
    TimeSpan). It is parsed, and never run.
    """
    try:
        _, settings, (checksum, card), file_versions, span = plain(
            _value(ast.parse(heading, mode="eval").body)
        )
    except SyntaxError as error:
        raise ValueError(error) from None
    kind = next((output for output in settings["outputs"] if output != "poses"), "mask")
    values = _changed(settings | span | {"mask_kind": kind}, _SETTINGS | _SPAN, UNRECORDED_SETTINGS)
    if now.settings.get("background_version") in file_versions:
        values["background_version"] = now.settings["background_version"]
    card = _changed(card | {"outputs": card["heads"]}, _CARD, ("input", "heads"))
    name, weights = _NAMES.get(checksum, ""), f"crc32:{checksum}"
    # The old checksum cannot be converted, but it can be recognised among the present models.
    for model, described in zip(models, now.models, strict=True):
        is_named = name and model.name == name and described.card.get("stride") == card.get("stride")
        if is_named or zlib.crc32(model.proto.SerializeToString(deterministic=True)) == checksum:
            name, weights = model.name, described.checksum
    return RunDescription([ModelDescription(name, weights, card)], values)


def _with_angles(effects: list[str]) -> list[str]:
    return [name for name in EFFECTS if name in (*effects, "angles")]


def _changed(values: dict[str, Any], defaults: dict[str, Any], left_out: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in left_out and value != defaults.get(key)}


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(args=[argument]):  # PosixPath('room.jpg'), np.float64(0.5)
            return _value(argument)
        case ast.Call(keywords=keywords):  # a dataclass
            return {keyword.arg: _value(keyword.value) for keyword in keywords}
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return [*map(_value, items)]
        case ast.Name(id="inf"):
            return inf
    return ast.literal_eval(node)
