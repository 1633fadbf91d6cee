"""What a run's results depend on, as plain data. `--resume` continues only a run with an equal description.

Values at their defaults are left out, so that a new setting or card key does not change a description.
"""

import hashlib
import inspect
import json
import os
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import numpy_helper

from vulcam.models.catalogue import ALIASES, CATALOGUE
from vulcam.models.detector import PERSON_DETECTOR
from vulcam.models.families.custom import decoder_name
from vulcam.models.family import DEFAULT_STRIDE
from vulcam.models.model import Model
from vulcam.models.recognition import settings_of
from vulcam.pipeline.batch.inputs import version_of
from vulcam.pipeline.settings import SETTINGS, Settings
from vulcam.pipeline.sources.span import TimeSpan

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline

UNRECORDED_SETTINGS = tuple(name for name, each in SETTINGS.items() if not each.is_recorded)


@dataclass(frozen=True)
class ModelDescription:
    name: str = field(compare=False)  # only for messages: a file that is renamed is still the same model
    checksum: str  # of the weights
    card: dict[str, Any]  # by the keys of a card file
    option: str = field(default="--model", compare=False)  # or "--detector"; empty for one chosen by default

    def as_options(self) -> str:
        """How to ask for this model on the command line."""
        name = next((alias for alias, full in ALIASES.items() if full == self.name), self.name)
        stride = self.card.get("stride")
        has_variants = self.name in CATALOGUE and None not in CATALOGUE[self.name].files
        return f"{self.option or '--model'} {name}" + (
            f" --stride {stride}" if has_variants and stride != DEFAULT_STRIDE else ""
        )


@dataclass(frozen=True)
class RunDescription:
    models: list[ModelDescription]
    settings: dict[str, Any]
    #: How many a pose has, where that is known. A default model may give fewer than it does when named.
    keypoints: int | None = None
    #: Settings that the command did not give, and whose defaults have changed since the run was begun.
    old_defaults: dict[str, Any] = field(default_factory=dict)

    def differences(self, now: "RunDescription") -> str | None:
        """What this earlier run "was begun with" that the present one is not, or None if they are equal."""
        if self.models != now.models:
            if not all(model.name for model in self.models):
                return "another model or card"
            options, is_named_alike = self._as_options(), self._as_options() == now._as_options()
            if is_named_alike and self.models == now.models[: len(self.models)] and not now.models[-1].option:
                return f"{options} --detector none"  # Only the guard is new, as after a run of 0.1.0.
            return f"{options} and other weights or another card" if is_named_alike else options
        if self.keypoints and now.keypoints and self.keypoints != now.keypoints:
            return f"{self._as_options()}, with {self.keypoints} keypoints"
        keys = [
            key for key in self.settings | now.settings if self.settings.get(key) != now.settings.get(key)
        ]
        told = [
            f"{key} = {json.dumps(self.settings[key])}" if key in self.settings else f"the default {key}"
            for key in keys
            if key != "background_version"
        ]
        return ", ".join(told) or "another background" if keys else None

    @property
    def names_a_model(self) -> bool:
        return any(model.option == "--model" for model in self.models)

    def _as_options(self) -> str:
        if self.names_a_model:
            return " ".join(model.as_options() for model in self.models if model.option)
        # The default detector comes with the models that need it. Named, it would add a list of objects.
        finds_objects = "classes" in self.settings or "boxes" in self.settings.get("effect", ())
        models = [model for model in self.models if finds_objects or model.name != PERSON_DETECTOR]
        return f"the default models of that time ({' '.join(model.as_options() for model in models)})"


def describe_run(
    pipeline: "Pipeline",
    span: TimeSpan,
    mask_kind: str,
    angles: Collection[str] = (),
    counts: Collection[str] = (),
    *,
    mute: bool = False,
) -> RunDescription:
    settings, named = pipeline.settings, [family.model for family in pipeline._model_set.named]
    values = _changed_fields(settings, UNRECORDED_SETTINGS) | _changed_fields(span)
    if mask_kind != "mask":
        values["mask_kind"] = mask_kind
    if angles:
        values["angles"] = list(angles)
    if counts:
        values["count"] = list(counts)
    if mute:
        values["mute"] = True
    if isinstance(settings.background, str | os.PathLike) and (
        version := version_of(Path(settings.background))
    ):
        values["background_version"] = version
    other = "" if settings.detector is None else "--detector"
    # A model that only corrects another's mask is left out, so that runs begun without it can be continued.
    finders = pipeline._resolved.finders
    essential = dict.fromkeys(each.family.model for finder in finders for each in finder.essential_networks)
    models = [_describe_model(each, "--model" if each in named else other) for each in essential]
    skeleton = pipeline._resolved.skeleton
    return RunDescription(models, values, len(skeleton.names) if skeleton else None)


def plain(value: Any) -> Any:
    """The value as it comes back from JSON."""
    return json.loads(json.dumps(value, default=_encodable))


def _describe_model(model: Model, option: str) -> ModelDescription:
    card = {}
    if model.card:
        defaults = {field.name: field.default for field in fields(model.card)}
        card = {key: value for key, value in settings_of(model.card).items() if value != defaults.get(key)}
    # Sorted, so that the names and the order that a reader gives to tensors do not matter.
    tensors = sorted(
        hashlib.sha256(numpy_helper.to_array(tensor).tobytes()).digest()
        for network in (model, *model.companions.values())
        for tensor in network.proto.graph.initializer
    )
    checksum = hashlib.sha256(b"".join(tensors)).hexdigest()
    return ModelDescription(model.name, f"sha256:{checksum}", plain(card), option)


def _changed_fields(values: Settings | TimeSpan, left_out: Collection[str] = ()) -> dict[str, Any]:
    usual = type(values)()
    names = [field.name for field in fields(values) if field.name not in left_out]
    given = {name: plain(getattr(values, name)) for name in names}
    return {name: value for name, value in given.items() if value != plain(getattr(usual, name))}


def _encodable(value: Any) -> Any:
    if callable(value):  # a decoder, which is told by its name and the file that it stands in
        with suppress(OSError, TypeError):
            return [decoder_name(value), zlib.crc32(Path(inspect.getfile(value)).read_bytes())]
        return decoder_name(value)
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    return value.item() if isinstance(value, np.generic) else os.fspath(value)
