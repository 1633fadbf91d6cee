"""`Family`: all that is particular to one kind of model. Each file in families/ has one subclass."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

from vulcam.errors import ModelError, UsageError
from vulcam.models.card import Card, Fit, Head, require_card
from vulcam.models.card_settings import CardSettings
from vulcam.models.detections import Detections, Floats
from vulcam.models.geometry import Extent, with_long_side
from vulcam.models.model import Model
from vulcam.models.skeleton import Skeleton
from vulcam.models.wheels import WheelMember

#: A network's outputs for one picture, by name. Each keeps its batch axis, of length 1.
Outputs = Mapping[str, Any]
#: The outputs of a pipeline that are lists of things. The others are maps, with a value for each pixel.
KINDS = ("poses", "hands", "faces", "objects")

GITHUB = "https://raw.githubusercontent.com"
IMAGENET = {"channel_order": "rgb", "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}

DEFAULT_STRIDE = 16
# A picture is padded to the first of these shapes that holds it, so that few inputs are ever compiled.
_SHORT_SIDES = (9 / 16, 3 / 4, 1)


@dataclass(frozen=True)
class CatalogueEntry:
    """A model that is known by name."""

    gives: str
    folder: str  # inside the model folder, and inside a mirror
    files: dict[int | None, str]  # by stride
    url: str  # of the publisher's folder
    card: CardSettings = field(repr=False)
    #: File name -> SHA-256, only where it is known to be that of the publisher's file.
    pins: Mapping[str, str] = field(default_factory=dict, repr=False)
    licence: str = "Apache-2.0"
    repair: Callable[[Any], Any] | None = None  # mends the graph of a faulty export
    query: str = ""  # follows the file's name in the publisher's URL
    in_wheel: WheelMember | None = None  # a second source of its one file
    #: The files that make a bundle with its own, in the same folder, by their names in that bundle.
    bundled: Mapping[str, "CatalogueEntry"] = field(default_factory=dict, repr=False)
    purpose: str = field(kw_only=True)  # when to pick it, in words that follow "for"
    megabytes: float | None = field(kw_only=True)  # of its own files, without a detector's; None if unknown

    def path(self, name: str, stride: int | None) -> PurePosixPath:
        if stride is None and None not in self.files:
            stride = DEFAULT_STRIDE
        if stride not in self.files:
            choices = " or ".join(str(known) for known in self.files if known)
            advice = f"choose {choices}" if choices else "leave the stride out"
            raise UsageError(f"{name} does not come with stride {stride!r}; {advice}")
        return PurePosixPath(self.folder, self.files[stride])

    def beside(self, path: Path) -> Path:
        """Where this `bundled` file lies, given the path of the model that it is bundled with."""
        return path.with_name(self.files[None])


class Decoding(NamedTuple):
    """What a decoder may want to know of the settings. The pipeline applies the limits again afterwards."""

    quality: str = "refined"
    min_score: float = 0.0
    max_count: int = 100
    single: bool = False
    on_cut: Callable[[], None] | None = None  # called when `limited` drops something that would be shown
    #: Whether a box that may be a person counts as one, even where another class is likelier.
    favours_people: bool = False

    def limited(self, found: Detections) -> Detections:
        """The first `max_count` rows."""
        if (
            len(found) > self.max_count
            and self.on_cut
            and found.scores[self.max_count :].max() >= self.min_score
        ):
            self.on_cut()
        return found.first(self.max_count)


class Family:
    """One model, with its family's way to feed it and to decode it. The class knows how to recognise one.

    A family derives from `Detector`, `CropModel` or `Segmenter`, which says how the pipeline runs it. Masks
    and label maps need no code: the card's `heads` name the outputs that hold them.
    """

    name: ClassVar[str]
    catalogue: ClassVar[Mapping[str, CatalogueEntry]] = {}

    #: Which of `KINDS` its detections are.
    kinds: tuple[str, ...] = ()
    skeleton: Skeleton | None = None
    #: After `in_coco_points`, if it `keeps_all`: the model's own skeleton.
    full_skeleton: Skeleton | None = None
    #: By name, the shape of each of a thing's `values`, or None while that is not known.
    value_shapes: Mapping[str, tuple[int, ...]] | None = None
    min_score = 0.25
    #: Whether its keypoints count from the picture's corner, as boxes do, not from the first pixel's centre.
    keypoints_from_corners = False

    #: The input's long side, where the network takes any.
    default_size = 640
    fit: Fit = "centre"
    padding = 0
    #: Whether its makers shrink a picture without smoothing it first, which `plain` then does too.
    skips_pixels = False
    #: Whether its makers pad every picture to a square, which `plain` then does too.
    is_square_at_plain = False

    #: Whether its layers are too small to share among a CPU's cores. Each crop then gets a core to itself.
    has_small_layers = False
    #: Inputs besides the picture that `network` takes care of, so that a card need not.
    supplied_inputs: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: Model) -> None:
        self.model = model
        self.card: Card = require_card(model)
        self.labels: Sequence[str] = self.card.labels
        #: The one size that the network takes, if it does not take any.
        self.fixed_size = self.card.size
        self.fit = self.card.fit or self.fit
        self.padding = self.padding if self.card.padding is None else self.card.padding

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        """If the graph is of this family, the keys of the card that it would have. This never raises."""
        return None

    def refuse(self) -> NoReturn:
        """For a model whose card names this family, though its graph cannot be of it."""
        raise ModelError(f"{self.model.name} lacks the outputs of the family {self.name!r}; correct its card")

    def gives(self, single: bool = False) -> tuple[str, ...]:
        """The outputs of a pipeline that can come from this model, under that setting of `single`."""
        maps = ("mask", "parts", "classes")
        return (*self.kinds, *(name for name in maps if self.card.heads.keys() >= {*self.heads_for([name])}))

    def default_min_score(self, quality: str) -> float:
        return self.min_score

    def in_coco_points(self, *, keeps_all: bool = False) -> Self:
        """The same model with poses in the default form, of COCO's 17 keypoints, if it has more.

        With `keeps_all` it still decodes the others, which the pipeline puts aside.
        """
        return self

    def heads_for(self, needs: Collection[str]) -> list[Head]:
        """The card's heads that the pipeline itself turns into these maps."""
        mask: Head = "person" if "person" in self.card.heads else "classes"
        uses: dict[str, list[Head]] = {"mask": [mask], "parts": [mask, "parts"], "classes": ["classes"]}
        return list(dict.fromkeys(head for name in uses if name in needs for head in uses[name]))

    def network(self, needs: Collection[str], single: bool) -> Model:
        """The graph to run for these of its `gives`. It may add operators, so that less is read back."""
        return self.model

    def without_tail(self) -> Model | None:
        """A graph that a GPU can run whole, to take the place of a `network` that would end on the CPU."""
        return None

    def compiled_for(self, decoding: Decoding) -> object:
        """Those of the settings that its network depends on. When they change, it is compiled again."""
        return None

    def input_size(self, source: Extent, size: int | Extent, quality: str) -> Extent:
        """The network's input for a picture, with a long side, or two sides, of about `size`."""
        if self.fixed_size:
            return self.fixed_size
        step = self.card.stride or 32
        if not isinstance(size, int):
            return max(round(size[0] / step), 1) * step, max(round(size[1] / step), 1) * step
        long = max(round(size / step), 1) * step
        if self.is_square_at_plain and quality == "plain":
            return long, long
        short = padded_side(min(with_long_side(source, long)), long, step)
        return (long, short) if source[0] >= source[1] else (short, long)

    def ownership(self, outputs: Outputs, size: Extent, people: Detections) -> Floats:
        """For a family that gives `people`: a grid with a channel for each person, highest where they are.

        The people are in pixels of the network's input, and may have come from another model.
        """
        raise NotImplementedError


def padded_side(length: float, longest: int, step: int) -> int:
    """The side of an input that holds this many pixels of a picture: one of a few, up to `longest`."""
    sides = (ceil(longest * share / step) * step for share in _SHORT_SIDES)
    return next(side for side in sides if side >= round(length))
