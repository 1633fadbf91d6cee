"""Pictures in GPU memory, as stages/picture.wgsl reads them, and the kernels that resize them."""

from dataclasses import dataclass, replace
from itertools import accumulate

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Span, aligned
from vulcam.backends.device.tensor import GpuTensor
from vulcam.models.card import Card
from vulcam.pipeline.colour import bgr_from_yuv, normalisation
from vulcam.pipeline.frame import Orientation
from vulcam.pipeline.geometry import Affine, Extent, View, halvings
from vulcam.pipeline.gpu.kernel import Array, Given, Kernel
from vulcam.pipeline.plan import Layout


@dataclass(frozen=True)
class Picture:
    array: Array
    format: str  # a frame's, or "words": upright, with a word for each pixel
    extent: Extent  # upright
    given: Given
    planes: tuple[Span, ...] = ()  # where a frame's planes are uploaded

    @classmethod
    def of_words(cls, gpu: Gpu, extent: Extent) -> "Picture":
        return cls(Array.new(gpu, "u32", *extent), "words", extent, _addressing(extent, Orientation()))

    @classmethod
    def for_frames(cls, gpu: Gpu, layout: Layout) -> "Picture":
        width, height = layout.stored
        luma, chroma = width * height, ((width + 1) // 2) * ((height + 1) // 2)
        planes = {"bgr": [3 * luma], "nv12": [luma, 2 * chroma], "i420": [luma, chroma, chroma]}
        sizes = [aligned(size, 4) for size in planes[layout.format]]
        *starts, total = accumulate(sizes, initial=0)
        array = Array.new(gpu, "u32", total // 4 + 1)  # the last BGR pixel is read with the word after it
        given = dict(_addressing(layout.stored, layout.orientation))
        if layout.format != "bgr":
            given["chroma_starts"] = (starts[1], starts[1] + 1 if layout.format == "nv12" else starts[2])
            given["to_bgr"] = bgr_from_yuv(layout.matrix, layout.full_range)
        spans = tuple(Span(array.span.buffer, *place) for place in zip(starts, sizes, strict=True))
        return cls(array, layout.format, layout.upright, given, spans)

    def read_by(self, kernel: Kernel, at: Extent | None = None) -> Kernel:
        """Give a kernel this picture, and a function `reduced` if it is to read it `at` a smaller size."""
        given = {**self.given, **kernel.given}
        if at is not None:
            boxes = halvings(self.extent, at)[-1]
            given |= {"upright": self.extent, "boxes": boxes, "to_boxes": Affine.resizing(at, boxes)}
        options = {"format": self.format, "reduces": at is not None, **kernel.options}
        return replace(kernel, reads={"picture": self.array, **kernel.reads}, given=given, options=options)

    def reduce_to(self, smaller: "Picture") -> Kernel:
        return self.read_by(Kernel("reduce", smaller.extent, {}, {"smaller": smaller.array}), smaller.extent)

    def feed(self, tensor: GpuTensor, view: View, card: Card) -> Kernel:
        """Fill a network's input."""
        array = Array.of(tensor)
        given: Given = {
            "margin": view.margin,
            "content": view.content,
            "flip": view.flip(view.content),
            "normalisation": normalisation(card),
        }
        options = {"layout": card.layout, "scalar": array.type}
        return self.read_by(
            Kernel("input", view.network, {}, {"tensor": array}, given, options), view.content
        )


def _addressing(stored: Extent, orientation: Orientation) -> Given:
    """Where the upright picture's first pixel is stored, and the steps to the next across and down."""
    right, bottom = stored[0] - 1, stored[1] - 1
    corners = [(0, 0), (right, 0), (right, bottom), (0, bottom)]  # clockwise
    directions = [(1, 0), (0, 1), (-1, 0), (0, -1)]  # from each corner to the next
    first = -orientation.turns % 4
    across, down = directions[first], directions[(first + 1) % 4]
    if orientation.reflected:
        first, across = (first + 1) % 4, directions[(first + 2) % 4]
    return {"stored": stored, "origin": corners[first], "across": across, "down": down}
