"""The small networks of a bundle, which read landmarks and not pictures."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from vulcam.errors import ModelError
from vulcam.models.batching import with_free_batch
from vulcam.models.crop_model import RunOnCpu
from vulcam.models.detections import Floats
from vulcam.models.extension import Extension
from vulcam.models.model import Model, may_be


class Companion:
    """A network that turns each face's or hand's inputs into one row of numbers."""

    def __init__(self, model: Model, shapes: Sequence[tuple[int, ...]], width: int | None = None) -> None:
        """Raises `ModelError` unless one row of its inputs has these shapes, and of its output this width."""
        output = model.outputs[0]
        self.width = prod(length for length in output.shape if isinstance(length, int))
        takes_them = len(model.inputs) == len(shapes) and all(
            may_be(spec.shape, (1, *shape)) for spec, shape in zip(model.inputs, shapes, strict=True)
        )
        if not takes_them or width not in (None, self.width):
            raise ModelError(
                f"{model.name} lacks the inputs or outputs that MediaPipe's has; export it again"
            )
        self._input_names = [spec.name for spec in model.inputs]  # with any that nothing reads
        graph = Extension(model)  # The blend shapes come without a batch axis.
        model = graph.finish(row=graph.add("Reshape", output.name, [1, self.width]))
        batched = with_free_batch(model)
        self._model, self._takes_batches = batched or model, batched is not None

    def __call__(self, run: RunOnCpu, *inputs: NDArray[np.floating]) -> Floats:
        """N x `width`, from inputs of N rows each. They go through as one batch if the graph allows it."""
        given = dict(zip(self._input_names, inputs, strict=True))
        arrays = {spec.name: np.asarray(given[spec.name], np.float32) for spec in self._model.inputs}
        batches = [slice(None)] if self._takes_batches else [slice(n, n + 1) for n in range(len(inputs[0]))]
        outputs = [run(self._model, {name: each[rows] for name, each in arrays.items()}) for rows in batches]
        return np.concatenate([each[Extension.output("row")] for each in outputs])
