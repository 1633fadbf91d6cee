"""Fusion: choosing which values are stored. Each becomes a layer, with all the rest inlined."""

from collections import defaultdict
from collections.abc import Collection, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from vulcam.backends.engine.value_graph import ValueGraph, inputs_first
from vulcam.backends.values.attention import Attention
from vulcam.backends.values.depthwise import Depthwise
from vulcam.backends.values.folds import Reduced
from vulcam.backends.values.product import Patches, Product
from vulcam.backends.values.value import Constant, Value

# A value is stored once inlining it would repeat more than this much arithmetic for each element.
_MOST_REPEATED_COST = 8
# Bounds the size of a shader after its compiler has inlined every call.
_MOST_INLINED_CALLS = 96
# A costly value counts as up to this many calls. Beyond that its WGSL is a loop.
_MOST_UNROLLED = 12
# Attention does so much with each key that it reads, that a scale or a bias is not worth a dispatch.
_ATTENTION_REUSE = 4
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
    #: The folds that it takes of each of its rows, in order. Then it has no anchor.
    statistics: tuple[Reduced, ...]
    #: The attention that ends in its anchor.
    attention: Attention | None

    @property
    def held(self) -> tuple[Value, ...]:
        """What its kernel computes itself, besides the anchor."""
        return (self.attention.scores,) if self.attention else self.statistics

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


class FusionRules(Protocol):
    """What a backend can compute in one layer."""

    #: The most tensors that one layer may read.
    most_inputs: int
    #: Whether a layer may fold its own rows, as a softmax or a layer normalisation needs.
    fuses_rows: bool

    def fuses_depthwise(self, depthwise: Value, product: Value) -> bool:
        """Whether the first is computed inside the second."""

    def fuses_attention(self, attention: Attention, pictures: int) -> bool: ...


def fuse(output: Value, pictures: int, rules: FusionRules) -> list[Layer]:
    """The layers that compute `output`, in running order."""
    graph = ValueGraph(output)
    attentions = {each.mixed: each for each in graph.attentions() if rules.fuses_attention(each, pictures)}
    while True:
        anchors, statistics, stored = _plan(graph, attentions.values(), rules)
        whole = {mixed: each for mixed, each in attentions.items() if stored.isdisjoint(each.inner)}
        if len(whole) == len(attentions):
            break
        attentions = whole  # The others bind too many tensors, and are computed in several layers.

    layers = []
    for root in (value for value in graph.values if value in stored):
        values = tuple(inputs_first(root, lambda value: value not in stored and bool(value.inputs)))
        anchor = next((value for value in values if value in anchors), None)
        own = tuple(value for value in values if isinstance(value, Reduced) and value in statistics)
        attention = attentions.get(anchor) if isinstance(anchor, Product) else None
        layers.append(Layer(root, anchor, values, pictures, own, attention))
    return layers


def _plan(
    graph: ValueGraph, attentions: Collection[Attention], rules: FusionRules
) -> tuple[set[Value], set[Value], set[Value]]:
    """The anchors, the folds that layers take of their own rows, and the values that are stored."""
    # Whether each value that belongs to a kernel, or to the elementwise work after it, is stored.
    fixed = {value: False for attention in attentions for value in attention.inner}
    held = {value for value in fixed if isinstance(value, Product | Reduced)}
    anchors, statistics = set[Value](), set[Value]()
    for value in graph.values if rules.fuses_rows else ():
        if members := graph.normalisation(value, taken=fixed):
            fixed |= dict.fromkeys(members, False) | {members[-1]: True}
            statistics |= {each for each in members if isinstance(each, Reduced)}
    # A sum of several anchors goes to the one that is ready last, so that the others need not wait.
    for value in reversed([each for each in graph.heavy_by_depth() if each not in fixed]):
        *inner, root = graph.epilogue(value, taken=fixed)
        product = graph.pointwise_reader(root)
        absorbed = isinstance(value, Depthwise) and product and rules.fuses_depthwise(value, product)
        fixed |= dict.fromkeys(inner, False) | {root: not absorbed}
        anchors |= set() if absorbed else {value}
    attending = {product for attention in attentions for product in (attention.scores, attention.mixed)}
    stored = _worth_storing(graph, fixed | {graph.values[-1]: True}, attending)
    # A cut gives the value's earlier readers one more tensor to bind, so look at them again.
    while _cut_to_limits(graph, stored, held | statistics, rules.most_inputs):
        pass
    return anchors, statistics, stored


def _worth_storing(graph: ValueGraph, fixed: dict[Value, bool], attending: Set[Value]) -> set[Value]:
    """The values that `fixed` says to store, and those that would cost too much to compute again."""
    upstream: defaultdict[Value, float] = defaultdict(float)
    for value in graph.values:
        if value not in fixed:
            upstream[value] = value.cost + max(upstream[source] for source in value.inputs)

    def reuse(reader: Value, source: Value) -> float:
        return min(reader.reuse(source), _ATTENTION_REUSE) if reader in attending else reader.reuse(source)

    stored: set[Value] = set()
    evaluations: dict[Value, float] = {}
    reads: dict[Value, float] = {}
    for value in reversed(graph.values):
        times = reads[value] = sum(reuse(each, value) * evaluations[each] for each in graph.readers[value])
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


def _cut_to_limits(graph: ValueGraph, stored: set[Value], held: Set[Value], most_inputs: int) -> bool:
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
            called = (source for source in value.inputs if inlined(source) and source not in held)
            calls[value] = own + copies * sum(calls[source] for source in called)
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
