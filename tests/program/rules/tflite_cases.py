"""A case for each TFLite operator in the table, and for each activation that it can fuse."""

import copy
from dataclasses import replace

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from torch.nn import functional

from tests.program.rules import activations
from tests.program.rules.case import Case, booleans, floats, indices, positive, unchanged
from tests.program.rules.flatbuffer import QUANTIZATION_SCALE
from tests.program.rules.litert import load


def _case(name, inputs, compute, options=None):
    return Case(name, inputs, compute, options, load)


def _activation(name, given, activation, options=None):
    return Case(name, [given], unchanged, options, load, activation)


def _ints(values):
    return np.array(values, np.int32)


def _channels_last(function):
    """Adapt a function of PyTorch's, which has the channels of an image first."""
    return lambda x, *rest: function(x.movedim(-1, 1), *rest).movedim(1, -1)


@_channels_last
def _conv(x, kernel, bias):
    return functional.conv2d(x, kernel.movedim(-1, 1), bias, padding=1)


@_channels_last
def _conv_3d(x, kernel, bias):
    return functional.conv3d(x, kernel.permute(4, 3, 0, 1, 2), bias, padding=1)


@_channels_last
def _depthwise_conv(x, kernel, bias):
    return functional.conv2d(x, kernel.movedim(-1, 0), bias, padding=1, groups=2)


def _transpose_conv(kernel, x, bias):
    convolve = _channels_last(functional.conv_transpose2d)
    return convolve(x, kernel.movedim(-1, 0), bias)[:, 1:-1, 1:-1]


X, WIDE, POSITIVE, MASK = floats(4, 4), floats(4, 4, low=-8, high=8), positive(4, 4), booleans(4, 4)
IMAGE, KERNEL, PER_CHANNEL = floats(1, 4, 4, 2), floats(2, 3, 3, 2), floats(2)
_STRIDES = {"strideH": 1, "strideW": 1}
_POOL = schema.Pool2DOptionsT(filterHeight=3, filterWidth=3, **_STRIDES)
_REDUCER = schema.ReducerOptionsT()
_ROW_ABOVE = _ints([[1, 0], [0, 0]])

# Where an operator can give an output as large as its input, its case does. Only then can a test
# tell whether it may work in place.
CASES = [
    # Views
    _case("RESHAPE", [X, _ints([2, 8])], lambda x: x.reshape(2, 8)),
    _case("SQUEEZE", [IMAGE], torch.squeeze, schema.SqueezeOptionsT()),
    _case("EXPAND_DIMS", [X, _ints(1)], lambda x: x.unsqueeze(1)),
    # Arithmetic
    _case("ADD", [X, X], torch.add, schema.AddOptionsT()),
    _case("SUB", [X, X], torch.sub, schema.SubOptionsT()),
    _case("MUL", [X, X], torch.mul, schema.MulOptionsT()),
    _case("DIV", [X, POSITIVE], torch.div, schema.DivOptionsT()),
    _case("POW", [POSITIVE, X], torch.pow),
    _case("MAXIMUM", [X, X], torch.maximum),
    _case("MINIMUM", [X, X], torch.minimum),
    _case("SQUARED_DIFFERENCE", [X, X], lambda a, b: (a - b) ** 2),
    _case("ADD_N", [X, X, X], lambda *terms: sum(terms)),
    _case("NEG", [X], torch.neg),
    _case("ABS", [X], torch.abs),
    _case("LOG", [POSITIVE], torch.log),
    _case("SIN", [X], torch.sin),
    _case("COS", [X], torch.cos),
    _case("SQUARE", [X], torch.square),
    _case("FLOOR", [X], torch.floor),
    _case("CEIL", [X], torch.ceil),
    _case("ROUND", [X], torch.round),
    _case("SIGN", [X], torch.sign),
    _case("CAST", [X], torch.Tensor.double),
    _case("QUANTIZE", [X], lambda x: (x / QUANTIZATION_SCALE).round().to(torch.int8)),
    _case("DEQUANTIZE", [floats(4, 4, dtype=np.float16)], torch.Tensor.float),
    # Activations
    _activation("RELU", X, activations.RELU),
    _activation("RELU6", WIDE, activations.RELU6),
    _activation("RELU_N1_TO_1", X, activations.RELU_N1_TO_1),
    _activation("RELU_0_TO_1", floats(4, 4, low=-1, high=2), activations.RELU_0_TO_1),
    _activation("LOGISTIC", X, activations.SIGMOID),
    _activation("TANH", X, activations.TANH),
    _activation("EXP", X, activations.EXP),
    _activation("SQRT", POSITIVE, activations.SQRT),
    _activation("RSQRT", POSITIVE, activations.RSQRT),
    _activation("ELU", X, activations.ELU),
    _activation("SOFTMAX", X, activations.SOFTMAX, schema.SoftmaxOptionsT(beta=1)),
    _activation("LOG_SOFTMAX", X, activations.LOG_SOFTMAX),
    _case("GELU", [X], functional.gelu, schema.GeluOptionsT()),
    _case("HARD_SWISH", [WIDE], functional.hardswish),
    _case("LEAKY_RELU", [X], functional.leaky_relu, schema.LeakyReluOptionsT(alpha=0.01)),
    _case("PRELU", [X, X], lambda x, slope: torch.where(x < 0, x * slope, x)),
    # Products
    _case("CONV_2D", [IMAGE, KERNEL, PER_CHANNEL], _conv, schema.Conv2DOptionsT(**_STRIDES)),
    _case(
        "CONV_3D",
        [floats(1, 2, 2, 2, 2), floats(3, 3, 3, 2, 2), PER_CHANNEL],
        _conv_3d,
        schema.Conv3DOptionsT(strideD=1, **_STRIDES),
    ),
    _case(
        "DEPTHWISE_CONV_2D",
        [IMAGE, floats(1, 3, 3, 2), PER_CHANNEL],
        _depthwise_conv,
        schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **_STRIDES),
    ),
    _case(
        "TRANSPOSE_CONV",
        [_ints(IMAGE.shape), KERNEL, IMAGE, PER_CHANNEL],
        _transpose_conv,
        schema.TransposeConvOptionsT(**_STRIDES),
    ),
    _case("FULLY_CONNECTED", [X, X, floats(4)], functional.linear, schema.FullyConnectedOptionsT()),
    _case("BATCH_MATMUL", [X, X], torch.matmul, schema.BatchMatMulOptionsT()),
    # Normalization
    _case("L2_NORMALIZATION", [X], functional.normalize, schema.L2NormOptionsT()),
    _case(
        "LOCAL_RESPONSE_NORMALIZATION",
        [IMAGE],
        _channels_last(torch.nn.LocalResponseNorm(3, alpha=3)),  # It divides alpha by the size.
        schema.LocalResponseNormalizationOptionsT(radius=1, bias=1, alpha=1, beta=0.75),
    ),
    # Pools and reductions
    _case(
        "AVERAGE_POOL_2D",
        [IMAGE],
        _channels_last(torch.nn.AvgPool2d(3, 1, 1, count_include_pad=False)),
        _POOL,
    ),
    _case("MAX_POOL_2D", [IMAGE], _channels_last(torch.nn.MaxPool2d(3, 1, 1)), _POOL),
    _case("MEAN", [X, _ints([1])], lambda x: x.mean(1), _REDUCER),
    _case("SUM", [X, _ints([1])], lambda x: x.sum(1), _REDUCER),
    _case("REDUCE_MAX", [X, _ints([1])], lambda x: x.amax(1), _REDUCER),
    _case("REDUCE_MIN", [X, _ints([1])], lambda x: x.amin(1), _REDUCER),
    _case(
        "ARG_MAX",
        [X, _ints(1)],
        lambda x: x.argmax(1),
        schema.ArgMaxOptionsT(outputType=schema.TensorType.INT64),
    ),
    _case(
        "ARG_MIN",
        [X, _ints(1)],
        lambda x: x.argmin(1),
        schema.ArgMinOptionsT(outputType=schema.TensorType.INT64),
    ),
    # Moving values
    _case("TRANSPOSE", [X, _ints([1, 0])], torch.t),
    _case("CONCATENATION", [X, X], lambda *parts: torch.cat(parts), schema.ConcatenationOptionsT()),
    _case("PACK", [X, X], lambda *parts: torch.stack(parts), schema.PackOptionsT(valuesCount=2)),
    _case("UNPACK", [X], torch.unbind, schema.UnpackOptionsT(num=4)),
    _case("SPLIT", [_ints(0), X], lambda x: x.chunk(2), schema.SplitOptionsT(numSplits=2)),
    _case(
        "SPLIT_V",
        [X, _ints([1, 3]), _ints(0)],
        lambda x: x.split([1, 3]),
        schema.SplitVOptionsT(numSplits=2),
    ),
    _case("SLICE", [X, _ints([1, 0]), _ints([2, 4])], lambda x: x[1:3]),
    _case(
        "STRIDED_SLICE",
        [X, _ints([-1, 0]), _ints([-5, 4]), _ints([-1, 1])],
        torch.flipud,
        schema.StridedSliceOptionsT(),
    ),
    _case("PAD", [X, _ROW_ABOVE], lambda x: functional.pad(x, [0, 0, 1, 0])),
    _case("PADV2", [X, _ROW_ABOVE, floats()], lambda x, value: torch.cat([value.expand(1, 4), x])),
    _case("MIRROR_PAD", [X, _ROW_ABOVE], lambda x: x[[1, 0, 1, 2, 3]], schema.MirrorPadOptionsT()),
    _case("TILE", [X, _ints([1, 2])], lambda x: x.tile(1, 2)),
    _case("BROADCAST_TO", [X, _ints([2, 4, 4])], lambda x: x.expand(2, 4, 4)),
    _case("GATHER", [X, indices(4, below=4)], lambda x, rows: x[rows], schema.GatherOptionsT()),
    _case("EMBEDDING_LOOKUP", [indices(4, below=4), X], functional.embedding),
    _case("SELECT", [MASK, X, X], torch.where),
    _case("SELECT_V2", [MASK, X, X], torch.where),
    _case(
        "DEPTH_TO_SPACE",
        [floats(1, 2, 2, 4)],
        _channels_last(torch.nn.PixelShuffle(2)),
        schema.DepthToSpaceOptionsT(blockSize=2),
    ),
    _case(
        "SPACE_TO_DEPTH",
        [floats(1, 4, 4, 1)],
        _channels_last(torch.nn.PixelUnshuffle(2)),
        schema.SpaceToDepthOptionsT(blockSize=2),
    ),
    _case(
        "RESIZE_BILINEAR",
        [IMAGE, _ints([2, 8])],
        _channels_last(torch.nn.Upsample((2, 8), mode="bilinear")),
        schema.ResizeBilinearOptionsT(halfPixelCenters=True),
    ),
    _case(
        "RESIZE_NEAREST_NEIGHBOR",
        [IMAGE, _ints([2, 8])],
        _channels_last(torch.nn.Upsample((2, 8))),
        schema.ResizeNearestNeighborOptionsT(),
    ),
    # Logic
    _case("LOGICAL_NOT", [MASK], torch.logical_not),
    _case("LOGICAL_AND", [MASK, MASK], torch.logical_and),
    _case("LOGICAL_OR", [MASK, MASK], torch.logical_or),
    _case("EQUAL", [X, X], torch.eq),
    _case("NOT_EQUAL", [X, X], torch.ne),
    _case("LESS", [X, X], torch.lt),
    _case("LESS_EQUAL", [X, X], torch.le),
    _case("GREATER", [X, X], torch.gt),
    _case("GREATER_EQUAL", [X, X], torch.ge),
    # Making values
    _case(
        "SHAPE",
        [X],
        lambda x: torch.tensor(x.shape),
        schema.ShapeOptionsT(outType=schema.TensorType.INT64),
    ),
    _case("RANK", [X], lambda x: torch.tensor(x.ndim).int()),
    _case("RANGE", [np.array(v, np.float32) for v in (1, 7, 2)], lambda: torch.arange(1.0, 7, 2)),
    _case("FILL", [_ints([2, 3]), floats()], lambda value: value.expand(2, 3)),
    _case("ZEROS_LIKE", [X], torch.zeros_like),
    _case(
        "ONE_HOT",
        [indices(4, below=3), _ints(3), np.array(1, np.float32), np.array(0, np.float32)],
        lambda classes: functional.one_hot(classes.long(), 3).float(),
        schema.OneHotOptionsT(axis=-1),
    ),
]

# The schema gives these the option too, but LiteRT refuses to run them with it.
_NEVER_FUSED = "CONCATENATION", "L2_NORMALIZATION"


def _fused(case, name):
    options = copy.copy(case.options)
    options.fusedActivationFunction = getattr(schema.ActivationFunctionType, name)
    return replace(case, options=options, fused=name, activation=getattr(activations, name))


FUSED_CASES = [
    _fused(case, name)
    for case in CASES
    if hasattr(case.options, "fusedActivationFunction") and case.name not in _NEVER_FUSED
    for name in ("RELU", "RELU6", "RELU_N1_TO_1")
]
