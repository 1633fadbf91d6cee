"""Two-dimensional convolutions that filter each channel by itself."""

from collections import defaultdict
from itertools import product
from typing import Any

from numpy.typing import NDArray

from vulcam.backends.values.code import Code, literal
from vulcam.backends.values.point import Point, linear
from vulcam.backends.values.sweep import Sweep
from vulcam.backends.values.value import Constant, Value
from vulcam.wgsl import render


class Depthwise(Value):
    """`weights` are (channels, height, width). A vector is four channels.

    Weights and sums are always f32. Trained filters often hold large taps that nearly cancel, and
    in f16 they alone put PoseNet's outputs 3% off.
    """

    heavy = True

    def __init__(self, source: Value, weights: NDArray[Any], sweep: Sweep) -> None:
        taps = Constant(weights.reshape(len(weights), -1).T)
        super().__init__((*source.shape[:2], *sweep.output), source.dtype, [source, taps], (0, 2, 3, 1))
        self.sweep = sweep
        self.cost = sweep.taps
        #: Outputs this far apart share most of their window.
        self.spacing = tuple(d if s == 1 else 1 for s, d in zip(sweep.strides, sweep.dilations, strict=True))

    @property
    def flops(self) -> int:
        return 2 * self.size * self.sweep.taps

    def vectorises(self, axis: int) -> bool:
        return axis == 1

    def reuse(self, source: Value) -> float:
        return self.sweep.reuse(source)

    def body(self, code: Code, at: Point) -> str:
        return self.block(code, at, 1, 1) + "\nreturn sum_0_0;"

    def block(self, code: Code, at: Point, rows: int, columns: int) -> str:
        """Statements that compute `sum_R_C` for a block of outputs from `at`, `spacing` apart.

        Each pixel is loaded once. Every output adds its taps in row order whatever the block, so
        the block's size cannot change a bit of the result.
        """
        sweep, (source, weights) = self.sweep, self.inputs
        uses = defaultdict(list)
        for output in product(range(rows), range(columns)):
            for number, tap in enumerate(product(*map(range, sweep.kernel))):
                axes = zip(output, self.spacing, sweep.strides, tap, sweep.dilations, sweep.pads, strict=True)
                offset = tuple(
                    o * gap * stride + t * dilation - pad for o, gap, stride, t, dilation, pad in axes
                )
                uses[offset].append((*output, number))

        def pixel(offset: tuple[int, ...]) -> str:
            there = Point((*at.indices[:2], *map(linear, at.indices[2:], sweep.strides, offset)), at.lanes)
            return code.padded(source, there, sweep.overhanging(source))

        return render(
            "engine/values/depthwise.wgsl",
            weights=[
                code.read(weights, Point((str(tap), at.indices[1]), at.lanes)) for tap in range(sweep.taps)
            ],
            pixels=[(pixel(offset), uses[offset]) for offset in sorted(uses)],
        )


class Stencil(Value):
    """A filter over a single channel, with a horizontal stride of one. A vector is four pixels of a row."""

    def __init__(self, source: Value, weights: NDArray[Any], sweep: Sweep) -> None:
        super().__init__((*source.shape[:2], *sweep.output), source.dtype, [source])
        self._weights, self._sweep = weights, sweep
        self.cost = self.taps = sweep.taps

    @property
    def flops(self) -> int:
        return 2 * self.size * self._sweep.taps

    def vectorises(self, axis: int) -> bool:
        return axis == 3

    def reuse(self, source: Value) -> float:
        return self._sweep.reuse(source)

    def body(self, code: Code, at: Point) -> str:
        sweep, (image, _, y, x) = self._sweep, at.indices
        loads: dict[str, str] = {}

        def pixel(row: int, column: int) -> str:
            """Whole vectors are loaded once each, and their lanes serve several outputs."""
            vector, lane = divmod(column, 4) if at.lanes else (column, 0)
            there = (
                image,
                "0",
                linear(y, sweep.strides[0], row),
                linear(x, 1, vector * (4 if at.lanes else 1)),
            )
            load = code.padded(self.inputs[0], Point(there, at.lanes), [2, 3])
            return f"{loads.setdefault(load, f'pixels_{len(loads)}')}[{lane}]"

        terms = []
        for tap in product(*map(range, sweep.kernel)):
            row, column = (t * d - pad for t, d, pad in zip(tap, sweep.dilations, sweep.pads, strict=True))
            lanes = [pixel(row, column + lane) for lane in range(4 if at.lanes else 1)]
            terms.append((literal(self._weights[tap]), lanes))
        return render("engine/values/stencil.wgsl", loads=loads, terms=terms)
