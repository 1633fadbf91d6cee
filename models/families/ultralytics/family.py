"""Boxes, with keypoints or masks, from any of the layouts that Ultralytics exports.

A plain export has a column for each anchor: centre and size, a score for each class, and then the extras.
An end-to-end or `nms=True` export has a row for each thing: x0, y0, x1, y1, score, class, extras.
The extras are keypoints, or the coefficients that weigh a second output's prototypes into a mask.
TFLite exports may take channels last, and give coordinates as fractions of the input.
"""

from collections.abc import Collection
from math import ceil

import numpy as np

from vulcam.errors import ModelError
from vulcam.models.card import Head
from vulcam.models.card_settings import CardSettings
from vulcam.models.detections import NOTHING, Detections, Floats, boxes_from_centres
from vulcam.models.detector import COEFFICIENTS, PROTOTYPES, Detector
from vulcam.models.extension import Extension
from vulcam.models.families.ultralytics.metadata import (
    exported_size,
    format_of,
    head_of,
    is_export,
    read_metadata,
)
from vulcam.models.families.ultralytics.sides import free_sides, sized_places
from vulcam.models.family import Decoding, Outputs, padded_side
from vulcam.models.geometry import Extent, with_long_side
from vulcam.models.model import Model
from vulcam.models.quantised import real_output, take_real_input

# The padding is in the card, so that it also holds under a user's decoder.
_CARD: CardSettings = {"channel_order": "rgb", "mean": 0, "std": 255, "padding": 114}
_ROWS = Extension.output("rows")
# Rows with extras are wide, so only the best are read back. A thing lights up about ten anchors.
_MOST_WIDE_ROWS = 1024
_END = 2**31 - 1
# Boxes run from 0 to about 1 in RT-DETR, and in the ONNX file that an export to TensorFlow leaves behind.
# The metadata need not say so. A box in pixels reaches past this, as it lies around an anchor.
_MOST_FRACTION = 2


class Ultralytics(Detector):
    name = "ultralytics"
    min_score = 0.25
    overlap: float | None = 0.7
    keypoints_from_corners = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._export = export = read_metadata(model)
        self.kinds = ("poses",) if export.skeleton else ("objects",)
        self.skeleton, self.labels = export.skeleton, self.labels or export.labels
        self.default_size, self.has_prototypes = export.long_side, export.task == "segment"
        self._outputs = sorted(model.outputs, key=lambda spec: len(spec.shape))  # the prototypes last
        self._selects = self._checked_layout()
        if self._selects:
            self.overlap = None
        can_shrink = self.card.layout == "nchw" and format_of(model) != "tflite"
        self._places = sized_places(model.proto, self.fixed_size) if self.fixed_size and can_shrink else None

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        match [spec.shape for spec in model.inputs] if is_export(model) else None:
            case [(_, 3, int(), int()) | (_, 3, str(), str())]:
                card = _CARD | {"layout": "nchw"}
            case [(_, int(), int(), 3)]:
                card = _CARD | {"layout": "nhwc"}
            case _:
                return None
        # An ncnn graph does not state its input's size, though its anchors are those of one size.
        if format_of(model) == "ncnn" and (size := exported_size(model)):
            card["size"] = size
        # In f16 this head's keypoints move by a tenth of an input pixel. No other has been measured.
        return card | {"half_is_safe": head_of(model) == "Pose" and format_of(model) == "onnx"}

    def gives(self, single: bool = False) -> tuple[str, ...]:
        return (*self.kinds, "mask", "people") if self.has_prototypes else self.kinds

    def heads_for(self, needs: Collection[str]) -> list[Head]:
        return []

    def network(self, needs: Collection[str], single: bool) -> Model:
        """Every layout becomes rows of box, score, class and the extras that are needed."""
        graph = Extension(self.model)
        masks = self.has_prototypes and not {"mask", "people"}.isdisjoint(needs)
        if self._places:
            free_sides(graph, self._places)
        take_real_input(graph)
        rows, is_wide = real_output(graph, self._outputs[0].name), masks or self.skeleton is not None
        if not self._selects:
            rows = self._best_classes(graph, rows, is_wide=is_wide)
        if format_of(self.model) == "tflite":
            rows = self._in_pixels(graph, rows, 6 + self._extra_count() * (is_wide or self._selects))
        if not masks:
            return graph.finish(rows=rows)
        prototypes = real_output(graph, self._outputs[1].name)
        if self.card.layout == "nhwc":
            prototypes = graph.add("Transpose", prototypes, perm=[0, 3, 1, 2])
        return graph.finish(rows=rows, prototypes=prototypes)

    def input_size(self, source: Extent, size: int | Extent, quality: str) -> Extent:
        """At `plain` its makers' rule holds: a dynamic export is padded as little as its stride allows."""
        step = self._export.stride
        if self.fixed_size:
            if quality == "plain" or not self._places:
                return self.fixed_size
            (width, height), step = self.fixed_size, max(self._places.grids.values())
            scale = min(width / source[0], height / source[1])
            return padded_side(source[0] * scale, width, step), padded_side(source[1] * scale, height, step)
        if isinstance(size, int) and quality == "plain":
            sides = with_long_side(source, max(round(size / step), 1) * step)
        else:
            sides = super().input_size(source, size, quality)
        return ceil(sides[0] / step) * step, ceil(sides[1] / step) * step

    def candidate_limit(self, outputs: Outputs) -> int | None:
        rows = len(outputs[_ROWS][0])
        return rows if self._selects or rows == _MOST_WIDE_ROWS else None

    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        rows: Floats = outputs[_ROWS][0]
        rows = rows[rows[:, 4] >= max(decoding.min_score, 1e-30)]  # Rows that only fill the table score 0.
        if not (is_finite := np.isfinite(rows)).all():
            rows = rows[is_finite.all(axis=1)]
        if not len(rows):
            return NOTHING
        if rows[0, 2] < _MOST_FRACTION and rows[:, :4].max() < _MOST_FRACTION:
            raise ModelError(
                f"{self.model.name} gives its boxes as fractions of the picture, so it is an RT-DETR model, "
                "or was left by an export to another format. Export a YOLO model with format=onnx."
            )
        return Detections(
            scores=rows[:, 4],
            boxes=rows[:, :4] if self._selects else boxes_from_centres(rows[:, :2], rows[:, 2:4]),
            class_ids=rows[:, 5].astype(np.intp) if len(self.labels) > 1 or not self.skeleton else None,
            keypoints=self._keypoints(rows[:, 6:]) if self.skeleton else None,
            skeleton=self.skeleton,
            labels=self.labels,
            extras={COEFFICIENTS: rows[:, 6:]} if PROTOTYPES in outputs else {},
        )

    def _keypoints(self, extras: Floats) -> Floats:
        """Keypoints that come with no score count as sure."""
        values = extras.reshape(len(extras), -1, self._export.values_per_keypoint)
        return values if values.shape[2] == 3 else np.pad(values, [(0, 0), (0, 0), (0, 1)], constant_values=1)

    def _best_classes(self, graph: Extension, columns: str, *, is_wide: bool) -> str:
        """A plain export's anchors as rows, each with its best class alone."""
        end = 4 + len(self._export.labels)
        scores, classes = graph.largest(graph.part(columns, 1, 4, end), axis=1)
        parts = [graph.part(columns, 1, 0, 4), scores, graph.floats(classes)]
        if not is_wide:
            return graph.add("Transpose", graph.add("Concat", *parts, axis=1), perm=[0, 2, 1])
        table = graph.add("Concat", *parts, graph.part(columns, 1, end, _END), axis=1)
        _, best = graph.top(scores, _MOST_WIDE_ROWS, axis=2)
        places = graph.add("Expand", best, [1, 6 + self._extra_count(), 1])
        return graph.add("Transpose", graph.add("GatherElements", table, places, axis=2), perm=[0, 2, 1])

    def _in_pixels(self, graph: Extension, rows: str, width: int) -> str:
        """Multiply boxes and keypoints by the input's size, where they are fractions of it.

        Which of them are depends on the exporter's version and options, so the values have to tell: those of
        the rows that score, since the others may hold anything.
        """
        if not self.fixed_size:
            self.refuse()
        boxes, points = np.ones((2, width), np.float32)
        boxes[:4] = self.fixed_size * 2
        if self.skeleton:
            points[6:].reshape(len(self.skeleton), -1)[:, :2] = self.fixed_size
        scores = graph.part(rows, 2, 4, 5)
        weighted = graph.add("Mul", rows, scores)
        limit = graph.add("Mul", graph.add("ReduceMax", scores, [1]), np.array(_MOST_FRACTION, np.float32))
        for sides in (boxes, points) if self.skeleton else (boxes,):
            reach = graph.add("ReduceMax", graph.add("Mul", weighted, np.sign(sides - 1)), [1, 2])
            factors = graph.add("Where", graph.add("Less", reach, limit), sides, np.ones(1, np.float32))
            rows = graph.add("Mul", rows, factors)
        return rows

    def _extra_count(self) -> int:
        if self.skeleton:
            return len(self.skeleton) * self._export.values_per_keypoint
        match [spec.shape for spec in self._outputs[1:]], self.card.layout:
            case ([(_, int(channels), _, _)], "nchw") | ([(_, _, _, int(channels))], "nhwc"):
                return channels * self.has_prototypes
        return 0

    def _checked_layout(self) -> bool:
        """Whether it has a row for each thing. Where the metadata is silent, as YOLOv10's is, shapes tell."""
        extras, shapes = self._extra_count(), [spec.shape for spec in self._outputs]
        if len(shapes[0]) == 3 and len(shapes) == 1 + self.has_prototypes and (extras or len(shapes) == 1):
            _, first, second = shapes[0]
            has_columns = first == 4 + len(self._export.labels) + extras or not isinstance(first, int)
            has_rows = second == 6 + extras or not isinstance(second, int)
            if self._export.selects and has_rows:
                return True
            if has_columns or second == 6 + extras:
                return not has_columns
        raise ModelError(
            f"{self.model.name} calls itself a {self._export.task} model with {len(self._export.labels)} "
            f"classes, but its outputs have the shapes {', '.join(map(str, shapes))}. Export it again."
        )
