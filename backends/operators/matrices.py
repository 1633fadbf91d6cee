"""Matrix products, and the operators that are made of them."""

import math
import string
from typing import Literal

import numpy as np

from vulcam.backends.operators.arithmetic import converted
from vulcam.backends.operators.indexing import counting
from vulcam.backends.operators.reductions import softmax
from vulcam.backends.operators.registry import operator
from vulcam.backends.operators.shapes import broadcast, pick, transpose
from vulcam.backends.values.elementwise import Elementwise, precise
from vulcam.backends.values.folds import SUM, reduce, sum_of
from vulcam.backends.values.product import Product
from vulcam.backends.values.value import Constant, Value
from vulcam.backends.values.views import Strided, reshape
from vulcam.models.graph import StaticSpec

_HIDDEN = np.array(-np.inf, np.float32)  # the attention score of a masked key


def multiply(left: Value, right: Value) -> Value:
    """NumPy's matmul, for operands of at least two axes."""
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape, count = (*batch, rows, columns), math.prod(batch)
    if depth == 0:
        return Constant(np.broadcast_to(left.dtype.type(0), shape))
    if left.scalar == "i32":  # the matrix kernel works in floats
        pairs = reshape(left, (*left.shape, 1)), reshape(right, (*right.shape[:-2], 1, depth, columns))
        return reshape(sum_of("a * b", [len(shape) - 1], *pairs), shape)
    if isinstance(right, Constant):
        right = Constant(right.array, weights=True)
    if right.size == depth * columns:  # one tall product fills the GPU better than many short ones
        return Product(reshape(left, (1, count * rows, depth)), reshape(right, (1, depth, columns)), shape)
    operands = (
        reshape(broadcast(each, (*batch, *each.shape[-2:])), (count, *each.shape[-2:]))
        for each in (left, right)
    )
    return Product(next(operands), next(operands), shape)


@operator("MatMul")
def mat_mul(left: Value, right: Value, *, output: StaticSpec) -> Value:
    left = reshape(left, (1, left.size)) if left.rank == 1 else left
    right = reshape(right, (right.size, 1)) if right.rank == 1 else right
    return reshape(multiply(left, right), output.shape)


@operator("Gemm")
def gemm(
    left: Value,
    right: Value,
    bias: Value | None = None,
    *,
    output: StaticSpec,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Value:
    if transA and left.rank > 1:
        left = transpose(left, perm=(*range(left.rank - 2), left.rank - 1, left.rank - 2))
    product = mat_mul(left, transpose(right) if transB else right, output=output)
    if alpha % 1 or beta % 1:  # integers have to be scaled as floats
        real = np.promote_types(product.dtype, np.float16)
        product, bias = converted(product, real), bias and converted(bias, real)
    scaled = Elementwise("a * b + c * d", product, alpha, bias if bias and beta else 0, beta)
    return converted(scaled, output.dtype)


@operator("Einsum")
def einsum(*inputs: Value, equation: str) -> Value:
    terms, result = _subscripts(equation, [each.rank for each in inputs])
    operands = [_diagonal(x, term) for x, term in zip(inputs, terms, strict=True)]
    x, term = operands[0]
    for position, (other, other_term) in enumerate(operands[1:], start=2):
        x, term = _contract(x, term, other, other_term, kept=result + "".join(terms[position:]))
    return _arranged(x, term, result)


def _subscripts(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The letters of each input and of the result, with digits for the axes of an ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = []
    for term, rank in zip(given.split(","), ranks, strict=True):
        terms.append(term.replace("...", string.digits[: rank - len(term) + 3][::-1]))
    letters = "".join(terms)
    ellipsis = "".join(sorted(set(letters) & set(string.digits), reverse=True))
    once = "".join(sorted(letter for letter in letters if letter.isalpha() and letters.count(letter) == 1))
    return terms, result.replace("...", ellipsis) if arrow else ellipsis + once


def _diagonal(x: Value, term: str) -> tuple[Value, str]:
    """Where a letter repeats, keep the elements whose indices agree."""
    for axis, letter in enumerate(term):
        if (first := term.index(letter)) < axis:
            x = sum_of(
                "select(vec4(0), a, b == c)", [axis], x, counting(x.shape, first), counting(x.shape, axis)
            )
            return _diagonal(reshape(x, x.shape[:axis] + x.shape[axis + 1 :]), term[:axis] + term[axis + 1 :])
    return x, term


def _arranged(x: Value, term: str, wanted: str) -> Value:
    """Sum over the letters that are not wanted, and put the others in order."""
    kept = [letter for letter in term if letter in wanted]
    summed = reduce(x, [axis for axis, letter in enumerate(term) if letter not in wanted], SUM)
    x = reshape(summed, [x.shape[term.index(letter)] for letter in kept])
    return transpose(x, perm=tuple(map(kept.index, wanted)))


def _contract(left: Value, ours: str, right: Value, theirs: str, kept: str) -> tuple[Value, str]:
    sizes = dict.fromkeys(ours + theirs, 1)
    for letter, size in zip(ours + theirs, left.shape + right.shape, strict=True):
        sizes[letter] = max(sizes[letter], size)
    batch = "".join(letter for letter in ours if letter in theirs and letter in kept)
    depth = "".join(letter for letter in ours if letter in theirs and letter not in kept)
    rows = "".join(letter for letter in ours if letter not in theirs and letter in kept)
    columns = "".join(letter for letter in theirs if letter not in ours and letter in kept)

    def matrices(x: Value, term: str, *groups: str) -> Value:
        whole = broadcast(_arranged(x, term, "".join(groups)), [sizes[letter] for letter in "".join(groups)])
        return reshape(whole, [math.prod(sizes[letter] for letter in group) for group in groups])

    product = multiply(
        matrices(left, ours, batch, rows, depth), matrices(right, theirs, batch, depth, columns)
    )
    return reshape(product, [sizes[letter] for letter in batch + rows + columns]), batch + rows + columns


@operator("Attention", limits="One output, and no cache, window or `softmax_precision`.")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    *,
    output: StaticSpec,
    is_causal: Literal[0, 1] = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    qk_matmul_output_mode: Literal[0] = 0,
) -> Value:
    query, key, value = (
        _by_head(query, q_num_heads),
        _by_head(key, kv_num_heads),
        _by_head(value, kv_num_heads),
    )
    shared = np.arange(query.shape[1]) * key.shape[1] // query.shape[1]
    scaled = Elementwise("a * b", query, query.shape[3] ** -0.5 if scale is None else scale)
    scores = multiply(scaled, transpose(pick(key, 1, shared), perm=(0, 1, 3, 2)))
    if softcap:
        scores = Elementwise("b * bounded_tanh(a / b)", scores, softcap)
    if mask:  # which may be shorter than the keys, and then hides the rest
        is_flags = mask.dtype.kind == "b"
        mask = (
            Elementwise("select(b, vec4(0.0), a != vec4(0))", mask, Constant(_HIDDEN), dtype="f4")
            if is_flags
            else mask
        )
        whole = Strided(
            mask, (*mask.shape[:-1], key.shape[2]), [0] * mask.rank, [1] * mask.rank, float(_HIDDEN)
        )
        scores = precise(Elementwise("a + b", scores, mask if mask.shape[-1] == 1 else whole))
    if is_causal:
        order = counting(scores.shape, 2), counting(scores.shape, 3)
        scores = precise(Elementwise("select(d, a, b >= c)", scores, *order, Constant(_HIDDEN)))
    weights = softmax(scores)
    if mask:  # a query for which all keys are hidden attends to nothing
        weights = Elementwise("select(vec4(0.0), a, b > c)", weights, scores, Constant(_HIDDEN))
    mixed = multiply(weights, pick(value, 1, shared))
    return mixed if len(output.shape) == 4 else reshape(transpose(mixed, perm=(0, 2, 1, 3)), output.shape)


def _by_head(x: Value, heads: int) -> Value:
    """(batch, heads, tokens, features)."""
    return (
        x
        if x.rank == 4
        else transpose(reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), perm=(0, 2, 1, 3))
    )
