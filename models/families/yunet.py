"""YuNet (Wu, Peng and Yu, 2023): boxes of faces, down to about ten pixels."""

from collections.abc import Collection

from vulcam.models.card_settings import CardSettings
from vulcam.models.extension import Extension
from vulcam.models.families.yolox import STRIDES, Yolox
from vulcam.models.family import GITHUB, CatalogueEntry, Family
from vulcam.models.model import Model

_HEADS = ("cls", "obj", "bbox")


class YuNet(Yolox):
    """Its boxes are encoded as YOLOX's are, but each grid has outputs of its own."""

    name = "yunet"
    catalogue = {
        "yunet": CatalogueEntry(
            "objects",
            "yunet",
            {None: "yunet_n_dynamic.onnx"},
            f"{GITHUB}/ShiqiYu/libfacedetection.train/0047ac24afb1a50a0c6105001c89d1b5b805dbf1/onnx",
            {},
            {"yunet_n_dynamic.onnx": "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12"},
            purpose="boxes of faces, near or far",
            megabytes=0.3,
        )
    }
    min_score = 0.6
    overlap = 0.3
    padding = 0
    is_square_at_plain = False

    def __init__(self, model: Model) -> None:
        Family.__init__(self, model)  # YOLOX's own looks for a single output.
        if self.recognise(model) is None:
            self.refuse()

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        names = {f"{head}_{stride}" for head in _HEADS for stride in STRIDES}
        if len(model.inputs) != 1 or not names <= {spec.name for spec in model.outputs}:
            return None
        return {"channel_order": "bgr", "mean": 0, "std": 1, "labels": ["face"]}

    def network(self, needs: Collection[str], single: bool) -> Model:
        """The grids are joined, and the five points of each face are left out."""
        graph = Extension(self.model)
        likelihoods, objectness, boxes = (
            graph.add("Concat", *(graph.floats(f"{head}_{stride}") for stride in STRIDES), axis=1)
            for head in _HEADS
        )
        likelihood, class_id = graph.largest(likelihoods, axis=2)
        score = graph.add("Sqrt", graph.add("Mul", likelihood, objectness))
        return graph.finish(boxes=boxes, scores=score, classes=class_id)
