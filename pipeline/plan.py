"""What to compute for a frame. A plan is the key to everything that is compiled or allocated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from vulcam.errors import UsageError
from vulcam.models.card import Card, Head, require_card
from vulcam.models.model import Model
from vulcam.pipeline.frame import Format, Frame, Matrix, Orientation
from vulcam.pipeline.geometry import Extent, View, at_most, scaled, view_of
from vulcam.pipeline.settings import HIDING_EFFECTS, SIZES, Settings, Size, hiding_effect

DEFAULT_SIZE = 513
# `best` runs these multiples of the size, each also mirrored. Poses gain from large ones, masks from small.
POSE_SCALES = (1, 0.75, 1.5, 2, 2.5)
MASK_SCALES = (1, 0.5, 0.75, 1.5, 2)
LABEL_MAPS = ("classes", "parts", "people")

# "whole": one frame at a time; "ahead": several in flight; "sliced": a little with each new frame.
Schedule = Literal["whole", "ahead", "sliced"]
FRAMES_IN_FLIGHT = {"whole": 1, "ahead": 3, "sliced": 2}


@dataclass(frozen=True)
class Recipe:
    """The settings that shape the work, resolved against a model. Thresholds are not among them."""

    outputs: tuple[str, ...]
    effects: tuple[str, ...]
    pictures: tuple[str, ...]
    needs: frozenset[str]  # the outputs, and whatever they and the effects are made from
    heads: tuple[Head, ...]
    quality: str
    size: Size
    single: bool
    mirror: bool
    roots: int  # the most candidate poses that start from each kind of keypoint

    @property
    def backdrop(self) -> str | None:
        return hiding_effect(self.effects)

    @property
    def label_maps(self) -> tuple[str, ...]:
        return tuple(name for name in LABEL_MAPS if name in self.needs)

    @property
    def draws_poses(self) -> bool:
        """Whether the pictures and masks have to wait for the host's poses."""
        return "skeleton" in self.effects or "people" in self.needs


def mask_head(card: Card) -> Head:
    """The output that a person mask is made from."""
    return "person" if "person" in card.heads else "classes"


def default_overlay(model: Model) -> str:
    """What shows a model's findings, for a picture that has no effect."""
    return "skeleton" if "heatmaps" in require_card(model).heads else "mask"


def recipe_for(settings: Settings, card: Card, model_name: str) -> Recipe:
    """Refuses whatever the model cannot give."""
    mask = [mask_head(card)]
    poses: list[Head] = ["heatmaps", "offsets"]
    if not settings.single:
        poses += ["forward", "backward"]
    heads: dict[str, list[Head]] = {
        "poses": poses,
        "mask": mask,
        "classes": ["classes"],
        "parts": [*mask, "parts"],
        "people": [*mask, *poses, "long_offsets"],
    }
    offered = [name for name, needed in heads.items() if card.heads.keys() >= set(needed)]
    outputs = settings.outputs
    if outputs is None:
        outputs = tuple(name for name in ("poses", "mask") if name in offered)
    sources = {"skeleton": "poses"} | dict.fromkeys(HIDING_EFFECTS, "mask")
    for name in (*outputs, *settings.effects):
        if (source := sources.get(name, name)) not in offered:
            purpose = "" if source == name else f", which {name} needs"
            raise UsageError(
                f"{model_name} gives no {source}{purpose}; it gives {', '.join(offered) or 'nothing'}. Use "
                + ("a model with a class map." if source == "classes" else "a model such as bodypix.")
            )
    pictures = settings.pictures
    if pictures is None:
        pictures = ("bgr",) if settings.effects else ()
    effects = settings.effects if pictures else ()
    needs = {sources.get(name, name) for name in (*outputs, *effects)}
    needs |= {"mask", "poses"} if "people" in needs else {"mask"} if "parts" in needs else set()
    if "classes" in needs and len(card.labels) > 256:
        raise UsageError(f"A class map holds 256 classes, and {model_name} has more. Ask for the mask alone.")
    return Recipe(
        outputs,
        effects,
        pictures,
        frozenset(needs),
        tuple(sorted({head for name in needs for head in heads[name]})),
        settings.quality,
        settings.size or DEFAULT_SIZE,
        settings.single,
        settings.mirror,
        roots=1 if settings.single else 32 if settings.max_poses <= 24 else 128,
    )


class Layout(NamedTuple):
    """Everything about a frame but its pixels and its time."""

    format: Format
    stored: Extent
    orientation: Orientation
    matrix: Matrix
    full_range: bool

    @classmethod
    def of(cls, frame: Frame) -> "Layout":
        height, width = frame.planes[0].shape[:2]
        return cls(frame.format, (width, height), frame.orientation, frame.matrix, frame.full_range)

    @property
    def upright(self) -> Extent:
        return self.stored[::-1] if self.orientation.turns % 2 else self.stored


class Pass(NamedTuple):
    """One run of the network."""

    view: View
    gives_poses: bool
    gives_mask: bool
    sees_mirror_image: bool  # so that it calls left right


@dataclass(frozen=True)
class Plan:
    """A recipe for frames of one layout.

    Under `mirror`, frames arrive already tagged as reflected and each view flips them back. The network
    sees the true scene, so left stays left, while every output follows the reflected source.
    """

    recipe: Recipe
    layout: Layout
    schedule: Schedule
    steadies_mask: bool


class Sizes:
    """The passes of a plan, and the pictures, all covering the source, on which a mask is worked out."""

    def __init__(self, plan: Plan, card: Card) -> None:
        self._recipe, self._card = plan.recipe, card
        self.source = plan.layout.upright
        #: The first pass's view, which alone gives the label maps.
        self.view = view_of(self.source, card, plan.recipe.size, plan.recipe.mirror)
        quality, side = plan.recipe.quality, max(self.view.content)
        #: Of the finished mask and the label maps, before they are stretched over the source.
        self.matte = at_most(self.source, {"plain": side, "refined": 512, "best": 1024}[quality])
        #: Of the network's probabilities, about four pixels to a cell, as the guided filter takes them.
        detail = min(max(4 * side // (self.view.corner_stride or 1), 64), 256)
        self.field = self.matte if quality == "plain" else at_most(self.source, detail)
        #: Of the blurred room, and of the search for motion.
        self.coarse = at_most(self.matte, 128)

    @cached_property
    def passes(self) -> list[Pass]:
        recipe = self._recipe
        poses, mask = "poses" in recipe.needs, "mask" in recipe.needs
        if not recipe.needs:
            return []
        if recipe.quality != "best" or not (poses or mask):
            return [Pass(self.view, poses, mask, False)]
        passes = []
        for mirrored in (False, True):
            pose_views = self._views(POSE_SCALES, mirrored) if poses else []
            mask_views = self._views(MASK_SCALES, mirrored) if mask else []
            for view in dict.fromkeys([*pose_views, *mask_views]):
                passes.append(Pass(view, view in pose_views, view in mask_views, mirrored))
        return passes

    def _views(self, scales: tuple[float, ...], mirrored: bool) -> list[View]:
        size, flipped = self._recipe.size, self._recipe.mirror != mirrored
        longest = size if isinstance(size, int) else max(size)
        factors = [min(scale, SIZES[-1] / longest) for scale in scales]
        sizes: list[Size] = [round(size * f) if isinstance(size, int) else scaled(size, f) for f in factors]
        return [view_of(self.source, self._card, each, flipped) for each in sizes]
