"""Chooses the finders for some settings, by what each model is asked for and by its family's traits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, partial

from vulcam.errors import UsageError
from vulcam.models.crop_model import AlignedModel, CropModel
from vulcam.models.detector import PERSON_DETECTOR, PERSON_DETECTOR_SIZE
from vulcam.models.families.segmenter import Segmenter
from vulcam.models.family import KINDS, Decoding, Family
from vulcam.pipeline.inference.aligned import AlignedFinder
from vulcam.pipeline.inference.attachments import AttachmentFinder
from vulcam.pipeline.inference.depths import DepthFinder
from vulcam.pipeline.inference.finder import Finder, FrameFinder, SideBySide
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.model_set import ModelSet
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.top_down import TopDownFinder
from vulcam.pipeline.inference.whole_frame import MapFinder, ThingFinder
from vulcam.pipeline.masks.guard import Guard, GuardFinder
from vulcam.pipeline.masks.silhouettes import SilhouetteFinder
from vulcam.pipeline.privacy import views
from vulcam.pipeline.privacy.anonymising import HeadFinder
from vulcam.pipeline.programs import ProgramCache
from vulcam.pipeline.settings import MAPS, MOST_OBJECTS, Settings, Size
from vulcam.pipeline.tracking.details import WITH_DEPTH
from vulcam.pipeline.tracking.selection import PARTS


@dataclass
class FinderAssembly:
    """Builds the finders for one `ResolvedSettings`. Equal full-frame passes are shared, and run once."""

    settings: Settings
    model_set: ModelSet
    programs: ProgramCache
    providers: Mapping[str, Family]  # the model for each output
    guard: Family | None  # the detector without which the mask shows nothing
    attaches: bool  # whether hands and faces are sought on the poses' bodies
    for_rig: Mapping[str, Family]  # by kind, the models that run only for the rig
    full_passes: dict[object, FullFramePass] = field(default_factory=dict)

    @cached_property
    def jobs(self) -> dict[Family, list[str]]:
        """The outputs that each model must give."""
        jobs: dict[Family, list[str]] = {}
        for name, family in self.providers.items():
            jobs.setdefault(family, []).append(name)
        return jobs

    @cached_property
    def _masks_portraits(self) -> bool:
        """Whether the mask is made from crops of the guard's people, and not merely confined to them."""
        family = self.providers.get("mask")
        return bool(self.guard) and isinstance(family, Segmenter) and family.masks_close_ups

    def finders(self, *, covers_heads: bool) -> list[Finder]:
        """In the order of running: things first, and the mask before the label maps that it cuts."""
        things: list[Finder] = []
        crops: list[TopDownFinder | AlignedFinder] = []
        maps: list[Finder] = []
        for family, needs in self.jobs.items():
            limits = self._limits(needs)
            decoding = self._decoding(limits)
            if isinstance(family, CropModel):
                crops.append(self._crop_finder(family))
                continue
            if self._masks_portraits and "mask" in needs:
                continue  # `_guard_finder` runs it.
            full_pass = self._full_pass(family, needs, decoding)
            if limits:
                wanted = {kind: self._decoding_of(kind, family) for kind in limits}
                things.append(ThingFinder(full_pass, decoding, wanted, self._classes(family, limits)))
            if names := [name for name in needs if name in MAPS]:
                if "classes" in names and len(family.labels) > 256:
                    raise UsageError(
                        f"A class map holds 256 classes, and {family.model.name} has more. "
                        "Ask for the mask alone."
                    )
                maps.insert(0 if "mask" in names else len(maps), self._map_finder(full_pass, names))
        # What is interpreted on a thread comes first, so that the others are decoded meanwhile.
        crops.sort(key=lambda each: not (isinstance(each, AlignedFinder) and each.family.interprets_slowly))
        parts = [each for each in crops if isinstance(each, AlignedFinder) and each.family.attachment]
        attached: list[FrameFinder] = [AttachmentFinder(each) for each in parts if self.attaches]
        heads = [self._head_finder()] if covers_heads else []
        if self.guard:
            maps.insert(0 if self._masks_portraits else len(maps), self._guard_finder())
        top_down = [each for each in crops if not isinstance(each, FrameFinder)]
        landmarks: list[FrameFinder] = [each for each in crops if isinstance(each, FrameFinder)]
        if isinstance(depth_model := self.for_rig.get(WITH_DEPTH), AlignedModel):
            # It must come after the finder of the poses, or else wait for it.
            is_beside = isinstance(self.providers["poses"], AlignedModel)
            (attached if is_beside else landmarks).append(self._depth_finder(depth_model))
        return [
            *things,
            *top_down,
            *(SideBySide(each) for each in (landmarks, attached) if each),
            *heads,
            *maps,
        ]

    def _crop_finder(self, family: CropModel) -> TopDownFinder | AlignedFinder:
        """For a model of one person. If only its mask is wanted, its bodies are followed as "mask"."""
        needs, kind = self.jobs[family], family.kinds[0]
        name = kind if kind in needs else needs[0]
        decoding = self._decoding_of(kind, family)
        network, detector = self.programs.network(family, needs, decoding), self._detector_pass(family)
        if isinstance(family, AlignedModel):
            is_only_on_bodies = kind in self.for_rig and self.attaches
            return AlignedFinder(
                family, network, detector, decoding, name, "mask" in needs, is_only_on_bodies
            )
        return TopDownFinder(family, network, detector, decoding, name)

    def _depth_finder(self, family: AlignedModel) -> DepthFinder:
        decoding = Decoding(self.settings.quality, family.min_score, self.settings.max_poses)
        return DepthFinder(
            family, self.programs.network(family, ["poses"], decoding), None, decoding, WITH_DEPTH
        )

    def _map_finder(self, full_pass: FullFramePass, names: Collection[str]) -> Finder:
        if not full_pass.has_prototypes:
            return MapFinder(full_pass, names)
        decoding = Decoding(
            self.settings.quality, min_score_of(full_pass.family, self.settings), MOST_OBJECTS
        )
        return SilhouetteFinder(full_pass, decoding, names)

    def _head_finder(self) -> Finder:
        """No setting reaches its networks and passes."""
        family, decoding = self.model_set.head_model(), views.DECODING
        own, *added = self.model_set.head_detectors()

        def network(model: Family) -> Network:
            return self.programs.network(model, model.kinds, decoding, hides=True)

        full_pass = self._shared_pass(
            network(own), PERSON_DETECTOR_SIZE, decoding.quality, averages_boxes=True
        )
        others = [self._shared_pass(network(each), None, decoding.quality) for each in added]
        return HeadFinder(network(family), full_pass, *others)

    def _guard_finder(self) -> Finder:
        """It guards the mask, or makes a guarded one."""
        family = self.providers["mask"]
        full_pass = self._detector_pass(family, hides=True)
        assert full_pass is not None
        guard = Guard(full_pass)
        if not self._masks_portraits:
            return GuardFinder(guard)
        from vulcam.pipeline.masks.correction import Corrector
        from vulcam.pipeline.masks.portraits import PortraitFinder  # OpenCV is slow to load.

        def network(model: Family) -> Network:
            return self.programs.network(model, ["mask"], Decoding(self.settings.quality), reads_grids=True)

        second = self.model_set.corrector()
        corrector = Corrector(network(second) if second else None, full_pass)
        return PortraitFinder(
            self._shared_pass(network(family), None, self.settings.quality), guard, corrector
        )

    def _limits(self, needs: Collection[str]) -> dict[str, int]:
        """For each kind of thing among these outputs, how many a result may hold."""
        return {kind: self.settings.max_count(kind) for kind in needs if kind in KINDS}

    def _decoding(self, limits: Mapping[str, int]) -> Decoding:
        least = min((min_score_of(self.providers.get(kind), self.settings) for kind in limits), default=0)
        return Decoding(self.settings.quality, least, max(limits.values(), default=1), self._decodes_one)

    @cached_property
    def _decodes_one(self) -> bool:
        """Whether `single` takes PoseNet's decoder for one person, which cannot stay with anybody."""
        family = self.providers.get("poses")
        has_no_other = family is not None and "poses" not in family.gives(single=False)
        return self.settings.single and (self.settings.quality == "plain" or has_no_other)

    def _decoding_of(self, kind: str, family: Family) -> Decoding:
        """For one kind of thing. It warns when its limit leaves something out."""
        settings, least = self.settings, min_score_of(family, self.settings)
        if settings.single and kind in PARTS and not self.attaches:  # No body says whose they are.
            return Decoding(settings.quality, least, PARTS[kind], single=True)
        on_cut = partial(self.model_set.limits.too_many, kind, settings)
        return Decoding(settings.quality, least, settings.max_count(kind), on_cut=on_cut)

    def _classes(self, family: Family, limits: Collection[str]) -> Collection[str | int] | None:
        wanted = self.settings.classes
        for name in wanted or ():
            is_id = str(name).isdecimal() and int(name) < len(family.labels)
            if "objects" in limits and family.labels and name not in family.labels and not is_id:
                close = get_close_matches(str(name).lower(), family.labels, cutoff=0.8)
                known = (
                    f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(family.labels[:100])}."
                )
                raise UsageError(f"{family.model.name} has no class {name!r}. {known}")
        return wanted

    def _detector_pass(self, family: Family, *, hides: bool = False) -> FullFramePass | None:
        """The pass that finds people for `family`.

        With `hides`, privacy depends on it, so a `size` that is meant for another model is not applied to it.
        """
        detector = self.model_set.detector_for(family)
        if detector is None:
            return None
        needs = self.jobs.get(detector, [])
        limits = self._limits(needs)
        decoding = self._decoding(limits or {"poses": self.settings.max_count("poses")})
        keeps_size = hides and any(
            not each.fixed_size and each is not detector for each in self.model_set.named
        )
        full_pass = partial(
            self._full_pass, detector, [*needs, *detector.kinds], decoding, keeps_size=keeps_size
        )
        if isinstance(family, AlignedModel) and detector.model is family.bundled_detector:
            return full_pass(quality=family.detector_quality(self.settings.quality))
        is_usual = detector.model.name == PERSON_DETECTOR and not isinstance(family, AlignedModel)
        if self.settings.quality == "plain" or not is_usual:
            return full_pass()
        return full_pass(PERSON_DETECTOR_SIZE, averages_boxes=True)

    def _full_pass(
        self,
        family: Family,
        needs: Collection[str],
        decoding: Decoding,
        size: int | None = None,
        *,
        averages_boxes: bool = False,
        keeps_size: bool = False,
        quality: str | None = None,
    ) -> FullFramePass:
        """The `size` setting overrides `size`, unless it `keeps_size`."""
        network = self.programs.network(family, needs, decoding)
        chosen = size if keeps_size else self.settings.size or size
        return self._shared_pass(
            network, chosen, quality or self.settings.quality, averages_boxes=averages_boxes
        )

    def _shared_pass(
        self, network: Network, size: Size | None, quality: str, *, averages_boxes: bool = False
    ) -> FullFramePass:
        """A new pass, or an equal one that another finder has already."""
        new = FullFramePass(network, size, quality, self.model_set.limits.warn, averages_boxes=averages_boxes)
        return self.full_passes.setdefault((network, new.size, quality, averages_boxes), new)


def min_score_of(family: Family | None, settings: Settings) -> float:
    """The setting, or else the model's own default."""
    if settings.min_score is not None or family is None:
        return settings.min_score or 0
    return family.default_min_score(settings.quality)
