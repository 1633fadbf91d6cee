"""`Motion`: one person's bodies at an even rate, as the writers of files read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vulcam.models.vectors import Array, unit
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.face import SHAPES
from vulcam.pipeline.rig.humanoid import BONES
from vulcam.pipeline.sinks.people_files import PersonClip

#: VRM 1's, but for the four directions of gaze, which a file must not hold as expressions.
PRESETS = (
    *("happy", "angry", "sad", "relaxed", "surprised", "neutral"),
    *("aa", "ih", "ou", "ee", "oh", "blink", "blinkLeft", "blinkRight"),
)
EXPRESSIONS = (*PRESETS, *SHAPES)
_COLUMNS = np.cumsum([3, 4 * len(BONES)])  # where a row's position ends, and its quaternions


def row_of(body: Body) -> Array:
    weights = [body.expressions.get(name, 0.0) for name in EXPRESSIONS]
    return np.concatenate([body.position, body.quaternions.ravel(), weights])


class BodyFrames(NamedTuple):
    """Consecutive frames, with the fields of `Body`."""

    first: int  # the number of the first in the file
    positions: Array  # frames x 3
    quaternions: Array  # frames x 55 x 4
    weights: Array  # frames x `EXPRESSIONS`


@dataclass(frozen=True)
class Motion:
    clip: PersonClip
    last: Body  # for the person's proportions, and for which expressions they have

    def chunks(self) -> Iterator[BodyFrames]:
        """q and -q are the same rotation. Each takes the sign nearer to the frame before, for players."""
        previous = np.zeros((1, len(BONES), 4))
        for first, before, after, share, _ in self.clip.chunks():
            positions, _, weights = np.split(before + share * (after - before), _COLUMNS, axis=1)
            start, end = (
                rows[:, _COLUMNS[0] : _COLUMNS[1]].reshape(len(rows), -1, 4) for rows in (before, after)
            )
            quaternions = unit(start + share[..., None] * (end * _signs(start, end) - start))
            quaternions *= _signs(np.concatenate([previous, quaternions[:-1]]), quaternions).cumprod(axis=0)
            previous = quaternions[-1:]
            yield BodyFrames(first, positions, quaternions, weights)


def _signs(these: Array, those: Array) -> Array:
    return np.where((these * those).sum(axis=-1, keepdims=True) < 0, -1.0, 1.0)
