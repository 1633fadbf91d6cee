"""A user's own model, decoded by the user's own function."""

from collections.abc import Sequence

import numpy as np

from vulcam.errors import ModelError
from vulcam.models.card import Decoder
from vulcam.models.crop_model import CropModel
from vulcam.models.detections import Detections, Floats, checked, joined
from vulcam.models.detector import Detector
from vulcam.models.family import Decoding, Family, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model
from vulcam.models.skeleton import SURE_SCORE

ENTRY_POINT = "vulcam.decoders"
_SMALLEST_PICTURE = 32  # pixels; in a smaller input, real coordinates may look like fractions


class DecoderError(ModelError):
    """A user's decoder raised, or returned something unusable. The pipeline adds the frame's number."""

    def __init__(self, decoder: str, problem: str, frame: int | None = None) -> None:
        self.decoder, self.problem = decoder, problem
        where = "" if frame is None else f" on frame {frame}"
        super().__init__(f"The decoder {decoder} failed{where}: {problem}.")


class _Custom(Family):
    """Calls the user's decoder, and checks what it returns."""

    name = "custom"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        decoder = self.card.decoder
        assert decoder is not None
        self._decoder = registered_decoder(decoder) if isinstance(decoder, str) else decoder
        self._name = decoder if isinstance(decoder, str) else decoder_name(decoder)

    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        try:
            returned = self._decoder(dict(outputs), size)
        except Exception as error:
            problem = " ".join(f"it raised {type(error).__name__}: {error}".split())
            raise DecoderError(self._name, problem.rstrip(".:")) from error
        try:
            found = checked(returned)
            _refuse_usual_mistakes(found.where(found.scores >= decoding.min_score), size)
            self._check_value_shapes(found)
        except ModelError as error:
            raise DecoderError(self._name, str(error)) from None
        if found and found.boxes is None and found.keypoints is None:  # It speaks of the whole picture.
            found = found.changed(boxes=np.tile(np.array([0, 0, *size], np.float32), (len(found), 1)))
        self.skeleton = found.skeleton or self.skeleton
        return found

    def _check_value_shapes(self, found: Detections) -> None:
        """Rows of different frames and crops are joined, and a table's columns are fixed."""
        if found:
            shapes = {name: array.shape[1:] for name, array in found.values.items()}
            if self.value_shapes not in (None, shapes):
                raise ModelError(
                    f"the shapes of a thing's values changed from {self.value_shapes} to {shapes}"
                )
            self.value_shapes = shapes


class CustomDetector(_Custom, Detector):
    """Whether it finds poses or objects shows only when it runs, so it offers both."""

    kinds = ("poses", "objects")
    # Nothing is known of what it looks for, so `best` tries nothing that could mislead it.
    detection_scales = (1,)


class CustomCropModel(_Custom, CropModel):
    """A user's model is taken for a model of one person when a detector is named with it."""

    kinds = ("poses",)
    prefers_upright = False  # That is not known of it.

    def decode_crops(self, crops: Sequence[Outputs], size: Extent, decoding: Decoding) -> Detections:
        poses = [self.decode(each, size, decoding).best_first().first(1) for each in crops]
        return joined([pose.changed(extras={"crop": np.array([n])}) for n, pose in enumerate(poses) if pose])


def _refuse_usual_mistakes(found: Detections, size: Extent) -> None:
    """Raises `ModelError` for detections that have the right shapes, and yet cannot be what was meant."""
    if found and found.class_ids is None and found.keypoints is None and len(set(found.labels)) > 1:
        raise ModelError("it gives several labels, but no class_ids that choose among them")
    coordinates = {}
    if found.boxes is not None:
        coordinates["boxes"] = found.boxes
        if len(inverted := found.boxes[(found.boxes[:, 2:] < found.boxes[:, :2]).any(axis=1)]):
            box = ", ".join(f"{side:g}" for side in inverted[0])
            raise ModelError(f"its box [{box}] ends before it begins; give x0, y0, x1, y1, not x, y, w, h")
    if found.keypoints is not None:
        coordinates["keypoints"] = found.keypoints[found.keypoints[..., 2] >= SURE_SCORE, :2]
    for name, values in coordinates.items():
        if min(size) >= _SMALLEST_PICTURE and _are_fractions(values):
            raise ModelError(f"its {name} are fractions of the input, not pixels; multiply them by its size")


def _are_fractions(coordinates: Floats) -> bool:
    """Whether all lie about 0..1. Quarters do not count: a blank heatmap's first cell decodes to those."""
    return bool((np.abs(coordinates) < 1.5).all() and (coordinates % 0.25).any())


def registered_decoder(name: str) -> Decoder:
    """The function that an installed package offers under this name."""
    from importlib.metadata import entry_points  # slow to load

    offered = entry_points(group=ENTRY_POINT)
    if name not in offered.names:
        known = f"Installed: {', '.join(sorted(offered.names))}" if offered else "None is installed"
        raise ModelError(
            f"No package registers a decoder called {name!r}. {known}. A card or a settings file cannot "
            "name code: give a function with decoder=, or --decoder FILE.py:NAME on the command line."
        )
    try:
        decoder: Decoder = offered[name].load()
    except Exception as error:
        raise DecoderError(name, f"it cannot be imported ({type(error).__name__}: {error})") from error
    return decoder


def decoder_name(decoder: Decoder) -> str:
    function = getattr(decoder, "func", decoder)  # inside a `functools.partial`
    return str(getattr(function, "__name__", type(function).__name__))
