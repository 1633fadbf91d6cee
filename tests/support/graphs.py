"""Small ONNX graphs for tests, and onnxruntime as their judge."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class GraphBuilder:
    """Operators are methods: `graph.Conv(x, weights, strides=[2, 2])`. Arrays become initializers."""

    def __init__(self, opset=20, seed=0):
        self.opset = opset
        self.generator = np.random.default_rng(seed)
        self.graph = onnx.GraphProto(name="generated")
        self.feeds = {}

    def random(self, *shape, scale=1.0):
        return np.asarray(self.generator.standard_normal(shape) * scale, np.float32)

    def input(self, *shape, name=None, value=None):
        """An input, and in `feeds` a value for it. Named axes are dynamic, and need a `value`."""
        name = name or f"input_{len(self.graph.input)}"
        if value is not None or all(isinstance(size, int) for size in shape):
            value = self.feeds[name] = self.random(*shape) if value is None else np.asarray(value)
        kind = onnx.TensorProto.FLOAT if value is None else helper.np_dtype_to_tensor_dtype(value.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape or value.shape))
        return name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, name=None, **attributes):
            name = name or f"{op}_{len(self.graph.node)}"
            names = [name, *(f"{name}_{index}" for index in range(1, outputs))]
            self.graph.node.append(
                helper.make_node(op, list(map(self._name, inputs)), names, name, **attributes)
            )
            return name if outputs == 1 else names

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.graph.initializer.append(numpy_helper.from_array(array, f"weight_{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def model(self, *outputs):
        proto = helper.make_model(
            self.graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)]
        )
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        domains = {node.domain for node in proto.graph.node} - {""}
        proto.opset_import.extend(helper.make_opsetid(domain, 1) for domain in domains)
        return onnx.shape_inference.infer_shapes(proto)


def run_onnxruntime(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm((actual - expected).ravel()) / max(np.linalg.norm(expected.ravel()), 1e-30)


def assert_outputs_match(actual, expected, tolerance=1e-4):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (value.shape, value.dtype), name
        assert relative_error(actual[name], value) <= tolerance, name
