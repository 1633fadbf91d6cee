"""Person masks and class maps: MediaPipe's selfie models, and any network that a card describes."""

from collections.abc import Collection

import onnx

from vulcam.models.family import GITHUB, CatalogueEntry, Family
from vulcam.models.geometry import Extent, with_long_side
from vulcam.models.model import Model

_SELFIE = {"channel_order": "rgb", "mean": 0, "std": 255, "half_is_safe": True}


def _with_half_pixel_upsampling(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Repairs an export whose mask is shifted up and left."""
    proto = onnx.version_converter.convert_version(proto, 11)  # the first opset that can say so
    for node in proto.graph.node:
        if node.op_type == "Resize":
            node.ClearField("attribute")
            node.attribute.append(onnx.helper.make_attribute("mode", "linear"))
            node.attribute.append(onnx.helper.make_attribute("coordinate_transformation_mode", "half_pixel"))
    return proto


class Segmenter(Family):
    """A family whose mask and label maps are grids among its outputs, which the card's `heads` name."""

    name = "segmenter"
    catalogue = {
        "selfie": CatalogueEntry(
            "mask",
            "selfie",
            {None: "selfie_segmentation.onnx"},
            f"{GITHUB}/creativeIKEP/SelfieSegmentationBarracuda/1851017d5797612014b8506d25a0215729ac8e51"
            "/Packages/SelfieSegmentationBarracuda/ONNX",
            _SELFIE | {"outputs": {"person": "activation_10"}},
            {"selfie_segmentation.onnx": "1511ab5564cb0ae179cba9bcad6ad931003ccc71656f11fd270967023678c6a5"},
            purpose="hiding the room in a call",
            megabytes=0.4,
        ),
        "selfie-landscape": CatalogueEntry(
            "mask",
            "selfie",
            {None: "selfie_segmentation_landscape.onnx"},
            f"{GITHUB}/keijiro/SelfieBarracuda/47a67596979ed0081c9bb3ddaceea10aa875b800"
            "/Packages/jp.keijiro.mediapipe.selfie/ONNX",
            _SELFIE | {"outputs": {"person": "segment_back"}},
            {
                "selfie_segmentation_landscape.onnx": (
                    "ce062b4830ec7b2be2a328fcf5f7029b19d1b67b9662ac6ae5f40cb67d0d2bc1"
                )
            },
            repair=_with_half_pixel_upsampling,
            purpose="a call on a slow computer",
            megabytes=0.4,
        ),
    }
    default_size = 513
    #: The multiples of the input's size whose masks `best` averages.
    mask_scales = (1, 0.5, 0.75, 1.5, 2)
    #: Whether its mask is a finished matte, whose edges need no moving and no steadying.
    gives_matte = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        # Segmenters of one size are trained on stretched pictures, and do better on them.
        if self.fixed_size and not self.card.fit and "heatmaps" not in self.card.heads:
            self.fit = "stretch"
        is_as_published = self.card.scores == "probabilities" and "person" in self.card.heads
        #: Whether its mask is of close-ups only, as probabilities. A guard then runs it on people's crops.
        self.masks_close_ups = model.name in Segmenter.catalogue and is_as_published

    def network(self, needs: Collection[str], single: bool) -> Model:
        grids = [self.card.heads[head] for head in self.heads_for(needs)]
        return self.model.pruned([*grids, *(self.card.state or {}).values()])

    def input_size(self, source: Extent, size: int | Extent, quality: str) -> Extent:
        """The picture's own shape: a wide black border would change what these networks see."""
        width, height = with_long_side(source, size) if isinstance(size, int) else size
        return self.fixed_size or (self._valid_side(width), self._valid_side(height))

    def _valid_side(self, side: int) -> int:
        stride = self.card.stride or 1
        return max(side // stride, 1) * stride + (self.card.alignment == "corners" and stride > 1)


def gives_matte(family: Family | None) -> bool:
    return isinstance(family, Segmenter) and family.gives_matte
