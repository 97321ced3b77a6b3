"""Write a small image classifier with random weights: `python make_model.py OUT.tflite`.

It is in int8 or, with `--float`, in float32.
"""

import argparse
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SIDE, WIDTHS, CLASSES = 48, (8, 16, 16), 4
ACTIVATION_SCALE, WEIGHT_SCALE = 1 / 16, 1 / 512


class Network:
    """A TFLite model that grows by a layer at a time."""

    def __init__(self, is_float: bool) -> None:
        self.is_float = is_float
        self.random = np.random.default_rng(0)
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )

    def tensor(self, name: str, shape: tuple[int, ...], scale: float = ACTIVATION_SCALE) -> int:
        """Add a tensor, and return its index."""
        tensor = schema.TensorT(name=name, shape=shape)
        if not self.is_float:
            tensor.type = schema.TensorType.INT8
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def weights(self, name: str, shape: tuple[int, ...]) -> list[int]:
        """Add a layer's filter and bias, and return their indices."""
        kernel = self.tensor(f"{name}.filter", shape, WEIGHT_SCALE)
        values = self.random.integers(-127, 128, shape, np.int8)
        self._fill(kernel, values * np.float32(WEIGHT_SCALE) if self.is_float else values)
        bias = self.tensor(f"{name}.bias", shape[:1], ACTIVATION_SCALE * WEIGHT_SCALE)
        if not self.is_float:
            self.graph.tensors[bias].type = schema.TensorType.INT32
        self._fill(bias, np.zeros(shape[0], np.int32))  # Zero has the same bytes in float32.
        return [kernel, bias]

    def layer(self, operator: str, options: object, inputs: list[int], output: int) -> int:
        """Add an operator, and return its output."""
        code = getattr(schema.BuiltinOperator, operator)
        self.graph.operators.append(
            schema.OperatorT(
                opcodeIndex=len(self.model.operatorCodes),
                inputs=inputs,
                outputs=[output],
                builtinOptionsType=getattr(schema.BuiltinOptions, type(options).__name__[:-1]),
                builtinOptions=options,
            )
        )
        self.model.operatorCodes.append(
            schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=code)
        )
        return output

    def _fill(self, tensor: int, values: np.ndarray) -> None:
        self.graph.tensors[tensor].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=values.ravel().view(np.uint8)))


def classifier(is_float: bool = False) -> bytes:
    """Return three convolutions, of which the later two halve the image, and a dense layer."""
    network, side, depth = Network(is_float), SIDE, 3
    features = network.tensor("image", (1, side, side, depth))
    network.graph.inputs = [features]
    for number, width in enumerate(WIDTHS, 1):
        stride = 1 if number == 1 else 2
        options = schema.Conv2DOptionsT(
            strideW=stride,
            strideH=stride,
            fusedActivationFunction=schema.ActivationFunctionType.RELU,
        )
        inputs = [features, *network.weights(f"conv{number}", (width, 3, 3, depth))]
        side, depth = side // stride, width
        output = network.tensor(f"conv{number}", (1, side, side, depth))
        features = network.layer("CONV_2D", options, inputs, output)

    inputs = [features, *network.weights("dense", (CLASSES, side * side * depth))]
    scores = network.tensor("scores", (1, CLASSES))
    network.layer("FULLY_CONNECTED", schema.FullyConnectedOptionsT(), inputs, scores)
    network.graph.outputs = [scores]

    builder = flatbuffers.Builder()
    builder.Finish(network.model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--float", action="store_true")
    arguments = parser.parse_args()
    arguments.output.write_bytes(classifier(arguments.float))
