"""The field: a small picture of the frame, on which the masks of several crops are put together."""

from collections.abc import Sequence
from math import isfinite
from typing import cast

import cv2
import numpy as np

from vulcam.models.card import Card
from vulcam.models.detections import Floats
from vulcam.models.family import Outputs
from vulcam.models.geometry import Affine, Extent, at_most
from vulcam.pipeline.regions.region import Region

FIELD_SIDE = 384  # the long one


def field_of(source: Extent) -> Extent:
    return at_most(source, FIELD_SIDE)


def placed(
    card: Card, outputs: Outputs, region: Region, size: Extent, source: Extent, window: Sequence[int] = ()
) -> Floats:
    """One run's `person` head on the field, or on a box of it. Where the network failed, it is 0."""
    values, field = card.as_grid(outputs[card.heads["person"]])[..., 0], field_of(source)
    if not isfinite(np.vdot(values, values)):
        values = np.nan_to_num(values, posinf=0, neginf=0)
    if not window and region.letterbox == (0, 0, *values.shape[::-1]):  # the usual case, which is quicker
        return cast(Floats, cv2.resize(values[:, ::-1] if region.flipped else values, field))
    x0, y0, x1, y1 = window or (0, 0, *field)
    to_source = card.cells_to_input(values.shape[::-1], size).then(region.to_source(size))
    to_window = np.reshape(
        to_source.then(Affine.resizing(source, field)).then(Affine(x0=-x0, y0=-y0)), (2, 3)
    )
    return cast(
        Floats, cv2.warpAffine(values, to_window, (x1 - x0, y1 - y0), borderMode=cv2.BORDER_REPLICATE)
    )
