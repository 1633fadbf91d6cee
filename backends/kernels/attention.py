"""The attention kernel, which never stores the scores (FlashAttention, by Dao and others)."""

from dataclasses import dataclass
from itertools import product

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.attention import Attention
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout, quads
from vulcam.wgsl import render


@dataclass(frozen=True)
class AttentionTile:
    """`x` threads share the keys of a step, `keys` each, and then the features of the result.

    `y` threads lie along the queries, and each takes four.
    """

    x: int
    y: int
    keys: int

    @property
    def threads(self) -> int:
        return self.x * self.y

    @property
    def block_queries(self) -> int:
        return 4 * self.y

    @property
    def block_keys(self) -> int:
        return self.x * self.keys

    def __str__(self) -> str:
        return f"attention {self.x}x{self.y}, each 4x{self.keys}"

    def columns(self, attention: Attention) -> int:
        """The vectors of features that a thread holds for each query."""
        return ceil_div(quads(attention.mixed.columns), self.x)

    def multiplications(self, attention: Attention) -> int:
        """For one thread in a step."""
        return 16 * (self.keys * quads(attention.scores.depth) + self.block_keys * self.columns(attention))

    def arrays(self, attention: Attention) -> dict[str, tuple[int, int]]:
        """The rows and vectors of each array in workgroup memory. An odd length avoids bank conflicts."""
        depth = quads(attention.scores.depth)
        return {
            "queries": (self.y, depth * 4 | 1),
            "block": (self.block_keys, max(depth, self.x * self.columns(attention)) | 1),
            "weights": (self.y, self.block_keys | 1),
            "shares": (self.y, self.x | 1),
        }

    def workgroup_bytes(self, attention: Attention) -> int:
        return sum(16 * rows * vectors for rows, vectors in self.arrays(attention).values())

    def groups(self, layer: Layer, layout: Layout) -> int:
        assert layer.attention
        return layer.attention.heads * ceil_div(layer.attention.queries, self.block_queries)

    def kernel(self, layer: Layer, layout: Layout, code: Code) -> str:
        attention = layer.attention
        assert attention
        return render(
            "engine/attention.wgsl",
            tile=self,
            attention=attention,
            arrays=self.arrays(attention),
            scores=code.held[attention.scores],
            query=attention.query(code, "head", "query", "feature"),
            key=attention.key(code, "head", "key", "feature"),
            value=attention.value(code, "head", "key", "feature"),
            logit=attention.logit(code, "head", "query", "key"),
            indices=attention.indices("head", "query", "feature"),
            depth=quads(attention.scores.depth),
            width=quads(attention.mixed.columns),
            columns=self.columns(attention),
            cells=list(product("xyzw", range(self.columns(attention)))),
            blocks=ceil_div(attention.queries, self.block_queries),
        )
