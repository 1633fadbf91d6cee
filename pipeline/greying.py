"""For results that were already drawn when an effect that hides something was turned on."""

from dataclasses import replace

import numpy as np

from vulcam.pipeline.preview import WITHOUT_FRAME
from vulcam.pipeline.result import Result


def greyed(result: Result) -> Result:
    """The result with plain grey pictures, none on the GPU, and no frame for `plot` to show."""
    drawn = (name for name in ("rendered", "i420") if getattr(result, name) is not None)
    pictures = {name: np.full_like(getattr(result, name), 128) for name in drawn}
    return replace(result, **pictures, on_gpu=None, preview=WITHOUT_FRAME)
