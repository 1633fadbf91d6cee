"""What a model's keypoints are called, and how they are joined."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from vulcam.errors import UsageError

#: A keypoint that scores this much is drawn, measured, and taken into a pose's box.
SURE_SCORE = 0.3
_USUAL_SIGMA = 0.07  # about the mean of COCO's

Keypoint = int | str  # a position in `names`, or a name


@dataclass(frozen=True, init=False)
class Skeleton:
    """The keypoints of one kind of thing. Only `names` is required, and a keypoint may be given by name.

    `bones` are the pairs that are drawn. `pairs` swap places in a mirror; by default they are the names
    that differ only in "left" and "right". `sigmas` say how far each keypoint may stray, as in COCO's OKS.
    `angles` gives, for a joint, the two keypoints that its angle lies between; by default every joint with
    exactly two bones has one.
    """

    names: tuple[str, ...]
    bones: tuple[tuple[int, int], ...]
    pairs: tuple[tuple[int, int], ...]
    sigmas: tuple[float, ...]
    angles: tuple[tuple[int, int, int], ...]  # a joint, and the two keypoints on either side of it
    name: str

    def __init__(
        self,
        names: Iterable[str],
        bones: Iterable[Sequence[Keypoint]] = (),
        pairs: Iterable[Sequence[Keypoint]] | None = None,
        sigmas: Iterable[float] | None = None,
        angles: Mapping[Keypoint, Sequence[Keypoint]] | None = None,
        name: str = "custom",
    ) -> None:
        names = (names,) if isinstance(names, str) else tuple(names)
        if not names or not all(isinstance(each, str) for each in names) or len(set(names)) < len(names):
            raise UsageError(f"A skeleton needs a different name for each keypoint, not {names!r}.")
        sigmas = (_USUAL_SIGMA,) * len(names) if sigmas is None else tuple(map(float, sigmas))
        if len(sigmas) != len(names) or not all(sigma > 0 for sigma in sigmas):
            raise UsageError(f"A skeleton of {len(names)} keypoints needs {len(names)} sigmas above 0.")
        fields = vars(self)  # A frozen class has no other way in.
        fields.update(names=names, sigmas=sigmas, name=name)
        fields["bones"] = tuple(map(self.pair, bones))
        fields["pairs"] = tuple(map(self.pair, _left_and_right(names) if pairs is None else pairs))
        sides = _two_neighbours(self.bones) if angles is None else angles
        fields["angles"] = tuple((self.index(joint), *self.pair(ends)) for joint, ends in sides.items())

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Skeleton {self.name!r} of {len(self)} keypoints>"

    def index(self, keypoint: Keypoint) -> int:
        """The row of `keypoints` that holds it."""
        if isinstance(keypoint, str) and keypoint in self._rows:
            return self._rows[keypoint]
        if isinstance(keypoint, Integral) and 0 <= int(keypoint) < len(self):
            return int(keypoint)
        listed = ", ".join(self.names) if len(self) < 40 else f"{', '.join(self.names[:20])} and more"
        raise UnknownKeypointError(f"There is no keypoint {keypoint!r}. The skeleton has {listed}.")

    @cached_property
    def opposites(self) -> NDArray[np.intp]:
        """For each keypoint, the one that takes its place in a mirror."""
        order = np.arange(len(self))
        for left, right in self.pairs:
            order[left], order[right] = right, left
        return order

    @cached_property
    def tolerances(self) -> NDArray[np.float64]:
        """How far each keypoint may stray, over the square root of the person's area."""
        return 2 * np.array(self.sigmas)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def pair(self, ends: Sequence[Keypoint]) -> tuple[int, int]:
        """The rows of two keypoints."""
        if isinstance(ends, str | Integral) or len(ends) != 2:
            raise UsageError(f"A skeleton's bones, pairs and angles each name two keypoints, not {ends!r}.")
        return self.index(ends[0]), self.index(ends[1])


class UnknownKeypointError(UsageError, KeyError):
    """A keypoint was asked for by a name that the skeleton lacks."""

    __str__ = UsageError.__str__  # KeyError would put the message in quotes


@cache
def numbered(count: int) -> Skeleton:
    """For a model that does not name its keypoints."""
    return Skeleton([f"point_{number}" for number in range(count)], name=f"points{count}")


def _left_and_right(names: Sequence[str]) -> list[tuple[str, str]]:
    pairs = ((name, re.sub("(?<![a-z])left(?![a-z])", "right", name)) for name in names)
    return [(name, right) for name, right in pairs if right != name and right in names]


def _two_neighbours(bones: Iterable[tuple[int, int]]) -> dict[Keypoint, list[int]]:
    neighbours: dict[Keypoint, list[int]] = {}
    for start, end in bones:
        neighbours.setdefault(start, []).append(end)
        neighbours.setdefault(end, []).append(start)
    return {joint: ends for joint, ends in neighbours.items() if len(ends) == 2}
