"""Small TFLite files for tests, and LiteRT as their judge."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter


class TfliteWriter:
    """Tensors are numbers, as in the file. An array given as an operator's input becomes weights."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )
        self.feeds = {}

    def tensor(self, shape, dtype="float32", value=None, scale=None, zero=0, axis=0, sparsity=None):
        tensor = schema.TensorT(shape=list(shape), name=f"tensor{len(self.graph.tensors)}", sparsity=sparsity)
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if value is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(
                schema.BufferT(data=np.frombuffer(value.astype(dtype).tobytes(), np.uint8))
            )
        if scale is not None:
            scales = np.atleast_1d(scale).tolist()
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, value, **quantisation):
        self.graph.inputs.append(number := self.tensor(value.shape, value.dtype, **quantisation))
        self.feeds[f"tensor{number}"] = value
        return number

    def add(self, kind, inputs, outputs, table=None, custom=None, **options):
        """`table` names the operator's table of options, without the ending "Options"."""
        number = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code = schema.OperatorCodeT(
            deprecatedBuiltinCode=min(number, 127), builtinCode=number, customCode=kind
        )
        code.version = 2 if kind == "BROADCAST_TO" else 1  # the lowest that LiteRT has
        inputs = [x if isinstance(x, int) else self.tensor(x.shape, x.dtype, x) for x in inputs]
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes), inputs=inputs, outputs=outputs, customOptions=custom
        )
        if table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")(**options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs[0]

    def save(self, path, *outputs):
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def run_litert(path, feeds):
    interpreter = Interpreter(model_content=path.read_bytes())
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], feeds[details["name"]])
    interpreter.invoke()
    return {each["name"]: interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()}
