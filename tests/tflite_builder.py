"""Small TFLite models, written with LiteRT's own bindings."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def make(name, /, **fields):
    """Make one of the schema's objects."""
    made = getattr(schema, f"{name}T")()
    for field, value in fields.items():
        assert hasattr(made, field), field
        setattr(made, field, value)
    return made


class ModelBuilder:
    def __init__(self):
        self.model = make(
            "Model", version=3, operatorCodes=[], subgraphs=[], buffers=[make("Buffer")]
        )
        self.begin_subgraph()

    def begin_subgraph(self):
        self.graph = make("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape, data_type="float32", scale=None, **fields):
        if scale is not None:
            fields["quantization"] = make("QuantizationParameters", scale=[scale], zeroPoint=[0])
        kind, name = getattr(schema.TensorType, data_type.upper()), f"t{len(self.graph.tensors)}"
        self.graph.tensors.append(make("Tensor", shape=list(shape), type=kind, name=name, **fields))
        return len(self.graph.tensors) - 1

    def input(self, *arguments, **fields):
        self.graph.inputs.append(self.tensor(*arguments, **fields))
        return self.graph.inputs[-1]

    def constant(self, array, scale=None):
        self.model.buffers.append(make("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.shape, array.dtype.name, scale, buffer=len(self.model.buffers) - 1)

    def shape(self, tensor):
        return tuple(self.graph.tensors[tensor].shape)

    def op(self, name, inputs, output, options=None, **fields):
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(
            make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        )
        outputs = output if isinstance(output, list) else [output]
        operator = make(
            "Operator",
            opcodeIndex=len(self.model.operatorCodes) - 1,
            inputs=inputs,
            outputs=outputs,
        )
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = make(options, **fields)
        self.graph.operators.append(operator)
        return output

    def finish(self, *outputs):
        self.graph.outputs = list(outputs)
        return pack(self.model)


def dense_model(**input_fields):
    """One fully connected layer with no bias, from 8 values to 4, and a relu."""
    builder = ModelBuilder()
    inputs = [
        builder.input((1, 8), **input_fields),
        builder.constant(np.ones((4, 8), np.float32)),
        -1,
    ]
    dense = builder.op("FULLY_CONNECTED", inputs, builder.tensor((1, 4)), "FullyConnectedOptions")
    return builder.finish(builder.op("RELU", [dense], builder.tensor((1, 4))))
