"""Searching for each layer's fastest tile."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from vulcam.backends.device.timing import time_steps
from vulcam.backends.engine.compute import ComputeTarget
from vulcam.backends.engine.program import Program
from vulcam.backends.engine.target import Shader
from vulcam.backends.kernels.tile import Tile

# A tile must beat the default by more than the noise to replace it.
_WORTHWHILE = 0.97
_SECONDS = 2


@dataclass(frozen=True)
class Search:
    """The milliseconds that each tile took on one shader, which `layers` layers share. The default is first."""

    shader: Shader
    layers: int
    times: dict[Tile, float]

    @property
    def default(self) -> Tile:
        return next(iter(self.times))

    @property
    def winner(self) -> Tile:
        fastest = min(self.times, key=self.times.__getitem__)
        return fastest if self.times[fastest] < _WORTHWHILE * self.times[self.default] else self.default


def tune(
    program: Program[Any], candidates: int, progress: Callable[[list[Any]], Iterable[Any]] = iter
) -> list[Search]:
    """Time each layer's `candidates` most promising tiles, and save the winners for later workers."""
    target = program.target
    assert isinstance(target, ComputeTarget)
    alike: dict[str, list[Shader]] = {}
    for shader in program.shaders:
        alike.setdefault(shader.source, []).append(shader)
    memory, searches = program.allocate(), []
    with ThreadPoolExecutor(os.cpu_count()) as compilers:
        # Timings taken just after compiling are far too slow, so all compiling comes first.
        trials = []
        for shaders in progress(list(alike.values())):
            tiles = target.tiles(shaders[0].layer, program.layouts)[:candidates]
            variants = [target.tiled(shaders[0].layer, program.layouts, tile) for tile in tiles]
            trials.append((len(shaders), tiles, variants, list(compilers.map(target.compile, variants))))
    steps = [program.step(variant, memory) for _, _, variants, _ in trials for variant in variants]
    times = iter(time_steps(target.gpu, steps, _SECONDS))
    for layers, tiles, variants, _ in trials:
        searches.append(search := Search(variants[0], layers, dict(zip(tiles, times, strict=False))))
        if len(tiles) > 1:
            target.tuned.save(variants[0].source, search.winner)
    return searches
