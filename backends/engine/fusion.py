"""Fusion: choosing which values are stored. Each becomes a layer, with all the rest inlined."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from vulcam.backends.values.depthwise import Depthwise
from vulcam.backends.values.elementwise import Elementwise
from vulcam.backends.values.product import Patches
from vulcam.backends.values.value import Constant, Input, Value

# A value is stored once inlining it would repeat more than this much arithmetic for each element.
_MOST_REPEATED_COST = 8
# Bounds the size of a shader after its compiler has inlined every call.
_MOST_INLINED_CALLS = 96
# A costly value counts as up to this many calls. Beyond that its WGSL is a loop.
_MOST_UNROLLED = 12
# A label with more operators than this names each kind once.
_LONGEST_LABEL = 8


@dataclass(frozen=True, eq=False)
class Layer:
    """One kernel. It stores `root`, which is `anchor` after elementwise work if there is an anchor."""

    root: Value
    anchor: Value | None
    #: Every value that it computes, inputs first.
    values: tuple[Value, ...]
    #: How many the graph takes at once.
    pictures: int

    @cached_property
    def sources(self) -> set[Value]:
        """The stored values and the arrays that it reads."""
        read = {source for value in self.values for source in value.inputs}.difference(self.values)
        return {each for each in read if not (isinstance(each, Constant) and each.is_uniform)}

    @cached_property
    def flops(self) -> int:
        return sum(value.flops for value in self.values)

    @property
    def operators(self) -> list[tuple[str, str]]:
        """The type and name of each operator that it carries out."""
        return list(dict.fromkeys(value.source_node for value in self.values if value.source_node))

    @property
    def name(self) -> str:
        """That of its first node."""
        return next((name for _, name in self.operators), "")

    @property
    def label(self) -> str:
        kinds = [operator for operator, _ in self.operators]
        return "+".join(dict.fromkeys(kinds) if len(kinds) > _LONGEST_LABEL else kinds) or "copy"


def fuse(
    output: Value, pictures: int, most_inputs: int, fuses_depthwise: Callable[[Value, Value], bool]
) -> list[Layer]:
    """The layers that compute `output`, in running order, none reading more than `most_inputs` tensors.

    `fuses_depthwise(depthwise, product)` says whether the first is computed inside the second.
    """
    graph = _Graph(output)
    anchors: set[Value] = set()
    fixed: dict[Value, bool] = {}  # whether each anchor, and each value of its epilogue, is stored
    # A sum of several anchors goes to the one that is ready last, so that the others need not wait.
    for value in reversed(graph.heavy_by_depth()):
        *inner, root = graph.epilogue(value, taken=fixed)
        product = graph.pointwise_reader(root)
        absorbed = isinstance(value, Depthwise) and product and fuses_depthwise(value, product)
        fixed |= dict.fromkeys(inner, False) | {root: not absorbed}
        anchors |= set() if absorbed else {value}
    stored = _worth_storing(graph, fixed | {output: True})
    # A cut gives the value's earlier readers one more tensor to bind, so look at them again.
    while _cut_to_limits(graph, stored, most_inputs):
        pass

    layers = []
    for root in (value for value in graph.values if value in stored):
        values = tuple(_inputs_first(root, lambda value: value not in stored and bool(value.inputs)))
        anchor = next((value for value in values if value in anchors), None)
        layers.append(Layer(root, anchor, values, pictures))
    return layers


def _inputs_first(root: Value, enters: Callable[[Value], bool]) -> Iterator[Value]:
    """Depth first, which keeps few tensors alive at once. A loop, as graphs outgrow Python's stack."""
    seen, path = {root}, [(root, iter(root.inputs))]
    while path:
        source = next((each for each in path[-1][1] if each not in seen and enters(each)), None)
        if source is None:
            yield path.pop()[0]
        else:
            seen.add(source)
            path.append((source, iter(source.inputs)))


class _Graph:
    def __init__(self, output: Value) -> None:
        self.values = list(_inputs_first(output, lambda value: not isinstance(value, Constant | Input)))
        self._numbers = {value: number for number, value in enumerate(self.values)}
        self.readers: defaultdict[Value, list[Value]] = defaultdict(list)
        for value in self.values:
            for source in value.inputs:
                self.readers[source].append(value)

    def heavy_by_depth(self) -> list[Value]:
        """The heavy values, by the longest chain of heavy values that leads to each."""
        depths: defaultdict[Value, int] = defaultdict(int)
        for value in self.values:
            depths[value] = value.heavy + max(depths[source] for source in value.inputs)
        return sorted((value for value in self.values if value.heavy), key=depths.__getitem__)

    def epilogue(self, anchor: Value, taken: dict[Value, bool]) -> list[Value]:
        """The anchor and the most elementwise work after it whose only exit is its last value."""
        members, length, waiting = [], 0, [self._numbers[anchor]]
        while waiting:
            value = self.values[heapq.heappop(waiting)]
            follows = isinstance(value, Elementwise) and value.shape == anchor.shape and value not in taken
            if not (follows or value is anchor):
                break
            members.append(value)
            length = length if waiting else len(members)
            for number in {self._numbers[reader] for reader in self.readers[value]} - set(waiting):
                heapq.heappush(waiting, number)
        return members[:length]

    def pointwise_reader(self, value: Value) -> Value | None:
        """The product of a 1x1 convolution, if nothing else reads the value."""
        match self.readers[value]:
            case [Patches() as patches] if patches.sweep.taps == 1:
                return self.readers[patches][0]
        return None


def _worth_storing(graph: _Graph, fixed: dict[Value, bool]) -> set[Value]:
    """The values that `fixed` says to store, and those that would cost too much to compute again."""
    upstream: defaultdict[Value, float] = defaultdict(float)
    for value in graph.values:
        if value not in fixed:
            upstream[value] = value.cost + max(upstream[source] for source in value.inputs)

    stored: set[Value] = set()
    evaluations: dict[Value, float] = {}
    reads: dict[Value, float] = {}
    for value in reversed(graph.values):
        times = reads[value] = sum(each.reuse(value) * evaluations[each] for each in graph.readers[value])
        if fixed.get(value, value.cost > 0 and upstream[value] * (times - 1) > _MOST_REPEATED_COST):
            stored.add(value)
        # An anchor is computed once, however often its epilogue reads it.
        evaluations[value] = 1 if value in stored or value in fixed else times

    # That counted all the work before a value, though some of it has turned out to be stored too.
    for value in graph.values:
        if value not in fixed:
            upstream[value] = value.cost + max(upstream[source] for source in value.inputs)
            if upstream[value] * (reads[value] - 1) <= _MOST_REPEATED_COST:
                stored.discard(value)
            elif value in stored:
                upstream[value] = 0
    return stored


def _cut_to_limits(graph: _Graph, stored: set[Value], most_inputs: int) -> bool:
    """Store more values where a layer binds too many tensors or inlines too many calls. Say if any."""
    before = len(stored)
    bound: dict[Value, set[Value]] = {}
    calls: dict[Value, float] = {}

    def inlined(value: Value) -> bool:
        return value in bound and value not in stored

    def reads(value: Value) -> set[Value]:
        is_literal = isinstance(value, Constant) and value.is_uniform
        return bound[value] if inlined(value) else set() if is_literal else {value}

    for value in graph.values:
        own, copies = min(max(value.cost, 1), _MOST_UNROLLED), min(value.taps, _MOST_UNROLLED)
        while True:
            bound[value] = set().union(*map(reads, value.inputs))
            calls[value] = own + copies * sum(calls[source] for source in filter(inlined, value.inputs))
            if len(bound[value]) <= most_inputs and calls[value] <= _MOST_INLINED_CALLS:
                break
            cut = max(filter(inlined, value.inputs), key=lambda source: (len(bound[source]), calls[source]))
            # Store what a view shows rather than the view, which may be many times larger.
            if isinstance(cut, Patches) and inlined(cut.inputs[0]):
                stored.add(cut.inputs[0])
                bound[cut], calls[cut] = {cut.inputs[0]}, 1
            else:
                stored.add(cut)
    return len(stored) > before
