"""Seeded networks to tile, and the real interpreter to run them."""

from dataclasses import replace

import numpy as np
from tflite_micro.python.tflite_micro import runtime

from onert_backend.formats.tflite import parse_flatbuffer, write_flatbuffer
from onert_backend.ir.compaction import compacted
from onert_backend_tflm.tiling.channels import Groups
from onert_backend_tflm.tiling.layers import layers_of
from onert_backend_tflm.tiling.stages import Stage, is_closed, readers_of
from onert_backend_tflm.tiling.strips import KeptRows, Strips
from tests.tflite_builder import ModelBuilder, make, unpack

SAME, VALID = 0, 1
SCALE = 0.05
KINDS = ["CONV_2D", "DEPTHWISE_CONV_2D"] * 3
KINDS += ["MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD", "LEAKY_RELU", "MUL", "residual", "residual"]


class Network(ModelBuilder):
    """In int8, zero points are not 0, and the weights have a scale for each channel."""

    def __init__(self, seed, data_type):
        super().__init__()
        self.rng, self.data_type = np.random.default_rng(seed), data_type

    def image(self, shape, like=None):
        tensor = self.tensor(shape, self.data_type)
        if like is not None:
            self.graph.tensors[tensor].quantization = self.graph.tensors[like].quantization
        elif self.data_type == "int8":
            self.quantize(tensor, [SCALE], zero_point=self.rng.integers(-30, 30))
        elif self.data_type == "int16":
            self.quantize(tensor, [SCALE])
        return tensor

    def start(self, shape):
        self.graph.inputs.append(self.image(shape))
        return self.graph.inputs[-1]

    def quantize(self, tensor, scales, axis=0, zero_point=0):
        fields = {"scale": list(scales), "zeroPoint": [zero_point] * len(scales)}
        quantization = make("QuantizationParameters", quantizedDimension=axis, **fields)
        self.graph.tensors[tensor].quantization = quantization
        return tensor

    def pad(self, x, rows, columns, channels=(0, 0)):
        return self.pad_axes(x, [(0, 0), rows, columns, channels])

    def pad_axes(self, x, amounts):
        amounts = np.int32(amounts)
        padded = self.image(amounts.sum(1) + self.shape(x), like=x)
        return self.op("PAD", [x, self.constant(amounts)], padded)

    def add(self, x, y):
        return self.op("ADD", [x, y], self.image(self.shape(x)), "AddOptions")

    def join(self, x, y, axis):
        shape = np.array(self.shape(x))
        shape[axis] += self.shape(y)[axis]
        joined = self.image(shape, like=x)
        return self.op("CONCATENATION", [x, y], joined, "ConcatenationOptions", axis=axis)

    def reshape(self, x, shape):
        return self.op("RESHAPE", [x, self.constant(np.int32(shape))], self.image(shape, like=x))

    def window(self, kind, x, taps, stride=(1, 1), dilation=(1, 1), padding=SAME, depth=None):
        batch, *image, channels = self.shape(x)
        taps, depth = np.array(taps), depth or channels
        size = -(-(image - (taps - 1) * dilation * (padding == VALID)) // stride)
        options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
        if "POOL" in kind:
            options |= {"filterHeight": taps[0], "filterWidth": taps[1]}
            pooled = self.image((batch, *size, channels), like=x)
            return self.op(kind, [x], pooled, "Pool2DOptions", **options)
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        if kind == "CONV_2D":
            table, weights = "Conv2DOptions", self.weights((depth, *taps, channels), 0)
        else:
            options["depthMultiplier"] = depth // channels
            table, weights = "DepthwiseConv2DOptions", self.weights((1, *taps, depth), 3)
        return self.op(kind, [x, *weights], self.image((batch, *size, depth)), table, **options)

    def weights(self, shape, axis):
        rng, depth = self.rng, shape[axis]
        spread = (np.prod(shape) / depth) ** -0.5
        if self.data_type == "float32":
            arrays = rng.normal(0, spread, shape), rng.normal(size=depth)
            return [self.constant(array.astype(np.float32)) for array in arrays]
        scales = rng.uniform(0.8, 1.2, depth) * spread / 70
        filters = rng.integers(-127, 128, shape, np.int8)
        biases = rng.integers(-99, 99, depth, np.int64 if self.data_type == "int16" else np.int32)
        return [
            self.quantize(self.constant(filters), scales, axis),
            self.quantize(self.constant(biases), scales * SCALE),
        ]

    def random_layer(self, x):
        rng, shape, kind = self.rng, self.shape(x), self.rng.choice(KINDS)
        if kind == "PAD":
            return self.pad(x, *rng.integers(0, 3, (2, 2)))
        if kind == "LEAKY_RELU":
            return self.op(kind, [x], self.image(shape), "LeakyReluOptions", alpha=0.5)
        if kind == "MUL":
            factors = rng.uniform(10, 30, rng.choice([1, shape[3]]))
            is_float = self.data_type == "float32"
            values = (factors * SCALE if is_float else factors).astype(self.data_type)
            constant = self.constant(values, None if is_float else SCALE)
            return self.op(kind, [x, constant], self.image(shape), "MulOptions")
        if kind == "residual":
            wide = self.window("CONV_2D", x, rng.integers(1, 4, 2), depth=rng.integers(4, 25))
            wide = self.window("DEPTHWISE_CONV_2D", wide, rng.integers(2, 6, 2))
            return self.add(x, self.window("CONV_2D", wide, (1, 1), depth=shape[3]))
        taps, stride = rng.integers(1, 6, 2), rng.choice([1, 1, 1, 2, 2, 3], 2)
        dilation = rng.choice([1, 1, 1, 2, 3], 2) if "CONV" in kind else (1, 1)
        has_room = ((taps - 1) * dilation < shape[1:3]).all()
        padding = VALID if has_room and rng.random() < 0.4 else SAME
        depth = rng.integers(1, 25) if kind == "CONV_2D" else shape[3] * rng.choice([1, 1, 2])
        return self.window(kind, x, taps, stride, dilation, padding, depth)


def random_network(seed):
    net = Network(seed, "int8" if seed % 2 else "float32")
    rng = net.rng
    x = net.start((rng.choice([1, 1, 1, 2]), rng.integers(15, 60), *rng.integers((6, 1), (18, 6))))
    for _ in range(rng.integers(2, 7)):
        x = net.random_layer(x)
    return net.finish(x)


def branching_network(seed):
    """It also pads channels, joins branches, and can have int16 activations."""
    net = Network(seed, ("int16", "int8", "float32")[seed % 3])
    rng = net.rng
    x = net.start((1, rng.integers(15, 40), *rng.integers((6, 1), (12, 6))))
    for _ in range(2):
        x = net.window("CONV_2D", x, rng.integers(1, 4, 2), depth=rng.integers(2, 9))
        x = net.pad(x, *rng.integers(0, 3, (3, 2)))
        branch = net.window("MAX_POOL_2D", x, rng.integers(1, 4, 2))
        x = net.join(x, branch, int(rng.choice([3, -1, 2])))
        x = net.window("DEPTHWISE_CONV_2D", x, rng.integers(1, 4, 2), rng.integers(1, 3, 2))
    return net.finish(x)


def sequence_network(seed):
    """Conv1D and its kin as converters spell them: windows of height 1, between reshapes."""
    net = Network(seed, ("int8", "float32", "int16")[seed % 3])
    rng = net.rng
    x = net.start((rng.choice([1, 1, 2]), rng.integers(60, 200), rng.integers(1, 5)))
    outputs = []
    for kind in ("CONV_2D", *rng.choice([*KINDS[:8], "PAD", "residual", "LEAKY_RELU"], 5)):
        batch, length, depth = net.shape(x)
        if kind == "PAD":
            x = net.pad_axes(x, [(0, 0), *rng.integers(0, 3, (2, 2))])
        elif kind == "LEAKY_RELU":
            x = net.op(kind, [x], net.image(net.shape(x)), "LeakyReluOptions", alpha=0.5)
        elif kind == "residual":
            y = net.window("CONV_2D", net.reshape(x, (batch, 1, length, depth)), (1, 3))
            x = net.add(x, net.reshape(y, net.shape(x)))
        else:
            along = slice(None, None, -1 if "POOL" in kind and rng.random() < 0.5 else 1)
            taps, stride = (1, rng.integers(1, 6)), (1, rng.choice([1, 1, 2]))
            dilation = (1, rng.integers(1, 3) if "CONV" in kind else 1)
            filters = rng.integers(8, 25) if kind == "CONV_2D" else None
            y = net.reshape(x, (batch, *(1, length)[along], depth))
            padding = VALID if length > 9 and rng.random() < 0.4 else SAME
            y = net.window(kind, y, taps[along], stride[along], dilation, padding, filters)
            x = net.reshape(y, (batch, max(net.shape(y)[1:3]), net.shape(y)[3]))
            outputs += [y] if rng.random() < 0.15 else []
    return net.finish(*outputs, x)


def bottlenecks(data_type="int8", side=32):
    """The start of a MobileNetV2, and a classifier that hardly notices a wrong row."""
    net = Network(0, data_type)
    x = net.pad(net.start((1, side, side, 3)), (0, 1), (0, 1))
    x = net.window("CONV_2D", x, (3, 3), (2, 2), padding=VALID, depth=8)
    for stride in (1, 2):
        wide = net.window("CONV_2D", x, (1, 1), depth=48)
        wide = net.window("DEPTHWISE_CONV_2D", wide, (3, 3), (stride, stride))
        narrow = net.window("CONV_2D", wide, (1, 1), depth=8)
        x = net.add(x, narrow) if stride == 1 else narrow
    return net.finish(net.window("MAX_POOL_2D", x, net.shape(x)[1:3], padding=VALID))


def random_stage(graph, seed):
    """Return one of the longer runs of a graph with some cut."""
    rng, layers, readers = np.random.default_rng(seed), layers_of(graph), readers_of(graph)
    runs = [tuple(layers[a:b]) for b in range(len(layers) + 1) for a in range(b)]
    runs = [run for run in runs if all(run) and is_closed(graph, run, readers)]
    strips = Strips(
        int(rng.choice([2, 2, 3, 4, 5, 7, 13])),
        list(KeptRows)[rng.integers(3)],
        bool(rng.integers(2)),
        int(rng.choice([100, 55])),
    )
    cuts = [Groups(int(rng.integers(2, 5))), strips] if rng.random() < 0.25 else [strips]
    cuts.append(Strips(2, KeptRows.NONE, crops=True))
    runs.sort(key=lambda run: -len(run) * rng.uniform(0.5, 1))
    return next(Stage(run, cut) for cut in cuts for run in runs if cut.sketch(graph, run))


def read(data):
    return parse_flatbuffer(data, "tflite")


def written(data, graph):
    return write_flatbuffer(data, compacted(graph), dict(graph.metadata))


def giving_out(graph, tensor):
    (main,) = graph.subgraphs
    outputs = tuple(dict.fromkeys((*main.outputs, tensor)))
    return replace(graph, subgraphs=(replace(main, outputs=outputs),))


def input_for(data):
    graph, rng = read(data), np.random.default_rng(0)
    image = graph.operands[graph.subgraphs[0].inputs[0]]
    spread = 1 if image.is_float else 30
    return rng.normal(0, spread, image.shape).clip(-128, 127).astype(image.data_type)


def outputs_of(data, arena_size=1 << 23):
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=arena_size)
    interpreter.set_input(input_for(data), 0)
    interpreter.invoke()
    count = len(unpack(data).subgraphs[0].outputs)
    return [interpreter.get_output(k).tobytes() for k in range(count)]


def with_a_shifted_slice(graph):
    """Make the first SLICE that does not start at the top start one row higher."""
    (main,) = graph.subgraphs
    for position, operation in enumerate(main.operations):
        if operation.type == "SLICE" and (begin := graph.operands[operation.inputs[1]]).array()[1]:
            shifted = begin.holding((begin.array() - np.int32([0, 1, 0, 0])).tobytes())
            source, _, size = operation.inputs
            operations = list(main.operations)
            operations[position] = replace(operation, inputs=(source, len(graph.operands), size))
            subgraphs = (replace(main, operations=tuple(operations)),)
            return replace(graph, operands=(*graph.operands, shifted), subgraphs=subgraphs)
    raise AssertionError("There is no such slice.")
