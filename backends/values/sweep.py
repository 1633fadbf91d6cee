"""The geometry of a window that slides over the spatial axes of an N, C, ... tensor."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

from vulcam.backends.values.point import linear
from vulcam.backends.values.value import Shape, Value


@dataclass(frozen=True)
class Sweep:
    """Each field has a number for every spatial axis. `pads` are those before the first element."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    pads: Shape
    output: Shape

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    def source(self, outputs: Sequence[str], taps: Sequence[str]) -> tuple[str, ...]:
        """Where a tap of an output's window lies in the source."""
        axes = zip(outputs, taps, self.strides, self.dilations, self.pads, strict=True)
        return tuple(
            f"({linear(output, stride, -pad)} + {linear(tap, dilation)})"
            for output, tap, stride, dilation, pad in axes
        )

    def overhanging(self, source: Value) -> list[int]:
        """The source's axes along which some window reaches outside it."""
        axes = zip(self.kernel, self.strides, self.dilations, self.pads, self.output, strict=True)
        return [
            axis
            for axis, (kernel, stride, dilation, pad, output) in enumerate(axes, start=2)
            if pad > 0 or (output - 1) * stride + (kernel - 1) * dilation - pad >= source.shape[axis]
        ]

    def trimmed(self, source: Value) -> tuple[tuple[slice, ...], "Sweep"]:
        """Without the outer taps that only ever see padding, as a wide dilation on a small map has."""
        taps, pads = [], []
        axes = zip(
            source.shape[2:], self.kernel, self.strides, self.dilations, self.pads, self.output, strict=True
        )
        for size, kernel, stride, dilation, pad, output in axes:
            seeing = [
                tap for tap in range(kernel) if -(output - 1) * stride <= tap * dilation - pad < size
            ] or [0]
            taps.append(slice(seeing[0], seeing[-1] + 1))
            pads.append(pad - seeing[0] * dilation)
        return tuple(taps), replace(
            self, kernel=tuple(each.stop - each.start for each in taps), pads=tuple(pads)
        )

    def along(self, axis: int, source: Value) -> "Sweep":
        """This sweep along one spatial axis, leaving the source's others as they are."""
        ones = (1,) * len(self.kernel)
        still = ones, ones, ones, (0,) * len(ones), source.shape[2:]
        pairs = zip(astuple(self), still, strict=True)
        return Sweep(*((*rest[:axis], own[axis], *rest[axis + 1 :]) for own, rest in pairs))

    def reuse(self, source: Value) -> float:
        return self.taps * math.prod(self.output) / math.prod(source.shape[2:])
