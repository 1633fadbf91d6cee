"""A softmax, and the attention that it makes between two matrix products."""

import math
from typing import NamedTuple

from vulcam.backends.values.code import Code
from vulcam.backends.values.elementwise import Elementwise
from vulcam.backends.values.folds import MAXIMUM, reduce, sum_of
from vulcam.backends.values.point import Point, ravel, unravel
from vulcam.backends.values.product import Product
from vulcam.backends.values.value import Value


class Softmax(Elementwise):
    def __init__(self, logits: Value, axis: int) -> None:
        peak = reduce(logits, [axis], MAXIMUM)
        super().__init__("exp(a - b) / c", logits, peak, sum_of("exp(a - b)", [axis], logits, peak))
        self.axis = axis


class Attention(NamedTuple):
    """`mixed` is softmax(`logits`) times the values, and `logits` are `scores` after elementwise work.

    A head is one matrix of the logits, which has a row for each query and a column for each key. The
    methods give the WGSL of four f32 elements, and take indices as WGSL.
    """

    scores: Product
    logits: Value
    mixed: Product
    #: All that lies between the two products, and `scores` itself. None of it is stored.
    inner: frozenset[Value]

    @property
    def heads(self) -> int:
        return math.prod(self.logits.shape[:-2])

    @property
    def queries(self) -> int:
        return self.logits.shape[-2]

    @property
    def keys(self) -> int:
        return self.logits.shape[-1]

    def query(self, code: Code, head: str, query: str, feature: str) -> str:
        at = Point((*self._row(self.scores, head, query), feature), 2)
        return code.padded(self.scores.inputs[0], at, [])

    def key(self, code: Code, head: str, key: str, feature: str) -> str:
        return code.padded(self.scores.inputs[1], Point((_matrix(self.scores, head), feature, key), 1), [])

    def value(self, code: Code, head: str, key: str, feature: str) -> str:
        """Zeros past the last key."""
        return code.padded(self.mixed.inputs[1], Point((_matrix(self.mixed, head), key, feature), 2), [1])

    def logit(self, code: Code, head: str, query: str, key: str) -> str:
        """Of four queries, whose scores the kernel holds."""
        indices = (*unravel(head, self.logits.shape[:-2]), query, key)
        return code.read(self.logits, Point(indices, self.logits.rank - 2))

    def indices(self, head: str, query: str, feature: str) -> tuple[str, ...]:
        """Where a result stands in the shape of `mixed`."""
        return self.mixed.indices(*self._row(self.mixed, head, query), feature)

    def _row(self, product: Product, head: str, query: str) -> tuple[str, str]:
        """A product whose heads share their right operand has all of their rows in one matrix."""
        if product.batches > 1:
            return head, query
        return "0", ravel([head, query], [self.heads, self.queries])


def _matrix(product: Product, head: str) -> str:
    return head if product.batches > 1 else "0"
