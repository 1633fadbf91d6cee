"""The kernels between the network's probabilities and the matte. Their twins are in cpu/masks.py."""

from functools import cached_property
from typing import NamedTuple

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Step
from vulcam.pipeline.constants import BLUR_TAPS, GUIDE_RADIUS
from vulcam.pipeline.geometry import Extent
from vulcam.pipeline.gpu.kernel import Array, Kernel, stretching
from vulcam.pipeline.gpu.pictures import Picture
from vulcam.pipeline.plan import Sizes


class MaskMemory(NamedTuple):
    """Shared by a plan's slots: the GPU takes their frames in order."""

    chance: Array
    colours: Array

    @classmethod
    def new(cls, gpu: Gpu, sizes: Sizes) -> "MaskMemory":
        return cls(Array.new(gpu, "f32", *sizes.matte), Array.new(gpu, "vec4f", *sizes.coarse))


class Matting:
    """Appends to `steps` whatever is asked of it, and each thing that this needs first, once."""

    def __init__(self, gpu: Gpu, sizes: Sizes, frame: Picture, steps: list[Kernel | Step]) -> None:
        self._gpu, self._sizes, self._frame, self._steps = gpu, sizes, frame, steps
        self._smaller: dict[Extent, Picture] = {}
        self.matte = Picture.of_words(gpu, sizes.matte)

    def finish(self, chance: Array, controls: Array, memory: MaskMemory | None, *, guided: bool) -> None:
        sizes = self._sizes
        reads, writes = {"controls": controls}, {"matte": self.matte.array}
        if guided:
            reads |= {"fits": self._fits(chance), "guide": self._guide.array}
        else:
            reads["chance"] = chance
        if memory is not None:
            motion = Array.new(self._gpu, "vec4f", *sizes.coarse)
            inputs = {"coarse": self._at(sizes.coarse), "remembered": memory.colours, "controls": controls}
            self._steps.append(Kernel("motion", sizes.coarse, inputs, {"motion": motion}))
            self._steps.append(motion.span.copy_to(memory.colours.span))
            reads["motion"], writes["past"] = motion, memory.chance
        given = stretching(sizes.matte, field=sizes.field, coarse=sizes.coarse)
        options = {"guided": guided, "steadies": memory is not None}
        self._steps.append(Kernel("matte", sizes.matte, reads, writes, given, options))

    def blurred_room(self) -> Array:
        coarse = self._sizes.coarse
        weighted = Array.new(self._gpu, "vec4f", *coarse)
        weigh = Kernel("room", coarse, {"coarse": self._at(coarse)}, {"weighted": weighted})
        self._steps.append(self.matte.read_by(weigh, coarse))
        return self._window(weighted, coarse, BLUR_TAPS.tolist(), normalises=True)

    @cached_property
    def _guide(self) -> Picture:
        guide = self._smaller[self._sizes.matte] = Picture.of_words(self._gpu, self._sizes.matte)
        self._steps.append(self._frame.reduce_to(guide))
        return guide

    def _at(self, extent: Extent) -> Array:
        guide = self._guide
        if extent not in self._smaller:
            self._smaller[extent] = Picture.of_words(self._gpu, extent)
            self._steps.append(guide.reduce_to(self._smaller[extent]))
        return self._smaller[extent].array

    def _fits(self, chance: Array) -> Array:
        field, side = self._sizes.field, 2 * GUIDE_RADIUS + 1
        fits = Array.new(self._gpu, "vec4f", *field)
        self._steps.append(
            Kernel("fit", field, {"colours": self._at(field), "chance": chance}, {"fits": fits})
        )
        return self._window(fits, field, [1 / side] * side, normalises=False)

    def _window(self, values: Array, extent: Extent, taps: list[float], *, normalises: bool) -> Array:
        sums = Array.new(self._gpu, "vec4f", *extent)
        options = {"taps": taps, "normalises": normalises}
        self._steps.append(Kernel("window", extent, {"values": values}, {"sums": sums}, options=options))
        return sums
