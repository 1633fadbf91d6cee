"""Choosing a request's finders, by what each model is asked for and by its family's traits."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, partial

from vulcam.errors import UsageError
from vulcam.models.family import KINDS, Decoding, Family
from vulcam.pipeline.inference.aligned import AlignedFinder
from vulcam.pipeline.inference.attachments import AttachmentFinder
from vulcam.pipeline.inference.finder import Finder, FrameFinder, SideBySide
from vulcam.pipeline.inference.guard import Guard, GuardFinder
from vulcam.pipeline.inference.lineup import Lineup
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.scan import Scan
from vulcam.pipeline.inference.silhouettes import SilhouetteFinder
from vulcam.pipeline.inference.top_down import TopDownFinder
from vulcam.pipeline.inference.whole_frame import MapFinder, ThingFinder
from vulcam.pipeline.privacy import search
from vulcam.pipeline.privacy.anonymising import HeadFinder
from vulcam.pipeline.programs import ProgramCache
from vulcam.pipeline.settings import MAPS, MOST_OBJECTS, Settings


@dataclass
class FinderAssembly:
    """Serves one request. Finders that want the same look at a frame get the same `Scan`, which runs once."""

    settings: Settings
    lineup: Lineup
    programs: ProgramCache
    providers: Mapping[str, Family]  # the model for each output
    guard: Family | None  # the detector without which the mask shows nothing
    min_score: Callable[[str], float]  # by kind
    scans: dict[object, Scan] = field(default_factory=dict)

    @cached_property
    def jobs(self) -> dict[Family, list[str]]:
        """The outputs that each model must give."""
        jobs: dict[Family, list[str]] = {}
        for name, family in self.providers.items():
            jobs.setdefault(family, []).append(name)
        return jobs

    def finders(self, *, covers_heads: bool, attaches: bool) -> list[Finder]:
        """In the order of running: things first, and the mask before the label maps that it cuts."""
        things: list[Finder] = []
        crops: list[TopDownFinder | AlignedFinder] = []
        maps: list[Finder] = []
        for family, needs in self.jobs.items():
            limits = self._limits(needs)
            how = self._decoding(limits)
            if self.lineup.runs_on_crops(family):
                crops.append(self._crop_finder(family))
                continue
            if self.guard and family.masks_close_ups and "mask" in needs:
                continue  # `_guard_finder` runs it.
            scan = self._scan(family, needs, how)
            if limits:
                wanted = {kind: self._decoding_of(kind, self.min_score(kind)) for kind in limits}
                things.append(ThingFinder(scan, how, wanted, self._classes(family, limits)))
            if names := [name for name in needs if name in MAPS]:
                if "classes" in names and len(family.labels) > 256:
                    raise UsageError(
                        f"A class map holds 256 classes, and {family.model.name} has more. "
                        "Ask for the mask alone."
                    )
                maps.insert(0 if "mask" in names else len(maps), self._map_finder(scan, names))
        parts = [each for each in crops if isinstance(each, AlignedFinder) and each.network.family.attachment]
        attached = [AttachmentFinder(each) for each in parts if attaches]
        heads = [self._head_finder()] if covers_heads else []
        if self.guard:
            maps.insert(0 if self.providers["mask"].masks_close_ups else len(maps), self._guard_finder())
        top_down = [each for each in crops if not isinstance(each, FrameFinder)]
        landmarks = [each for each in crops if isinstance(each, FrameFinder)]
        return [
            *things,
            *top_down,
            *(SideBySide(each) for each in (landmarks, attached) if each),
            *heads,
            *maps,
        ]

    def _crop_finder(self, family: Family) -> TopDownFinder | AlignedFinder:
        """For a model of one person. If only its mask is wanted, its bodies are followed as "mask"."""
        needs, kind, quality = self.jobs[family], family.kinds[0], self.settings.quality
        name = kind if kind in needs else needs[0]
        least = self.settings.min_score
        how = self._decoding_of(kind, family.default_min_score(quality) if least is None else least)
        network, detector = self.programs.network(family, needs, how), self._detector_scan(family)
        if family.next_crop:
            return AlignedFinder(network, detector, how, name, "mask" in needs)
        return TopDownFinder(network, detector, how, name)

    def _map_finder(self, scan: Scan, names: Collection[str]) -> Finder:
        if not scan.family.has_prototypes:
            return MapFinder(scan, names)
        least = scan.family.min_score if self.settings.min_score is None else self.settings.min_score
        return SilhouetteFinder(scan, Decoding(self.settings.quality, least, MOST_OBJECTS), names)

    def _head_finder(self) -> Finder:
        """No setting reaches its networks and scans."""
        family, how = self.lineup.head_model(), search.DECODING
        own, *added = self.lineup.head_detectors()

        def network(model: Family) -> Network:
            return self.programs.network(model, model.kinds, how, hides=True)

        scan = self._shared(Scan(network(own), search.DETECTOR_SIZE, how.quality, averages_boxes=True))
        others = [self._shared(Scan(network(each), None, how.quality)) for each in added]
        return HeadFinder(network(family), scan, *others)

    def _guard_finder(self) -> Finder:
        """It guards the mask, or makes a guarded one."""
        family = self.providers["mask"]
        scan = self._detector_scan(family, hides=True)
        assert scan is not None
        guard = Guard(scan, self.lineup.limits.warn)
        if not family.masks_close_ups:
            return GuardFinder(guard)
        from vulcam.pipeline.inference.portraits import PortraitFinder  # OpenCV is slow to load.

        network = self.programs.network(family, ["mask"], self._decoding({}), reads_grids=True)
        self.scans[network] = Scan(network, None, self.settings.quality)
        return PortraitFinder(self.scans[network], guard)

    def _limits(self, needs: Collection[str]) -> dict[str, int]:
        """For each kind of thing among these outputs, how many a result may hold."""
        return {kind: self.settings.most(kind) for kind in needs if kind in KINDS}

    def _decoding(self, limits: Mapping[str, int]) -> Decoding:
        least = min(map(self.min_score, limits), default=0)
        return Decoding(self.settings.quality, least, max(limits.values(), default=1), self.settings.single)

    def _decoding_of(self, kind: str, min_score: float) -> Decoding:
        """For one kind of thing. It warns when its limit leaves something out."""
        settings = self.settings
        on_cut = partial(self.lineup.limits.too_many, kind, settings)
        return Decoding(settings.quality, min_score, settings.most(kind), settings.single, on_cut)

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

    def _detector_scan(self, family: Family, *, hides: bool = False) -> Scan | None:
        """The scan that finds people for `family`.

        With `hides`, privacy depends on it, so a `size` that is meant for another model is not applied to it.
        """
        detector = self.lineup.detector_for(family)
        if detector is None:
            return None
        needs = self.jobs.get(detector, [])
        limits = self._limits(needs)
        how = self._decoding(limits or {"poses": self.settings.most("poses")})
        keeps_size = hides and any(not each.fixed_size and each is not detector for each in self.lineup.named)
        scan = partial(self._scan, detector, [*needs, *detector.kinds], how, keeps_size=keeps_size)
        if detector.model is family.bundled_detector:
            return scan(quality=family.detector_quality(self.settings.quality))
        if self.settings.quality == "plain" or detector.model.name != family.detector or detector.aligns:
            return scan()
        return scan(family.detector_size, averages_boxes=True)

    def _scan(
        self,
        family: Family,
        needs: Collection[str],
        how: Decoding,
        size: int | None = None,
        *,
        averages_boxes: bool = False,
        keeps_size: bool = False,
        quality: str | None = None,
    ) -> Scan:
        """A look at the whole frame. The `size` setting overrides `size`, unless it `keeps_size`."""
        network = self.programs.network(family, needs, how)
        chosen = size if keeps_size else self.settings.size or size
        return self._shared(
            Scan(network, chosen, quality or self.settings.quality, averages_boxes=averages_boxes)
        )

    def _shared(self, scan: Scan) -> Scan:
        """The scan, or an equal one that another finder has already."""
        return self.scans.setdefault((scan.network, scan.size, scan.quality, scan.averages_boxes), scan)
