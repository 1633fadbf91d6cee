"""Writing the WGSL functions of one shader."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from vulcam.backends.values.layout import Layout
from vulcam.backends.values.point import Point
from vulcam.backends.values.value import Constant, Input, Value


def literal(number: float, scalar: str = "f32") -> str:
    """A number as WGSL, which has no way to spell infinity or NaN."""
    if scalar == "i32":
        return f"i32({min(max(int(number), -(2**31)), 2**31 - 1)})"
    with np.errstate(over="ignore"):
        single = np.float32(number)
    return f"f32({float(single)!r})" if np.isfinite(single) else f"from_bits({single.view(np.uint32):#x}u)"


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[str, ...]
    scalar: str
    body: str


class Code:
    """Turns reads of values into expressions, and collects the functions and bindings behind them.

    A stored value is read through functions that the backend defines (engine/layer.wgsl).
    Any other value becomes a function of its coordinates.
    """

    def __init__(
        self,
        stored: Mapping[Value, Layout],
        half: bool,
        root: Value,
        anchor: Value | None,
        held: Iterable[Value] = (),
    ) -> None:
        self._stored, self._root, self._anchor = stored, root, anchor
        #: The variable in which the kernel leaves each value that it computes itself, for the work after it.
        self.held = {value: f"held_{number}" for number, value in enumerate(held)}
        self.held |= {anchor: "anchor_result"} if anchor else {}
        #: Whether the working type, which is also that of weights, is f16.
        self.half = half and anchor is not None and anchor.gains_from_half
        self._names: dict[tuple[Value, int | None], str] = {}
        self.functions: list[Function] = []
        self.bound: dict[Value, Layout] = {}

    def read(self, value: Value, at: Point) -> str:
        """Four elements, as a vec4 of f32 or i32."""
        return _cast(*self._fetch(value, at), value.scalar)

    def padded(self, value: Value, at: Point, axes: Iterable[int], fill: float = 0) -> str:
        """Like `read`, with `fill` where `at` is out of range along `axes`, and in lanes past the end."""
        return self._guard(value, at, axes, fill, value.scalar)

    def operand(self, value: Value, at: Point, axes: Iterable[int] = ()) -> str:
        """Like `padded` with zeros, as a vec4 of the working type."""
        return self._guard(value, at, axes, 0, "real")

    def compute(self, value: Value, at: Point) -> str:
        """Four elements from the value's own WGSL, even if it is stored or is the anchor."""
        lanes = _lanes(value, at)
        if (value, lanes) not in self._names:
            inner = Point(tuple(f"i{axis}" for axis in range(value.rank)), lanes)
            whole = lanes is None or (not self._layout(value, lanes) and value.vectorises(lanes))
            body = value.body(self, inner) if whole else self._gather(value, inner)
            name = self._names[value, lanes] = f"value_{len(self._names)}"
            self.functions.append(Function(name, inner.indices, _returned(value), body))
        return f"{self._names[value, lanes]}({', '.join(at.indices)})"

    def _fetch(self, value: Value, at: Point) -> tuple[str, str]:
        """An expression and its element type."""
        if value in self.held:
            return self.held[value], value.scalar
        if isinstance(value, Constant) and value.is_uniform:
            return f"vec4({literal(value.array.flat[0], value.scalar)})", value.scalar
        lanes = _lanes(value, at)
        layout = self._layout(value, lanes)
        if layout is None or lanes not in (None, layout.lanes):
            return self.compute(value, at), _returned(value)
        number, position = list(self.bound).index(value), layout.position(at.indices)
        if lanes is not None:
            return f"vector_{number}({position})", layout.scalar
        lane = "0" if layout.lanes is None else f"{at.indices[layout.lanes]} & 3"
        return f"vec4(element_{number}({position}, {lane}))", layout.scalar

    def _layout(self, value: Value, lanes: int | None) -> Layout | None:
        """Bind the value if it lives in memory. A constant is packed the way it is first read."""
        if value not in self.bound:
            if isinstance(value, Constant):
                order = tuple(sorted(range(value.rank), key=lambda axis: axis == lanes))
                self.bound[value] = Layout.of(value, self.half, order)
            elif value in self._stored and value is not self._root:
                self.bound[value] = self._stored[value]
        return self.bound.get(value)

    def _gather(self, value: Value, at: Point) -> str:
        assert at.lanes is not None
        one, first = Point(at.indices), at.indices[at.lanes]
        points = [one.moved(at.lanes, f"({first} + {lane})") for lane in range(min(4, value.shape[at.lanes]))]
        lanes = [
            f"{self.compute(value, each) if value is self._anchor else self._fetch(value, each)[0]}.x"
            for each in points
        ]
        return f"return vec4<{_returned(value)}>(vec4({', '.join([*lanes, '0', '0'][:4])}));"

    def _guard(self, value: Value, at: Point, axes: Iterable[int], fill: float, scalar: str) -> str:
        elements = _cast(*self._fetch(value, at), scalar)
        inside = " & ".join(f"(u32({at.indices[axis]}) < {value.shape[axis]}u)" for axis in axes)
        # A stored vector's lanes past the end are zeros already, but an input's hold what was there before.
        layout = None if isinstance(value, Input) else self.bound.get(value)
        if fill == 0 and layout and at.lanes is not None and at.lanes == layout.lanes:
            number, position = list(self.bound).index(value), layout.position(at.indices)
            return _cast(f"vector_or_zero_{number}({position}, {inside or 'true'})", layout.scalar, scalar)
        if at.lanes is not None and value.shape[at.lanes] % 4:
            lanes = f"(vec4({at.indices[at.lanes]}) + vec4(0, 1, 2, 3) < vec4({value.shape[at.lanes]}))"
            inside = f"{lanes} & vec4({inside})" if inside else lanes
        filler = f"vec4<{scalar}>(vec4({literal(fill, value.scalar)}))"
        if inside and scalar == "i32":  # GLSL before 4.5 cannot select integers lane by lane
            return f"({filler} + ({elements} - {filler}) * vec4i(vec4({inside})))"
        return f"select({filler}, {elements}, {inside})" if inside else elements


def _lanes(value: Value, at: Point) -> int | None:
    """Along an axis of one element, lanes are a broadcast."""
    return at.lanes if at.lanes is not None and value.shape[at.lanes] > 1 else None


def _returned(value: Value) -> str:
    return "real" if value.in_working_type else value.scalar


def _cast(expression: str, scalar: str, wanted: str) -> str:
    return expression if scalar == wanted else f"vec4<{wanted}>({expression})"
