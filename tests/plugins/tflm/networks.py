"""Seeded networks of any of TFLite Micro's operators, in any type, whether it can run them or not.

A recipe adds one operator that reads an image, and returns its outputs.
"""

import numpy as np

from onert_backend.formats.tflite import parse_flatbuffer
from tests.tflite_builder import ModelBuilder, make

SAME, VALID = 0, 1
SCALE = 2**-5
ACCUMULATORS = {"int8": "int32", "int16": "int64", "uint8": "int32"}

RECIPES = {}


def recipe(*names):
    def register(function):
        RECIPES.update(dict.fromkeys(names, function))
        return function

    return register


def graph_of(model):
    return parse_flatbuffer(model, "tflite")


class Network(ModelBuilder):
    def __init__(self, seed=0, data_type="float32"):
        super().__init__()
        self.rng, self.data_type = np.random.default_rng(seed), data_type
        self.is_quantized = data_type in ACCUMULATORS

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def values(self, shape, data_type=None, scale=SCALE, zero_point=0, **fields):
        data_type = data_type or self.data_type
        tensor = self.tensor(
            shape, data_type, scale if data_type in ACCUMULATORS else None, **fields
        )
        if data_type in ACCUMULATORS:
            self.graph.tensors[tensor].quantization.zeroPoint = [zero_point]
        return tensor

    def fed(self, shape, data_type=None):
        self.graph.inputs.append(self.values(shape, data_type))
        return self.graph.inputs[-1]

    def image(self):
        size = self.pick(1, 2, 4, 6, 9), self.pick(2, 4, 7, 12)
        return self.fed((self.pick(1, 1, 2), *size, self.pick(1, 3, 4, 8, 20)))

    def ones(self, shape, data_type=None):
        data_type = data_type or self.data_type
        return self.constant(np.ones(shape, data_type), SCALE if self.is_quantized else None)

    def integers(self, values):
        return self.constant(np.array(values, np.int32))

    def weights(self, shape, channel_axis=None, packable=False):
        tensor = self.ones(shape, "int8" if self.data_type == "int16" else None)
        if self.is_quantized and channel_axis is not None:
            self._scale_each(tensor, channel_axis)
        if packable and self.data_type == "int8" and self.pick(True, False, False, False):
            self.graph.tensors[tensor].type = 17  # int4
        return tensor

    def bias(self, channels, per_channel=False):
        data_type = ACCUMULATORS.get(self.data_type, self.data_type)
        scale = SCALE**2 if self.is_quantized else None
        tensor = self.constant(np.ones(channels, data_type), scale)
        if self.is_quantized and per_channel:
            self._scale_each(tensor, 0)
        return tensor

    def _scale_each(self, tensor, axis):
        count, (scale,) = self.shape(tensor)[axis], self.graph.tensors[tensor].quantization.scale
        self.graph.tensors[tensor].quantization = make(
            "QuantizationParameters",
            scale=[scale] * count,
            zeroPoint=[0] * count,
            quantizedDimension=axis,
        )

    def add(self, name, inputs, shape, options=None, **fields):
        return self.op(name, inputs, [self.values(shape)], options, **fields)

    def can_go_on_from(self, tensor, like):
        found, wanted = self.graph.tensors[tensor], self.graph.tensors[like]
        scales = [each.quantization and each.quantization.scale for each in (found, wanted)]
        is_image = len(found.shape) == 4 and np.prod(found.shape) < 5000
        return is_image and found.type == wanted.type and scales[0] == scales[1]


def one_operator(name, data_type, seed=0):
    network = Network(seed, data_type)
    return network.finish(*RECIPES[name](network, name, network.image()))


def random_network(seed, data_type, names):
    """Branches of some of these operators. Some results are never read, and a tensor never used."""
    network = Network(seed, data_type)
    images, outputs = [network.image()], []
    for _ in range(network.between(2, 14)):
        name = network.pick(*names)
        made = RECIPES[name](network, name, network.pick(images[-1], network.pick(*images)))
        images += [tensor for tensor in made if network.can_go_on_from(tensor, images[0])]
        outputs += [tensor for tensor in made if network.pick(True, False, False)]
    network.values((network.between(1, 300),))
    return network.finish(*outputs, images[-1])


@recipe("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LEAKY_RELU", "LOG", "NEG")
@recipe("LOGICAL_NOT", "RELU", "RELU6", "ROUND", "SIN", "SQRT", "SQUARE", "ZEROS_LIKE")
@recipe("L2_NORMALIZATION", "SQUEEZE")
def _unary(net, name, x):
    if name == "SQUEEZE":
        return net.add(name, [x], [length for length in net.shape(x) if length != 1])
    return net.add(name, [x], net.shape(x))


@recipe("RSQRT")
def _of_positive_values(net, name, x):
    return net.add(name, [net.ones(net.shape(x))], net.shape(x))


@recipe("LOGISTIC", "TANH", "SOFTMAX", "LOG_SOFTMAX")
def _squashing(net, name, x):
    quantization = (2**-15, 0) if net.data_type == "int16" else (2**-8, -128)
    if name == "LOG_SOFTMAX":
        quantization = 2**-4, 127
    output = net.values(net.shape(x), None, *quantization)
    if name == "SOFTMAX":
        return net.op(name, [x], [output], "SoftmaxOptions", beta=1.0)
    return net.op(name, [x], [output])


@recipe("CAST", "DEQUANTIZE", "QUANTIZE")
def _conversion(net, name, x):
    return net.op(name, [x], [net.values(net.shape(x), "int8" if name[0] == "Q" else "float32")])


@recipe("ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM")
@recipe("SQUARED_DIFFERENCE", "LOGICAL_AND", "LOGICAL_OR")
def _binary(net, name, x):
    shape = net.shape(x)
    return net.add(name, [x, net.ones(net.pick(shape, shape[-1:]))], shape)


@recipe("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
def _comparison(net, name, x):
    return net.op(name, [x, x], [net.values(net.shape(x), "bool")])


@recipe("PRELU")
def _prelu(net, name, x):
    return net.add(name, [x, net.weights(net.shape(x)[-1:])], net.shape(x))


@recipe("SELECT_V2")
def _select(net, name, x):
    return net.add(name, [net.fed(net.shape(x), "bool"), x, x], net.shape(x))


@recipe("ADD_N", "CONCATENATION", "PACK")
def _joining(net, name, x):
    count, (batch, *rest) = net.between(2, 10), net.shape(x)
    if name == "PACK":
        return net.add(name, [x] * count, (count, batch, *rest), "PackOptions", valuesCount=count)
    return net.add(name, [x] * count, (batch if name == "ADD_N" else batch * count, *rest))


@recipe("SPLIT", "SPLIT_V", "UNPACK")
def _parting(net, name, x):
    count, *rest = net.shape(x)
    outputs = [net.values(rest if name == "UNPACK" else (1, *rest)) for _ in range(count)]
    if name == "UNPACK":
        return net.op(name, [x], outputs, "UnpackOptions", num=count)
    axis = net.integers(0)
    return net.op(
        name, [axis, x] if name == "SPLIT" else [x, net.integers([1] * count), axis], outputs
    )


@recipe("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL")
def _reduction(net, name, x):
    axes = net.pick([1], [1, 2], [3], [0, 1, 2])
    shape = [1 if axis in axes else length for axis, length in enumerate(net.shape(x))]
    return net.add(name, [x, net.integers(axes)], shape, "ReducerOptions", keepDims=True)


@recipe("ARG_MAX", "ARG_MIN")
def _argument(net, name, x):
    return net.op(name, [x, net.integers([3])], [net.values(net.shape(x)[:3], "int32")])


@recipe("CUMSUM", "REVERSE_V2")
def _along_an_axis(net, name, x):
    return net.add(name, [x, net.integers([2])], net.shape(x))


@recipe("RESHAPE", "TRANSPOSE")
def _turning(net, name, x):
    order = net.rng.permutation(4)
    shape = np.array(net.shape(x))[order]
    return net.add(name, [x, net.integers(shape if name == "RESHAPE" else order)], shape)


@recipe("EXPAND_DIMS", "BROADCAST_TO")
def _expanding(net, name, x):
    shape = 1, *net.shape(x)
    return net.add(name, [x, net.integers(0 if name == "EXPAND_DIMS" else shape)], shape)


@recipe("SHAPE")
def _shape(net, name, x):
    return net.op(name, [x], [net.values((4,), "int32")])


@recipe("BROADCAST_ARGS")
def _broadcast_args(net, name, _):
    return net.add(name, [net.ones(3), net.ones(2)], (3,))


@recipe("FILL")
def _fill(net, name, x):
    return net.add(name, [net.integers(net.shape(x)), net.ones(())], net.shape(x))


@recipe("PAD", "PADV2", "MIRROR_PAD")
def _padding(net, name, x):
    pads = net.rng.integers(0, 2, (4, 2))
    inputs = [x, net.integers(pads), *([net.ones(1)] if name == "PADV2" else [])]
    if name == "MIRROR_PAD":
        return net.add(name, inputs, pads.sum(1) + net.shape(x), "MirrorPadOptions", mode=1)
    return net.add(name, inputs, pads.sum(1) + net.shape(x))


@recipe("SLICE", "STRIDED_SLICE", "DYNAMIC_UPDATE_SLICE")
def _slicing(net, name, x):
    origin, shape = net.integers([0] * 4), [net.between(1, length) for length in net.shape(x)]
    if name == "DYNAMIC_UPDATE_SLICE":
        return net.add(name, [x, net.ones(shape), origin], net.shape(x))
    strides = [net.integers([1] * 4)] if name == "STRIDED_SLICE" else []
    return net.add(name, [x, origin, net.integers(shape), *strides], shape)


@recipe("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP")
def _gathering(net, name, x):
    count = net.between(1, 3)
    indices = net.integers(np.zeros((count, 1) if name == "GATHER_ND" else count))
    inputs = [indices, x] if name == "EMBEDDING_LOOKUP" else [x, indices]
    return net.add(name, inputs, (count, *net.shape(x)[1:]))


@recipe("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _block_shuffle(net, name, _):
    shapes = (1, 3, 2, 12), (1, 6, 4, 3)
    source, result = shapes if name == "DEPTH_TO_SPACE" else reversed(shapes)
    options = name.title().replace("_", "") + "Options"
    stored = net.pick(result, (1, 1, 1, 1))
    net.add(name, [net.fed(source)], stored, options, blockSize=2)
    return net.add("RESHAPE", net.graph.operators[-1].outputs, result)


@recipe("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND")
def _batch_shuffle(net, name, _):
    shapes = (4, 3, 2, 5), (1, 6, 4, 5)
    source, result = shapes if name == "BATCH_TO_SPACE_ND" else reversed(shapes)
    inputs = [net.fed(source), net.integers([2, 2]), net.integers(np.zeros((2, 2)))]
    return net.add(name, inputs, result)


@recipe("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(net, name, x):
    (batch, _, _, depth), size = net.shape(x), (net.between(1, 9), net.between(1, 9))
    return net.add(name, [x, net.integers(size)], (batch, *size, depth))
