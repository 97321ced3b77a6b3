"""Building small TFLite and circle models. circle has TFLite's tables, with more operators."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

QUANTIZATION_SCALE = 1 / 32


class Model:
    """A model of one subgraph, built a tensor and an operator at a time."""

    identifier = b"TFL3"
    operator_codes = schema.BuiltinOperator
    option_codes = schema.BuiltinOptions

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], operators=[], inputs=[], outputs=[])
        self._model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )

    @classmethod
    def of(cls, case):
        """Return the model of a case. Its inputs are the case's drawn ones."""
        model, example = cls(), case.draw(np.random.default_rng(0))
        inputs = [
            model.add_like(array) if place in case.drawn_places else model.add_constant(array)
            for place, array in enumerate(example)
        ]
        outputs = [model.add_like(output.numpy()) for output in case.in_pytorch(example)]
        model.add_operator(case.name, inputs, outputs, case.options)
        model.graph.inputs, model.graph.outputs = case.drawn(inputs), outputs
        return model

    def add_tensor(self, type_name, shape=()):
        index, data_type = len(self.graph.tensors), getattr(schema.TensorType, type_name)
        tensor = schema.TensorT(name=f"tensor{index}", shape=list(shape), type=data_type)
        if type_name == "INT8":
            tensor.quantization = schema.QuantizationParametersT(
                scale=[QUANTIZATION_SCALE], zeroPoint=[0]
            )
        self.graph.tensors.append(tensor)
        return index

    def add_like(self, array):
        return self.add_tensor(array.dtype.name.upper(), array.shape)

    def add_constant(self, array):
        index = self.add_like(array)
        self.graph.tensors[index].buffer = len(self._model.buffers)
        self._model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return index

    def add_operator(self, name, inputs, outputs, options=None):
        codes = self._model.operatorCodes
        operator = schema.OperatorT(opcodeIndex=len(codes), inputs=inputs, outputs=outputs)
        if options:
            kind = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(self.option_codes, kind)
            operator.builtinOptions = options
        self.graph.operators.append(operator)
        code = getattr(self.operator_codes, name)
        codes.append(
            schema.OperatorCodeT(
                builtinCode=code,
                deprecatedBuiltinCode=min(code, 127),
                version=2 if name == "BROADCAST_TO" else 1,  # LiteRT has no version 1 of it.
            )
        )

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), self.identifier)
        return bytes(builder.Output())
