"""RTMO (Lu and others, 2024): everyone's keypoints in one stage.

The graph suppresses overlapping boxes, and runs its keypoint head on those that are left. `dets` has their
x0, y0, x1, y1 and score, and `keypoints` their keypoints. Unless the table is full, its last row is padding.
"""

from typing import NamedTuple

import numpy as np

from vulcam.errors import ModelError
from vulcam.models.card_settings import CardSettings
from vulcam.models.coco import usual_skeleton
from vulcam.models.detections import Detections
from vulcam.models.detector import Detector
from vulcam.models.extension import Extension
from vulcam.models.families.openmmlab.graphs import ancestors, nodes_of, output_names, score_channels
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model
from vulcam.models.structure import constant_values, writers

_CANDIDATES = 1024  # a person lights up about ten anchors
# Each round settles one more link in a chain of boxes that suppress each other. After an even number, a box
# that is still unsettled is kept, and left to the pipeline's suppression.
_ROUNDS = 4
_KEPT_SCORES = Extension.output("scores")


class Selection(NamedTuple):
    """The part of the graph that chooses the anchors for the keypoint head. Texts are names of tensors."""

    boxes: str  # batch x candidates x 4, best first
    scores: str  # batch x 1 x candidates
    anchors: str  # batch x candidates: where each came from
    overlap: float
    least_score: float
    rows: int  # the most that are chosen
    chosen: str  # batch x rows: their anchors


class Rtmo(Detector):
    name = "rtmo"
    kinds = ("poses",)
    min_score = 0.7
    keypoints_from_corners = True
    fit = "corner"
    padding = 114

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if not (count := _keypoint_count(model)):
            raise ModelError(
                f"{model.name} is not laid out as RTMO is, with the outputs dets and keypoints. "
                "Export it again with MMDeploy, or give it a decoder."
            )
        self.skeleton = usual_skeleton(count)
        self._selection = _find_selection(model)

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        if output_names(model) != {"dets", "keypoints"}:
            return None
        return {"channel_order": "bgr", "mean": 0, "std": 1}

    def without_tail(self) -> Model | None:
        """The head always gets a full table of rows, so every shape is fixed. Spare rows score 0."""
        if (selection := self._selection) is None:
            return None
        graph = Extension(self.model)
        scores, places = graph.top(_surviving_scores(graph, selection), selection.rows, axis=1)
        graph.substitute(selection.chosen, graph.add("GatherElements", selection.anchors, places, axis=1))
        return graph.finish(["dets", "keypoints"], scores=scores)

    def candidate_limit(self, outputs: Outputs) -> int | None:
        return self._selection.rows if self._selection else None

    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        rows, keypoints = (np.asarray(outputs[name][0], np.float32) for name in ("dets", "keypoints"))
        scores = outputs[_KEPT_SCORES][0] if _KEPT_SCORES in outputs else rows[:, 4]
        # Padding shows the last anchor. Where the table looks full, the threshold or suppression drops it.
        selection = self._selection
        is_real = scores > (selection.least_score if selection else 0)
        is_real[-1:] &= selection is not None and len(rows) == selection.rows
        (kept,) = (is_real & np.isfinite(keypoints).all(axis=(1, 2))).nonzero()
        return Detections(
            scores=scores[kept], boxes=rows[kept, :4], keypoints=keypoints[kept], skeleton=self.skeleton
        )


def _keypoint_count(model: Model) -> int:
    """MMDeploy leaves that axis unnamed, but the keypoints' scores, which are joined on last, show it."""
    shapes, last = {spec.name: spec.shape for spec in model.outputs}, writers(model.proto).get("keypoints")
    match shapes.get("dets"), shapes.get("keypoints"):
        case (_, _, 5 | str() | None), (_, _, count, 3 | str() | None) if last and last.input:
            return count if isinstance(count, int) else score_channels(model, last.input[-1])
    return 0


def _surviving_scores(graph: Extension, selection: Selection) -> str:
    """NonMaxSuppression with fixed shapes, as Cluster-NMS (Zheng and others, 2021): losers score 0."""

    def number(value: float) -> np.ndarray:
        return np.array(value, np.float32)

    def down(row: str) -> str:
        return graph.add("Transpose", row, perm=[0, 2, 1])

    scores = graph.floats(graph.part(selection.scores, 2, 0, _CANDIDATES))
    boxes = down(graph.floats(graph.part(selection.boxes, 1, 0, _CANDIDATES)))
    boxes = graph.add("Mul", boxes, number(1 / 64))  # so that areas fit in f16
    x0, y0, x1, y1 = (graph.part(boxes, 1, side, side + 1) for side in range(4))
    width, height = (
        graph.add(
            "Relu", graph.add("Sub", graph.add("Min", high, down(high)), graph.add("Max", low, down(low)))
        )
        for low, high in ((x0, x1), (y0, y1))
    )
    shared = graph.add("Mul", width, height)
    areas = graph.add("Mul", graph.add("Sub", x1, x0), graph.add("Sub", y1, y0))
    union = graph.add("Sub", graph.add("Add", areas, down(areas)), shared)
    overlaps = graph.add("Greater", shared, graph.add("Mul", union, number(selection.overlap)))
    # Row i, column j: whether box i, if it survives, suppresses box j.
    beats = graph.floats(graph.add("And", overlaps, graph.add("Greater", down(scores), scores)))
    survives = likely = graph.add("Greater", scores, number(selection.least_score))
    for _ in range(_ROUNDS):
        winners = graph.add("MatMul", graph.floats(survives), beats)
        survives = graph.add("And", likely, graph.add("Less", winners, number(0.5)))
    return graph.add("Flatten", graph.add("Where", survives, scores, number(0)), axis=1)


def _find_selection(model: Model) -> Selection | None:
    """MMDeploy writes a TopK, one NonMaxSuppression, and another TopK. None for any other graph."""
    suppressions, rankings = nodes_of(model, "NonMaxSuppression"), nodes_of(model, "TopK")
    if len(suppressions) != 1 or len(suppressions[0].input) != 5 or len(rankings) != 2:
        return None
    boxes, scores, _, overlap, least_score = suppressions[0].input
    constants = constant_values(model.proto)
    counting = ancestors(model, rankings[1].input[1], stop_at=("Shape",))
    limits = [int(value) for node in counting for name in node.input for value in constants.get(name, ())]
    chosen = _only_link(model, suppressions[0].output[0])
    if not (chosen and limits and overlap in constants and least_score in constants):
        return None
    if rankings[1] not in ancestors(model, chosen, stop_at=("TopK",)):
        return None
    thresholds = constants[overlap][0], constants[least_score][0]
    return Selection(boxes, scores, rankings[0].output[1], *thresholds, max(limits), chosen)


def _only_link(model: Model, source: str) -> str | None:
    """The last tensor that lies on every way from `source` to the outputs."""
    later = {source}
    for node in model.proto.graph.node:
        if not later.isdisjoint(node.input):
            later.update(node.output)
    wanted = {spec.name for spec in model.outputs} & later
    for node in reversed(model.proto.graph.node):
        if not wanted.isdisjoint(node.output):
            wanted = wanted.difference(node.output) | later.intersection(node.input)
            if len(wanted) == 1:
                return wanted.pop()
    return None
