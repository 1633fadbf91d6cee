"""`ModelSet`: a pipeline's models, and which of them gives each output."""

import os
import threading
from collections.abc import Sequence
from typing import Any

from vulcam.errors import UsageError
from vulcam.models.catalogue import ALIASES, CATALOGUE
from vulcam.models.crop_model import AlignedModel, CropModel, aligns, attachment_of
from vulcam.models.detector import HEAD_LABELS, PERSON_DETECTOR, Detector
from vulcam.models.families import family_of
from vulcam.models.family import KINDS, Family
from vulcam.models.loading import load_model
from vulcam.models.model import Model
from vulcam.models.stand_in import DefaultModels, Purpose
from vulcam.pipeline.effect_table import EFFECTS, backdrop_among
from vulcam.pipeline.inference.limits import LimitWarnings
from vulcam.pipeline.settings import NO_DETECTOR, NO_EFFECT, Settings
from vulcam.pipeline.tracking.details import WITH_DEPTH

ModelSource = str | os.PathLike[str] | Model

#: With no model named, the catalogue's best for each output.
DEFAULT_MODELS = {
    "poses": "rtmpose-s",
    "hands": "hands",
    "faces": "face",
    "objects": "yolox-nano",
    **dict.fromkeys(("mask", "parts", "people"), "bodypix"),
}
_HIDING_MODEL = "selfie"
_REVIEWER = "bodypix"
_HEAD_MODEL, _FACE_DETECTOR = "rtmpose-s", "yunet"
_DEPTH_MODEL, _EXPRESSION_MODEL = "blazepose", "face-expressions"
_USUAL_OUTPUTS = ("poses", "mask")
#: What outputs and effects use where no model is named.
JOB_DEFAULTS = (*DEFAULT_MODELS.values(), _HIDING_MODEL, _HEAD_MODEL, _FACE_DETECTOR)
#: With those of the rig. `vulcam models --download` fetches them, and their detectors.
ALL_DEFAULTS = (*JOB_DEFAULTS, _DEPTH_MODEL, _EXPRESSION_MODEL)


class ModelSet:
    """Named models are loaded at once, and the catalogue's when they are first needed. Thread-safe."""

    def __init__(self, models: ModelSource | Sequence[ModelSource] | None, settings: Settings) -> None:
        self._settings = settings
        self.limits = LimitWarnings()
        self._loaded: dict[object, Family] = {}
        self._defaults = DefaultModels(ALL_DEFAULTS, settings.model_dir)
        self._lock = threading.Lock()
        sources: list[Any] = (
            list(models) if isinstance(models, list | tuple) else [] if models is None else [models]
        )
        if not sources and (settings.stride or settings.card):  # Both describe one model.
            sources = ["bodypix"]
        if not sources and settings.decoder is not None:
            raise UsageError("A decoder needs the model whose outputs it decodes. Name that too.")
        self.named = [self._load_named(source, sources) for source in sources]

    def __getstate__(self) -> dict[str, Any]:
        """Pickled, it carries the models that have been loaded so far."""
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def default_outputs(self, settings: Settings) -> tuple[str, ...]:
        if not self.named:
            return ("objects",) if settings.classes else _USUAL_OUTPUTS
        return tuple(name for name in (*KINDS, "mask") if name in self.offered(settings))

    def listed_kinds(self, settings: Settings) -> tuple[str, ...]:
        """The kinds of thing that go into tables and messages: those asked for, or else those on offer."""
        usual = self.default_outputs(settings)
        if "boxes" in settings.effects and not self.named:
            usual += ("objects",)
        asked = [name for name in settings.outputs or () if name in KINDS]
        return tuple(asked or [name for name in KINDS if name in usual] or ["poses"])

    def overlay(self, settings: Settings) -> tuple[str, ...]:
        """The effects that show what the models find, for a picture that has none."""
        if NO_EFFECT in settings.effect:
            return (NO_EFFECT,)
        kinds = {*self.listed_kinds(settings)} & {*self.offered(settings)}
        names = tuple(name for name in ("skeleton", "boxes") if kinds & {*EFFECTS[name].shows}) or ("mask",)
        return names + ("angles",) * bool(settings.joints and "skeleton" in names)

    def offered(self, settings: Settings) -> tuple[str, ...]:
        if not self.named:
            return tuple(DEFAULT_MODELS)
        return tuple(dict.fromkeys(name for family in self.named for name in family.gives(settings.single)))

    def provider(self, output: str, settings: Settings) -> Family | None:
        """The model that gives this output: of the named ones, the first that can."""
        if self.named:
            return next((family for family in self.named if output in family.gives(settings.single)), None)
        if output not in DEFAULT_MODELS:
            return None
        if output == "mask" and backdrop_among(settings.effects):
            return self._default(_HIDING_MODEL, "hiding")
        if output == "mask":
            return self._default(DEFAULT_MODELS[output], "mask")
        return self.default_poses(settings) if output == "poses" else self._load(DEFAULT_MODELS[output])

    def default_poses(self, settings: Settings) -> Family:
        if settings.all_keypoints:
            return self._load(self._available(DEFAULT_MODELS["poses"], "poses"))
        needs_feet = any("ankle" in joint for joint in settings.joints)
        return self._default(DEFAULT_MODELS["poses"], "poses", keeps_all=needs_feet)

    def rig_models(self) -> dict[str, Family]:
        """By kind, what the rig needs beside the default's poses. It can do without a face."""
        models = {WITH_DEPTH: self._load(_DEPTH_MODEL), "hands": self._load(DEFAULT_MODELS["hands"])}
        with self._lock:
            has_face = self._defaults.is_available(_EXPRESSION_MODEL, "The avatar's face will not move")
        return models | ({"faces": self._load(_EXPRESSION_MODEL)} if has_face else {})

    def detector_for(self, family: Family) -> Detector | None:
        """The model that finds the boxes for `family`'s crops or guard, unless the user wants none."""
        if self._takes_named_detector(family):
            return self._named_detector()
        if isinstance(family, AlignedModel):
            return self._load_detector(family.bundled_detector or family.detector)
        return self._load_detector(PERSON_DETECTOR)

    def guard_for(self, family: Family) -> Detector | None:
        """The detector that guards this model's mask where the room is hidden.

        A user's own file gets one only if they name it. A model of one person needs none.
        """
        is_wanted = family.model.name in CATALOGUE or self._settings.detector is not None
        return self.detector_for(family) if is_wanted and not isinstance(family, CropModel) else None

    def corrector(self) -> Family | None:
        """What tells people from furniture in a selfie model's mask, if it can be had."""
        with self._lock:
            is_there = self._defaults.is_available(_REVIEWER, "Furniture beside people may show")
        return self._load(_REVIEWER) if is_there else None

    def head_model(self) -> Family:
        """What finds heads for `anonymise`, whichever models are named."""
        return self._default(_HEAD_MODEL, "heads")

    def head_detectors(self) -> list[Family]:
        """The detectors of `anonymise`, of people and of faces, and then the one that the user has added."""
        with self._lock:
            faces = self._defaults.choose(_FACE_DETECTOR, "faces")
        own: list[Family] = [self._load(PERSON_DETECTOR), self._load(faces)]
        named = self._named_detector()
        return [*own, named] if named and named is not own[0] and named.aligns != "hands" else own

    def _default(self, name: str, purpose: Purpose, *, keeps_all: bool = False) -> Family:
        """A default model or its stand-in, whose poses have COCO's keypoints."""
        family = self._load(name := self._available(name, purpose))
        with self._lock:
            return self._loaded.setdefault((name, keeps_all), family.in_coco_points(keeps_all=keeps_all))

    def _available(self, name: str, purpose: Purpose) -> str:
        """The name of a default model, or of its stand-in if it cannot be downloaded."""
        with self._lock:
            has_detector = self._settings.detector is not None and purpose != "heads"
            return self._defaults.choose(name, purpose, has_detector=has_detector)

    def _takes_named_detector(self, family: Family) -> bool:
        """MediaPipe's detectors each serve one kind. Others serve the body, or a part that is named alone.

        One of faces serves neither a body nor a guard: it is there for `anonymise`, or for a model of faces.
        """
        if self._settings.detector is None:
            return False
        detector = self._named_detector()
        if detector and detector.aligns:
            if self.named and not any(aligns(detector, each) for each in self.named):
                raise UsageError(
                    f"{detector.model.name} finds no crops for {family.model.name}. Leave it out."
                )
            return aligns(detector, family)
        if detector and detector.labels and {*detector.labels} <= HEAD_LABELS:
            is_body = family.skeleton is not None and "left_hip" in family.skeleton.names
            return isinstance(family, CropModel) and not is_body and family.kinds != ("hands",)
        finds_people = detector is not None and "person" in detector.labels
        return attachment_of(family) is None or (self.named == [family] and not finds_people)

    def _named_detector(self) -> Detector | None:
        source = self._settings.detector
        return None if source in (None, NO_DETECTOR) else self._load_detector(source)

    def _load_detector(self, source: ModelSource) -> Detector:
        if not isinstance(family := self._load(source), Detector):
            raise UsageError(
                f"{family.model.name} finds no boxes, so it cannot be a detector. Try yolox-nano."
            )
        return family

    def _load_named(self, source: ModelSource, sources: list[ModelSource]) -> Family:
        """The card and the decoder are the first model's. The stride is for those that come in several."""
        settings, is_first = self._settings, source is sources[0]
        own = {"card": settings.card, "decoder": settings.decoder} if is_first else {}
        has_strides = _has_strides(source) or (is_first and not any(map(_has_strides, sources)))
        stride = settings.stride if has_strides else None
        has_detector = settings.detector not in (None, NO_DETECTOR)
        if stride is None and not any(own.values()):
            family = self._load(source)
            return (
                family_of(family.model, has_detector=True) if has_detector and family.card.decoder else family
            )
        model = load_model(source, stride=stride, model_dir=settings.model_dir, **own)
        return family_of(model, has_detector=has_detector)

    def _load(self, source: ModelSource) -> Family:
        """Once for each source, so that a detector which also gives `objects` runs once."""
        if not isinstance(source, str | os.PathLike | Model):
            return family_of(load_model(source))
        with self._lock:
            if source not in self._loaded:
                self._loaded[source] = family_of(load_model(source, model_dir=self._settings.model_dir))
            return self._loaded[source]


def _has_strides(source: object) -> bool:
    entry = CATALOGUE.get(ALIASES.get(source, source)) if isinstance(source, str) else None
    return entry is not None and None not in entry.files
