"""The onnx package's own cases for single operators: each is right, or is refused for a documented reason."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest

from vulcam import ModelError, Worker, load_model
from vulcam.backends.operators import OPERATORS

REFUSALS = (
    r" on (bfloat16|float[468]e|u?int[24]\b|uint32|uint64|string)|is not a tensor|Dropout at"
    r"|BatchNormalization with training_mode|MaxPool with more than one output|ScatterND with reduction"
    r"|GridSample with (padding_mode = 'reflection'|mode = 'cubic')|Linear with block_size"
    r"|Attention with (an input|more than one|qk_matmul_output_mode|softmax_precision|\w+_window_size)"
)
# This case counts cells beyond the padding. PyTorch and onnxruntime do not, and nor does Vulcam.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.loader import load_model_tests

    by_operator = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for case in load_model_tests(kind="node"):
            if len(case.model.graph.node) == 1 and case.name not in DISPUTED:
                by_operator[case.model.graph.node[0].op_type].append(case)
    by_operator["Attention"] = by_operator["Attention"][::5]  # it has many cases, each slow to compile
    return by_operator


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def passes(case):
    """False if it is refused at load."""
    try:
        model = load_model(case.model)
        worker = Worker(model, backend="compute", precision="f32")
    except ModelError as error:
        assert re.search(REFUSALS, str(error)), case.name
        return False
    inputs, outputs = case.data_sets[0]
    with worker:
        results = worker.run(
            {spec.name: as_array(each) for spec, each in zip(model.inputs, inputs, strict=True)}
        )
    for spec, expected in zip(model.outputs, map(as_array, outputs), strict=True):
        actual, slack = results[spec.name], max(case.atol, 1e-3 if expected.dtype == np.float16 else 1e-6)
        np.testing.assert_allclose(actual, expected, case.rtol, slack, err_msg=case.name, strict=True)
    return True


@pytest.mark.parametrize("operator", [*sorted(OPERATORS), "Constant", "Dropout", "Shape", "Size", "Upsample"])
def test_the_onnx_cases_pass(gpu, cases, operator):
    assert sum(map(passes, cases[operator])) > 0
