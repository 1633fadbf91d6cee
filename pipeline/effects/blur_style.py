"""`BlurStyle`: the settings of the effects that hide the room. Changing them compiles nothing."""

from math import ceil
from typing import NamedTuple

from vulcam.models.families.segmenter import gives_matte
from vulcam.models.family import Family
from vulcam.pipeline.effects.constants import BLUR_DEVIATION, OPAQUE_LEVELS


class BlurStyle(NamedTuple):
    blur_strength: float
    feather: float

    @property
    def blur_deviation(self) -> float:
        """In coarse pixels, as the radius is."""
        return BLUR_DEVIATION * self.blur_strength

    @property
    def blur_radius(self) -> int:
        return ceil(3 * self.blur_deviation)

    @property
    def opaque_levels(self) -> tuple[int, int]:
        """The mask's levels between which a person fades in. The first never moves, so no room shows."""
        clear = OPAQUE_LEVELS[0]
        return clear, clear + max(round(self.feather * (255 - clear)), 1)


def default_feather(family: Family | None, has_fine_edge: bool) -> float:
    """The better the mask's soft edge follows the picture, the more of it is used."""
    if gives_matte(family):
        return 1.0
    return 0.7 if has_fine_edge else 0.4
