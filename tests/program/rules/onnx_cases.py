"""A case for each ONNX operator in the table. onnxruntime runs them."""

from functools import partial

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

from tests.program.rules import activations
from tests.program.rules.case import Case, booleans, floats, indices, positive, unchanged

_OPSET = 21
_OTHER_OPSETS = {"Upsample": 9, "RMSNormalization": 23}


def load(case):
    example = case.draw(np.random.default_rng(0))
    names = [f"input{place}" for place in range(len(example))]
    outputs = [f"output{place}" for place in range(len(case.in_pytorch(example)))]
    inputs, settings = [], []
    for place, (name, array) in enumerate(zip(names, example, strict=True)):
        if place in case.drawn_places:
            data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            inputs.append(helper.make_tensor_value_info(name, data_type, array.shape))
        else:
            settings.append(numpy_helper.from_array(array, name))
    node = helper.make_node(case.name, names, outputs, **case.options)
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    model = helper.make_model_gen_version(
        helper.make_graph([node], case.name, inputs, results, settings),
        opset_imports=[helper.make_opsetid("", _OTHER_OPSETS.get(case.name, _OPSET))],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return lambda arrays: session.run(None, {names[k]: arrays[k] for k in case.drawn_places})


def case(name, inputs, compute, **attributes):
    return Case(name, inputs, compute, attributes, load)


def _activation(name, given, activation, **attributes):
    return Case(name, [given], unchanged, attributes, load, activation)


def _ints(*values):
    return np.array(values, np.int64)


def _floats(*values):
    return np.array(values, np.float32)


def _batch_norm(x, scale, bias):
    return functional.batch_norm(x, torch.tensor(_MEAN), torch.tensor(_VARIANCE), scale, bias)


def _doubled(x):
    return functional.interpolate(x, scale_factor=2)


X, WIDE, POSITIVE, MASK = floats(4, 4), floats(4, 4, low=-8, high=8), positive(4, 4), booleans(4, 4)
IMAGE, KERNEL, PER_CHANNEL = floats(1, 2, 4, 4), floats(2, 2, 3, 3), floats(2)
_MEAN, _VARIANCE = _floats(1, -1), _floats(2, 3)

# Where an operator can give an output as large as its input, its case does. Only then can a test
# tell whether it may work in place.
CASES = [
    # Views
    case("Reshape", [X, _ints(2, 8)], lambda x: x.reshape(2, 8)),
    case("Squeeze", [IMAGE, _ints(0)], torch.squeeze),
    case("Unsqueeze", [X, _ints(1)], lambda x: x.unsqueeze(1)),
    case("Flatten", [IMAGE], lambda x: x.flatten(1)),
    case("Identity", [X], unchanged),
    # Arithmetic
    case("Add", [X, X], torch.add),
    case("Sub", [X, X], torch.sub),
    case("Mul", [X, X], torch.mul),
    case("Div", [X, POSITIVE], torch.div),
    case("Pow", [POSITIVE, X], torch.pow),
    case("Max", [X, X], torch.maximum),
    case("Min", [X, X], torch.minimum),
    case("Sum", [X, X, X], lambda *terms: sum(terms)),
    case("Neg", [X], torch.neg),
    case("Abs", [X], torch.abs),
    case("Log", [POSITIVE], torch.log),
    case("Sin", [X], torch.sin),
    case("Cos", [X], torch.cos),
    case("Erf", [X], torch.erf),
    case("Floor", [X], torch.floor),
    case("Ceil", [X], torch.ceil),
    case("Round", [X], torch.round),
    case("Sign", [X], torch.sign),
    case("Cast", [X], torch.Tensor.double, to=TensorProto.DOUBLE),
    # Activations
    _activation("Relu", X, activations.RELU),
    _activation("Sigmoid", X, activations.SIGMOID),
    _activation("HardSigmoid", WIDE, activations.HARD_SIGMOID, alpha=1 / 6),
    _activation("Tanh", X, activations.TANH),
    _activation("Exp", X, activations.EXP),
    _activation("Sqrt", POSITIVE, activations.SQRT),
    _activation("Reciprocal", POSITIVE, activations.RECIPROCAL),
    _activation("Elu", X, activations.ELU),
    _activation("Softmax", X, activations.SOFTMAX),
    _activation("LogSoftmax", X, activations.LOG_SOFTMAX),
    case("Gelu", [X], functional.gelu),
    case("HardSwish", [WIDE], functional.hardswish),
    case("LeakyRelu", [X], functional.leaky_relu),
    case("PRelu", [X, X], lambda x, slope: torch.where(x < 0, x * slope, x)),
    case("Softplus", [X], functional.softplus),
    case("Clip", [WIDE, floats(high=-1), positive()], torch.clamp),
    # Products
    case("Conv", [IMAGE, KERNEL, PER_CHANNEL], partial(functional.conv2d, padding=1), pads=[1] * 4),
    case(
        "ConvTranspose",
        [IMAGE, KERNEL, PER_CHANNEL],
        partial(functional.conv_transpose2d, padding=1),
        pads=[1] * 4,
    ),
    case("Gemm", [X, X, floats(4)], lambda a, b, bias: a @ b + bias),
    case("MatMul", [X, X], torch.matmul),
    case("Einsum", [X, X], torch.matmul, equation="ij,jk->ik"),
    # Normalization
    case("BatchNormalization", [IMAGE, PER_CHANNEL, PER_CHANNEL, _MEAN, _VARIANCE], _batch_norm),
    case(
        "LayerNormalization",
        [X, floats(4), floats(4)],
        lambda x, scale, bias: functional.layer_norm(x, [4], scale, bias),
    ),
    case("RMSNormalization", [X, floats(4)], lambda x, w: functional.rms_norm(x, [4], w, 1e-5)),
    case(
        "InstanceNormalization",
        [IMAGE, PER_CHANNEL, PER_CHANNEL],
        lambda x, scale, bias: functional.instance_norm(x, weight=scale, bias=bias),
    ),
    case(
        "GroupNormalization",
        [IMAGE, PER_CHANNEL, PER_CHANNEL],
        lambda x, scale, bias: functional.group_norm(x, 1, scale, bias),
        num_groups=1,
    ),
    case("LRN", [IMAGE], lambda x: functional.local_response_norm(x, 3, 1.0), size=3, alpha=1.0),
    # Pools and reductions
    case(
        "AveragePool",
        [IMAGE],
        lambda x: functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        kernel_shape=[3, 3],
        pads=[1] * 4,
    ),
    case(
        "MaxPool",
        [IMAGE],
        lambda x: functional.max_pool2d(x, 3, 1, 1),
        kernel_shape=[3, 3],
        pads=[1] * 4,
    ),
    case("GlobalAveragePool", [IMAGE], lambda x: x.mean((2, 3), True)),
    case("GlobalMaxPool", [IMAGE], lambda x: x.amax((2, 3), True)),
    case("ReduceMean", [X, _ints(1)], lambda x: x.mean(1, True)),
    case("ReduceSum", [X, _ints(1)], lambda x: x.sum(1, True)),
    case("ReduceMax", [X, _ints(1)], lambda x: x.amax(1, True)),
    case("ReduceMin", [X, _ints(1)], lambda x: x.amin(1, True)),
    case("ArgMax", [X], lambda x: x.argmax(0, True)),
    case("ArgMin", [X], lambda x: x.argmin(0, True)),
    # Moving values
    case("Transpose", [X], torch.t),
    case("Concat", [X, X], lambda *parts: torch.cat(parts), axis=0),
    case("Split", [X], lambda x: x.chunk(2), num_outputs=2),
    case("Slice", [X, _ints(-1), _ints(-5), _ints(0), _ints(-1)], torch.flipud),
    case(
        "Pad",
        [X, _ints(1, 0, -1, 0), floats()],
        lambda x, value: torch.cat([value.expand(1, 4), x[:-1]]),
    ),
    case("Tile", [X, _ints(1, 2)], lambda x: x.tile(1, 2)),
    case("Expand", [X, _ints(2, 4, 4)], lambda x: x.expand(2, 4, 4)),
    case("Gather", [X, indices(4, below=4)], lambda x, rows: x[rows]),
    case("Where", [MASK, X, X], torch.where),
    case("DepthToSpace", [floats(1, 4, 2, 2)], torch.nn.PixelShuffle(2), blocksize=2),
    case("SpaceToDepth", [floats(1, 1, 4, 4)], torch.nn.PixelUnshuffle(2), blocksize=2),
    case("Resize", [IMAGE, _floats(), _floats(1, 1, 2, 2)], _doubled),
    case("Upsample", [IMAGE, _floats(1, 1, 2, 2)], _doubled),
    # Logic
    case("Not", [MASK], torch.logical_not),
    case("And", [MASK, MASK], torch.logical_and),
    case("Or", [MASK, MASK], torch.logical_or),
    case("Equal", [X, X], torch.eq),
    case("Less", [X, X], torch.lt),
    case("LessOrEqual", [X, X], torch.le),
    case("Greater", [X, X], torch.gt),
    case("GreaterOrEqual", [X, X], torch.ge),
    # Making values
    case("Shape", [X], lambda x: torch.tensor(x.shape)),
    case("Size", [X], lambda x: torch.tensor(x.numel())),
    case("Range", [np.array(v, np.float32) for v in (1, 7, 2)], lambda: torch.arange(1.0, 7, 2)),
    case("Constant", [], lambda: torch.tensor([1.0, 2.0]), value_floats=[1.0, 2.0]),
    case("ConstantOfShape", [_ints(2, 3)], lambda: torch.zeros(2, 3)),
    case(
        "OneHot",
        [indices(4, below=3), np.array(3, np.int32), _floats(0, 1)],
        lambda classes: functional.one_hot(classes.long(), 3).float(),
    ),
]
