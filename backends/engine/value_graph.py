"""Who reads each value, and the runs of values that one kernel can compute."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Container, Iterator

from vulcam.backends.values.attention import Attention, Softmax
from vulcam.backends.values.elementwise import Elementwise
from vulcam.backends.values.folds import Reduced
from vulcam.backends.values.product import Patches, Product
from vulcam.backends.values.value import Constant, Input, Value
from vulcam.backends.values.views import Reshaped

# A layer folds its own rows if they have up to this many vectors, and at most this many times.
_LONGEST_ROW, _MOST_STATISTICS = 512, 4


def inputs_first(root: Value, enters: Callable[[Value], bool]) -> Iterator[Value]:
    """Depth first, which keeps few tensors alive at once. A loop, as graphs outgrow Python's stack."""
    seen, path = {root}, [(root, iter(root.inputs))]
    while path:
        source = next((each for each in path[-1][1] if each not in seen and enters(each)), None)
        if source is None:
            yield path.pop()[0]
        else:
            seen.add(source)
            path.append((source, iter(source.inputs)))


class ValueGraph:
    """All values that `output` is computed from, inputs first."""

    def __init__(self, output: Value) -> None:
        self.values = list(inputs_first(output, lambda value: not isinstance(value, Constant | Input)))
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

    def epilogue(self, anchor: Value, taken: Container[Value]) -> list[Value]:
        """The anchor and the most elementwise work after it whose only exit is its last value."""

        def follows(value: Value) -> bool:
            return isinstance(value, Elementwise) and value.shape == anchor.shape and value not in taken

        *_, longest = self._runs(anchor, follows)
        return longest

    def normalisation(self, first: Value, taken: Container[Value]) -> list[Value]:
        """If `first` folds rows: it, and the most work along those rows that ends in whole rows again."""
        if not _is_statistic(first):
            return []
        shape = first.inputs[0].shape

        def follows(value: Value) -> bool:
            if value in taken or value.order != first.order:
                return False
            if isinstance(value, Elementwise):
                return value.shape in (shape, first.shape)
            return _is_statistic(value) and value.inputs[0].shape == shape

        runs = self._runs(first, follows) if follows(first) else ()
        fitting = (run for run in runs if sum(map(_is_statistic, run)) <= _MOST_STATISTICS)
        return max((run for run in fitting if run[-1].shape == shape), key=len, default=[])

    def attentions(self) -> Iterator[Attention]:
        """Each product that only a softmax and a second product follow, of those that share no value."""
        ends = set()
        for value in self.values:
            if isinstance(value, Product) and value not in ends and (attention := self._attention(value)):
                ends.add(attention.mixed)
                yield attention

    def pointwise_reader(self, value: Value) -> Value | None:
        """The product of a 1x1 convolution, if nothing else reads the value."""
        match self.readers[value]:
            case [Patches() as patches] if patches.sweep.taps == 1:
                return self.readers[patches][0]
        return None

    def _attention(self, scores: Product) -> Attention | None:
        def keeps_matrices(value: Value) -> bool:
            return value.shape[-2:] == scores.shape[-2:] and value.size == scores.size

        # A single matrix may have a row for each picture, and their number must not choose the kernel.
        if scores.rank < 3 or scores.order[-1] != scores.rank - 1:
            return None
        *_, run = self._runs(scores, lambda x: isinstance(x, Elementwise | Reshaped) and keeps_matrices(x))
        match self.readers[logits := run[-1]]:
            case [Reduced() as peak, terms, Softmax(inputs=(_, _, total)) as weights]:
                inner = [*run, peak, terms, total, weights]
            case _:
                return None
        if (
            weights.axis != logits.rank - 1
            or weights.inputs[:2] != (logits, peak)
            or total.inputs != (terms,)
        ):
            return None
        while len(readers := self.readers[inner[-1]]) == 1 and isinstance(readers[0], Reshaped):
            inner += readers
        match readers:
            case [Product() as mixed] if mixed.inputs[0] is inner[-1] and mixed.depth == scores.columns:
                attention = Attention(scores, logits, mixed, frozenset(inner))
                return attention if mixed.batches in (1, attention.heads) else None
        return None

    def _runs(self, first: Value, follows: Callable[[Value], bool]) -> Iterator[list[Value]]:
        """Ever longer runs of `first` and readers that follow it, whose only exit is their last value."""
        members, waiting = [], [self._numbers[first]]
        while waiting:
            value = self.values[heapq.heappop(waiting)]
            if value is not first and not follows(value):
                return
            members.append(value)
            if not waiting:
                yield members.copy()
            for number in {self._numbers[reader] for reader in self.readers[value]} - set(waiting):
                heapq.heappush(waiting, number)


def _is_statistic(value: Value) -> bool:
    return (
        type(value) is Reduced and value.folds_rows and value.count <= _LONGEST_ROW and value.scalar == "f32"
    )
