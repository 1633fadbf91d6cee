"""`ResolvedSettings`: a pipeline's settings at one moment, worked out into finders and effects."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from vulcam.backends.choice import Choice
from vulcam.errors import UsageError
from vulcam.models.angles import ALL_ANGLES, chosen_angles
from vulcam.models.crop_model import attachment_of
from vulcam.models.family import KINDS, Family
from vulcam.models.skeleton import Skeleton
from vulcam.pipeline.assembly import FinderAssembly, min_score_of
from vulcam.pipeline.effect_table import EFFECTS, JOINTED_KINDS, backdrop_among
from vulcam.pipeline.effects.background import Background
from vulcam.pipeline.effects.blur_style import BlurStyle, default_feather
from vulcam.pipeline.effects.drawing import RenderSpec
from vulcam.pipeline.inference.model_set import DEFAULT_MODELS, ModelSet
from vulcam.pipeline.inference.top_down import TopDownFinder
from vulcam.pipeline.programs import ProgramCache
from vulcam.pipeline.result import Things
from vulcam.pipeline.settings import MAPS, SETTINGS, Settings
from vulcam.pipeline.tracking.details import WITH_DEPTH, WITH_FEET
from vulcam.pipeline.tracking.tracked import TrackingRules

_LEAST_BATCH_WEIGHT, MOST_BATCH_WEIGHT = 8, 48


class ResolvedSettings:
    """Immutable, so a frame keeps the one it began with. Raises `UsageError` if no model gives an output."""

    def __init__(
        self, settings: Settings, model_set: ModelSet, programs: ProgramCache, background: Background | None
    ) -> None:
        self.settings, self.background = settings, background
        self._model_set, self._programs = model_set, programs
        self.outputs = (
            model_set.default_outputs(settings) if settings.outputs is None else tuple(settings.outputs)
        )
        usual_pictures = ("bgr",) if settings.effect or settings.effects else ()
        pictures = usual_pictures if settings.pictures is None else tuple(settings.pictures)
        sources = {effect: self._sources_of(effect) for effect in settings.effects}
        asked = [*self.outputs]
        for name, needed in (*((name, [name]) for name in asked), *sources.items()):
            self._require(needed, name)
        self.hiding = settings.hiding
        #: For each effect that is drawn, the outputs that it shows.
        self.drawn = sources if pictures else {}
        maps = tuple(name for name in self.outputs if name in MAPS)
        self.render_spec = RenderSpec(
            maps, tuple(self.drawn), pictures, settings.mirror, bool(settings.count)
        )
        needs = self._with_dependencies(asked + [name for names in self.drawn.values() for name in names])
        # Results list what they would with no effect, and under `boxes` the objects too.
        listed = self._with_dependencies(self.outputs) | {"objects"} & {*self.drawn.get("boxes", ())}
        if settings.classes and not model_set.named and "poses" not in self.outputs:
            listed.discard("poses")  # Only objects were asked for, and a `people` map does not change that.
        self._listed = tuple(kind for kind in KINDS if kind in listed)
        lead = self._leading_kind()
        #: Whether results hold `everyone`.
        self.lists_everyone = bool(settings.person or settings.uncover or settings.tracks_people)
        selects = self.lists_everyone or (settings.single and needs & {*MAPS})
        shows_ids = ("boxes" in self.drawn or "poses" in needs) and lead in model_set.offered(settings)
        if selects or shows_ids:
            needs.add(lead)
        #: Whether results hold `bodies`.
        self.solves_rig = settings.rig or "avatar" in self.drawn
        needs |= self._measured_kinds()
        names_bodies = model_set.named and "poses" in model_set.offered(settings)
        #: Whether hands and faces are sought on the poses' bodies, and get owners.
        self.attaches = "poses" in (needs if names_bodies or settings.person else self._listed)
        #: For each output that has to be worked out, the model that gives it.
        self.providers: dict[str, Family] = {
            name: family
            for name in (*KINDS, *MAPS)
            if name in needs and (family := model_set.provider(name, settings))
        }
        if selects and lead not in self.providers:  # The named models give only masks or hands.
            self.providers[lead] = model_set.default_poses(settings)
        brought = model_set.rig_models() if self.solves_rig and not model_set.named else {}
        for_rig = {kind: family for kind, family in brought.items() if kind not in self.providers}
        if brought and len(for_rig) == len(brought):  # Hands and faces that were asked for stay as they were.
            self.attaches = True
        self.providers |= {kind: family for kind, family in for_rig.items() if kind in KINDS}
        self.kinds = tuple(name for name in KINDS if name in self.providers)
        #: The default model's own skeleton, where an ankle's angle needs its feet.
        self.feet = self.providers["poses"].full_skeleton if "poses" in self.providers else None
        if self.feet and "angles" in self.drawn:
            self.drawn["angles"] = tuple(WITH_FEET if kind == "poses" else kind for kind in sources["angles"])
        is_pair = len({self.providers.get(kind) for kind in ("poses", "objects")} - {None}) == 2
        borrower = ("objects" if lead == "poses" else "poses") if is_pair else None
        counts = {kind: settings.max_count(kind) for kind in self.kinds}
        details = [WITH_FEET] * bool(self.feet) + [WITH_DEPTH] * bool(for_rig)
        counts |= dict.fromkeys(details, settings.max_poses)
        parts = {kind: each for kind in self.kinds if (each := attachment_of(self.providers[kind]))}
        self.tracking = TrackingRules(
            counts, lead, borrower, parts, self.attaches, settings.single, settings.smooth, self.feet
        )
        hiding = self.providers.get("mask") if backdrop_among(settings.effects) else None
        guard = model_set.guard_for(hiding) if hiding else None
        #: Whether the mask's edge is worked out at the source's size. Unguarded, BodyPix's is left as it is.
        self.has_fine_edge = (
            hiding is not None
            and settings.quality != "plain"
            and (guard is not None or hiding.card.alignment != "corners")
        )
        feather = (
            default_feather(hiding, self.has_fine_edge) if settings.feather is None else settings.feather
        )
        self.blur_style = BlurStyle(settings.blur_strength, feather)
        assembly = FinderAssembly(
            settings, model_set, programs, self.providers, guard, self.attaches, for_rig
        )
        self.finders = assembly.finders(covers_heads="anonymise" in self.drawn)
        self.full_passes = list(assembly.full_passes.values())
        self.networks = tuple(
            dict.fromkeys(network for finder in self.finders for network in finder.networks)
        )
        #: Whether a file's crops are interpolated, so that its frames must wait for the next keyframe.
        self.interpolates = any(isinstance(finder, TopDownFinder) for finder in self.finders)

    @property
    def choice(self) -> Choice:
        return self._programs.choice_for(self.networks)

    @property
    def batch_weight(self) -> int:
        """How much a batch should hold, in `Frame.weight`: more on a GPU with more cores."""
        if self.choice.backend != "compute" or not self.networks or any(each.feeds for each in self.networks):
            return 1  # onnxruntime gains nothing from more, and nor does a network that waits for its state.
        return min(max(self.networks[0].worker.engine.cores * 3 // 8, _LEAST_BATCH_WEIGHT), MOST_BATCH_WEIGHT)

    @property
    def skeleton(self) -> Skeleton | None:
        """That of the poses, where they are listed and it is known."""
        return self.providers["poses"].skeleton if "poses" in self._listed else None

    @property
    def reported(self) -> tuple[str, ...]:
        """The outputs, less `objects` once a user's decoder has shown that it finds poses."""
        is_either = "objects" in self.providers and self.providers["objects"] is self.providers.get("poses")
        names = dict.fromkeys((*self.outputs, *self._listed))
        return tuple(name for name in names if not (name == "objects" and is_either and self.skeleton))

    def contents(self, things: Mapping[str, Things]) -> dict[str, Any]:
        """The arguments of a `Result` that hold these things, which are by kind."""
        lists = {kind: list(each) for kind, each in things.items()}
        private = {kind: lists.pop(kind) for kind in things if kind not in self._listed}
        shapes = [pair for kind in lists for pair in (self.providers[kind].value_shapes or {}).items()]
        parts = {kind: self.providers[kind].skeleton for kind in lists if attachment_of(self.providers[kind])}
        return {**lists, "private": private, "value_shapes": dict(shapes), "part_skeletons": parts}

    @cached_property
    def people_kind(self) -> str:
        """What the `people` map counts in."""
        return "poses" if "poses" in self._model_set.offered(self.settings) else "objects"

    @cached_property
    def layout_key(self) -> object:
        """Equal for settings that differ only in thresholds, so that one's findings suit the other."""
        return self.outputs, self.render_spec, self.networks, self.settings.size, self.settings.quality

    @cached_property
    def findings_key(self) -> object:
        """Equal for settings that find exactly the same, and differ only in how they show it."""
        settings = [
            value for name, value in vars(self.settings).items() if SETTINGS[name].changes != "picture"
        ]
        hiding = self.render_spec.backdrop, "anonymise" in self.drawn
        return self.providers, self.networks, hiding, self.tracking, settings

    def min_score(self, kind: str) -> float:
        """That of the model which gives this kind of thing."""
        return min_score_of(self.providers.get(kind), self.settings)

    def angles(self, joints: Collection[str]) -> list[str]:
        """The joints, with "all" spelled out. One at which no model's skeleton has an angle is refused."""
        kinds = (*self._listed, *sorted(self._measured_kinds()))
        skeletons = [*filter(None, (self.providers[kind].skeleton for kind in kinds))]
        # "all" never has the feet, so naming an ankle beside it adds only that column.
        with_feet = [*skeletons, self.feet] if self.feet else skeletons
        chosen = [chosen_angles([each], skeletons if each == ALL_ANGLES else with_feet) for each in joints]
        return list(dict.fromkeys(name for names in chosen for name in names))

    def _measured_kinds(self) -> set[str]:
        """What the rig and the counters read, whether or not results list it."""
        named, offered = self._model_set.named, self._model_set.offered(self.settings)
        if not (self.solves_rig or self.settings.joints):
            return set()
        kinds = {*JOINTED_KINDS} & {*offered} if named else {"poses"}
        if self.solves_rig and not kinds:
            self._require(["poses"], "an avatar")
        return kinds

    def _leading_kind(self) -> str:
        """The kind whose ids are the people's. No effect and no output file has a say in that."""
        settings, model_set = self.settings, self._model_set
        wants_objects = "objects" in self.outputs or (settings.classes and not model_set.named)
        if wants_objects and "poses" not in self.outputs:
            return "objects"
        offered = model_set.offered(settings)
        return next((kind for kind in ("poses", "objects", "faces") if kind in offered), "poses")

    def _with_dependencies(self, outputs: Collection[str]) -> set[str]:
        """These outputs, and those that they are made from."""
        needs, model_set = {*outputs}, self._model_set
        if "people" in needs:
            needs |= {self.people_kind, "mask"}
        if needs & {"hands", "faces"} and model_set.named and "poses" in model_set.offered(self.settings):
            needs.add("poses")  # They say where to look, and whose each is.
        return needs | {"mask"} if "parts" in needs else needs

    def _sources_of(self, name: str) -> tuple[str, ...]:
        """The outputs that an effect shows."""
        effect, named = EFFECTS[name], self._model_set.named
        present = self._model_set.offered(self.settings) if named else (*self.outputs, "objects")
        shown = [output for output in effect.shows if output in present]
        # A user's decoder offers objects, but may turn out to give poses.
        may_be_poses = shown == ["objects"] and any(len(family.kinds) > 1 for family in named)
        may_be_fingers = name == "angles" and ALL_ANGLES not in (self.settings.joints or [ALL_ANGLES])
        if not shown or may_be_fingers or (may_be_poses and "skeleton" not in self.settings.effects):
            shown += [output for output in effect.otherwise if output in present]
        return (*(shown or effect.shows[:1]), *[self.people_kind] * ("people" in effect.shows))

    def _require(self, outputs: Collection[str], purpose: str) -> None:
        offered = self._model_set.offered(self.settings)
        for name in outputs:
            if name not in offered:
                models = " with ".join(family.model.name for family in self._model_set.named) or "The default"
                needed_by = "" if name == purpose else f", which {purpose} needs"
                advice = f"such as {DEFAULT_MODELS[name]}" if name in DEFAULT_MODELS else "with a class map"
                raise UsageError(
                    f"{models} gives no {name}{needed_by}; it gives {', '.join(offered) or 'nothing'}. "
                    f"Use a model {advice}."
                )
