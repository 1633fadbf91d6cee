"""A workload made ready for every engine: static files on disk, the right answer, and the least work."""

import hashlib
import math
import subprocess
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.engine.exports import CACHE
from benchmarks.engine.networks import PRODUCTS, terms_per_output
from benchmarks.engine.workloads import EXPORTED, RANKED, REWRITTEN, WORKLOADS, Arrays, Size, on_a_photo
from vulcam import load_model
from vulcam.models.cutting import VALUE_SHAPED
from vulcam.models.families import family_of
from vulcam.models.graph import Array


@dataclass(frozen=True)
class Case:
    name: str
    original: Path
    """The model as a user would bring it, which is what Vulcam gets."""
    static: Path
    """The same with constants folded, at a recent opset, which is how the peers run best."""
    inputs: Arrays
    expected: Arrays
    flop: int
    least_bytes: int
    """Weights in f16, and inputs and outputs in f32, each moved once."""
    has_tail: bool
    """Whether its shapes come to depend on values, as they do at NonMaxSuppression."""

    def error(self, outputs: Arrays) -> float:
        """The worst output's relative L2 distance from onnxruntime's CPU result.

        Its sigmoid is only good to 1e-7, so an output smaller than 1e-5 is judged as if it were that.
        """
        errors = []
        for name, expected in self.expected.items():
            if self.name in REWRITTEN:  # The file pads its table with one row, and the pipeline with many.
                expected = expected[:, :-1]
                actual = outputs[name][:, : expected.shape[1]]
            else:
                actual = outputs[name].reshape(expected.shape)
            if self.name in RANKED:
                actual, expected = _paired_rows(actual[0], expected[0])
            least = 1e-5 * math.sqrt(expected.size)
            errors.append(np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), least))
        return float(np.nan_to_num(np.max(errors), nan=math.inf))


def _paired_rows(actual: Array, expected: Array) -> tuple[Array, Array]:
    """Each expected row beside the nearest actual one. Rounding may drop some, so the worst tenth goes."""
    distances = np.linalg.norm(expected[:, None] - actual, axis=2)
    kept = np.argsort(distances.min(1))[: len(expected) * 9 // 10]
    return actual[distances.argmin(1)[kept]], expected[kept]


def prepare(source: str | Path, size: Size | None, for_ncnn: bool) -> Case:
    """`source` is a workload's name, or a file that a pipeline recognises."""
    is_file = isinstance(source, Path)
    name = source.stem if is_file else source
    model, inputs = on_a_photo(source, size) if is_file else (WORKLOADS | EXPORTED)[name](size)
    ours = family_of(load_model(model)).without_tail().proto if name in REWRITTEN else model
    content = ours.SerializeToString()
    folder = CACHE / f"{name}-{hashlib.sha256(content).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    original, static = folder / "original.onnx", folder / "static.onnx"
    original.write_bytes(content)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(static)
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(_modernised(model).SerializeToString(), options)
    expected = {
        o.name: array for o, array in zip(session.get_outputs(), session.run(None, inputs), strict=True)
    }
    has_tail = any(node.op_type in VALUE_SHAPED for node in model.graph.node)
    if for_ncnn and not has_tail:  # ncnn has no such operators
        _convert_for_ncnn(static)

    graph = onnx.shape_inference.infer_shapes(onnx.load(static)).graph
    weights = sum(math.prod(tensor.dims) for tensor in graph.initializer)
    traffic = sum(array.nbytes for array in (*inputs.values(), *expected.values()))
    return Case(
        name, original, static, inputs, expected, _product_flop(graph), 2 * weights + traffic, has_tail
    )


def _modernised(model: onnx.ModelProto) -> onnx.ModelProto:
    """Undo the habits of old exporters that would stop or slow a peer."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)
    expanded = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Expand"}
    for node in graph.node:
        if node.op_type == "PRelu":  # ncnn takes one slope a channel
            node.input[1] = expanded.get(node.input[1], node.input[1])
        attributes = {attribute.name: attribute for attribute in node.attribute}
        dilation = max(attributes["dilations"].ints) if "dilations" in attributes else 1
        if dilation > 1 and "auto_pad" in attributes and attributes["auto_pad"].s.startswith(b"SAME"):
            attributes["auto_pad"].s = b"NOTSET"
            pad = weights[node.input[1]].dims[-1] // 2 * dilation
            node.attribute.append(onnx.helper.make_attribute("pads", [pad] * 4))
    opset = model.opset_import[0].version
    converted = onnx.version_converter.convert_version(model, 13) if opset < 13 else model
    for node in converted.graph.node:
        if node.op_type == "Resize" and opset < 11:  # the converter drops what Upsample meant
            meaning = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            given = {attribute.name for attribute in node.attribute}
            node.attribute.extend(
                onnx.helper.make_attribute(k, v) for k, v in meaning.items() if k not in given
            )
    return converted


def _convert_for_ncnn(static: Path) -> None:
    """Run pnnx's own program, since its Python wrapper needs PyTorch. ncnn reports missing files later."""
    package = find_spec("pnnx")
    if not package or not package.origin or static.with_suffix(".ncnn.param").exists():
        return
    with tempfile.TemporaryDirectory(dir=static.parent) as scratch:
        copy = Path(scratch, static.name)
        copy.hardlink_to(static)
        command = [str(Path(package.origin).with_name("pnnx")), copy.name, "fp16=0"]
        with static.with_name("pnnx.log").open("w") as log:
            try:
                subprocess.run(command, cwd=scratch, stdout=log, stderr=log, timeout=120, check=True)
            except subprocess.SubprocessError as error:
                print(error, file=log)
                return
        for suffix in (".ncnn.bin", ".ncnn.param"):
            copy.with_suffix(suffix).replace(static.with_suffix(suffix))


def _product_flop(graph: onnx.GraphProto) -> int:
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer} | {
        value.name: [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
        for value in (*graph.value_info, *graph.output)
    }
    return sum(
        2 * math.prod(shapes[node.output[0]]) * terms_per_output(node, shapes[node.input[1]])
        for node in graph.node
        if node.op_type in PRODUCTS and {node.input[1], node.output[0]} <= shapes.keys()
    )
