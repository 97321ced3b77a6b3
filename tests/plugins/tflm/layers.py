"""Recipes for the operators with windows, weights, state or subgraphs."""

import numpy as np

from tests.plugins.tflm.networks import SAME, VALID, recipe


def _window(net, x, dilates=True):
    """Return a window's size, the output's size, and the options."""
    image = np.array(net.shape(x)[1:3])
    window = np.array(net.pick((1, 1), (3, 3), (1, net.between(2, 6)), net.rng.integers(1, 6, 2)))
    stride = net.rng.choice([1, 1, 2, 3, 4], 2)
    dilation = net.rng.choice([1, 1, 1, 1, 2], 2) if dilates else np.ones(2, int)
    reach = (window - 1) * dilation + 1
    padding = net.pick(SAME, VALID) if (reach <= image).all() else SAME
    unpadded = image - (reach - 1) if padding == VALID else image
    options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
    if dilates:
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    return window, -(-unpadded // stride), options


@recipe("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def _pool(net, name, x):
    (batch, _, _, depth), (window, size, options) = net.shape(x), _window(net, x, dilates=False)
    options |= {"filterHeight": window[0], "filterWidth": window[1]}
    return net.add(name, [x], (batch, *size, depth), "Pool2DOptions", **options)


@recipe("CONV_2D")
def _convolution(net, name, x):
    (batch, _, _, depth), (window, size, options) = net.shape(x), _window(net, x)
    groups = net.pick(1, 1, 2) if depth % 2 == 0 else 1
    channels = groups * net.pick(1, 3, 8, 70)
    weights = net.weights((channels, *window, depth // groups), 0, packable=groups == 1)
    inputs = [x, weights, net.bias(channels, per_channel=True)]
    return net.add(name, inputs, (batch, *size, channels), "Conv2DOptions", **options)


@recipe("DEPTHWISE_CONV_2D")
def _depthwise(net, name, x):
    (batch, _, _, depth), (window, size, options) = net.shape(x), _window(net, x)
    options["depthMultiplier"] = net.pick(1, 1, 3)
    channels = depth * options["depthMultiplier"]
    weights = net.weights((1, *window, channels), 3, packable=True)
    inputs = [x, weights, net.bias(channels, per_channel=True)]
    return net.add(name, inputs, (batch, *size, channels), "DepthwiseConv2DOptions", **options)


@recipe("TRANSPOSE_CONV")
def _transposed_convolution(net, name, x):
    (batch, *image, depth), channels = net.shape(x), net.between(1, 9)
    window, stride = net.rng.integers(1, 5, 2), net.rng.integers(1, 4, 2)
    shape = batch, *(image * stride), channels
    weights = net.weights((channels, *window, depth), 0)
    inputs = [net.integers(shape), weights, x, net.bias(channels, per_channel=True)]
    options = {"padding": SAME, "strideH": stride[0], "strideW": stride[1]}
    return net.add(name, inputs, shape, "TransposeConvOptions", **options)


@recipe("FULLY_CONNECTED")
def _fully_connected(net, name, x):
    (*outer, depth), units = net.shape(x), net.between(1, 40)
    per_channel = net.data_type == "int8" and net.pick(True, False)
    weights = net.weights((units, depth), 0 if per_channel else None, packable=not per_channel)
    inputs = [x, weights, net.pick(-1, net.bias(units, per_channel))]
    shape = net.pick((*outer, units), (np.prod(outer), units))
    return net.add(name, inputs, shape, "FullyConnectedOptions", keepNumDims=len(shape) > 2)


@recipe("BATCH_MATMUL")
def _batch_matmul(net, name, x):
    adj_x, adj_y, columns = net.pick(True, False), net.pick(True, False), net.between(1, 9)
    *batch, rows, inner = net.shape(x)
    if adj_x:
        rows, inner = inner, rows
    right = net.ones((*batch, columns, inner) if adj_y else (*batch, inner, columns))
    shape = *batch, rows, columns
    return net.add(name, [x, right], shape, "BatchMatMulOptions", adjX=adj_x, adjY=adj_y)


@recipe("SVDF")
def _svdf(net, name, _):
    batch, depth, units, rank, memory = (net.between(1, 9) for _ in range(5))
    state_type = net.pick("int8", "int16") if net.is_quantized else None
    inputs = [
        net.fed((batch, depth)),
        net.weights((units * rank, depth)),
        net.ones((units * rank, memory), state_type),
        net.bias(units),
        net.values((batch, units * rank * memory), state_type, isVariable=True),
    ]
    return net.add(name, inputs, (batch, units), "SVDFOptions", rank=rank)


@recipe("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(net, name, _):
    batch, steps, depth, units = (net.between(1, 9) for _ in range(4))
    cell_type = "int16" if net.is_quantized else None
    inputs = [
        net.fed((batch, steps, depth)),
        *(net.weights((units, width)) for width in [depth] * 4 + [units] * 4),
        *[-1] * 3,
        *(net.bias(units) for _ in range(4)),
        *[-1] * 2,
        net.values((batch, units), isVariable=True),
        net.values((batch, units), cell_type, 2**-11, isVariable=True),
        *[-1] * 4,
    ]
    options = "UnidirectionalSequenceLSTMOptions"
    return net.add(name, inputs, (batch, steps, units), options, fusedActivationFunction=4)


def _handle(net, variable):
    handle = net.tensor((), "resource")
    return net.op("VAR_HANDLE", [], handle, "VarHandleOptions", container="", sharedName=variable)


def _subgraph(net, build):
    """Add a subgraph, whose outputs `build` returns, and return its index."""
    outer, index = net.graph, len(net.model.subgraphs)
    net.begin_subgraph()
    net.graph.outputs = build()
    net.graph = outer
    return index


@recipe("VAR_HANDLE", "ASSIGN_VARIABLE", "READ_VARIABLE", "CALL_ONCE")
def _variable(net, _, x):
    shape, variable = net.shape(x), f"v{len(net.model.operatorCodes)}"

    def initialize():
        return net.op("ASSIGN_VARIABLE", [_handle(net, variable), net.ones(shape)], [])

    net.op("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=_subgraph(net, initialize))
    handle = _handle(net, variable)
    old = net.add("READ_VARIABLE", [handle], shape)
    net.op("ASSIGN_VARIABLE", [handle, x], [])
    return old


def _body(net, shape):
    """Return a subgraph's one output, which it makes from its one input in a few steps."""
    tensors = [net.fed(shape)]
    for _ in range(net.between(1, 3)):
        if net.data_type in ("float32", "int8"):
            tensors = net.add("ADD_N", tensors * 2, shape)  # It has scratch.
        tensors = net.add("RESHAPE", tensors, shape)
    return tensors


@recipe("IF")
def _if(net, name, x):
    shape = net.shape(x)
    then = _subgraph(net, lambda: _body(net, shape))
    otherwise = then if net.pick(True, False) else _subgraph(net, lambda: _body(net, shape))
    options = {"thenSubgraphIndex": then, "elseSubgraphIndex": otherwise}
    (once,) = net.add(name, [net.fed((1,), "bool"), x], shape, "IfOptions", **options)
    return net.add(name, [net.fed((1,), "bool"), once], shape, "IfOptions", **options)


@recipe("WHILE")
def _while(net, name, x):
    shape = net.shape(x)

    def never():
        net.fed(shape)
        return net.op("LOGICAL_NOT", [net.constant(np.ones(1, bool))], [net.values((1,), "bool")])

    condition, body = _subgraph(net, never), _subgraph(net, lambda: _body(net, shape))
    options = {"condSubgraphIndex": condition, "bodySubgraphIndex": body}
    return net.add(name, [x], shape, "WhileOptions", **options)
