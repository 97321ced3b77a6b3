"""CMSIS-NN's kernels, where they differ from the reference ones. They exist only for 32 bits.

The figures are for a build by GCC with KERNELS_OPTIMIZED_FOR_SPEED, which is the default.
Built by Arm Compiler 6, the convolutions ask for other amounts of scratch.
"""

from onert_backend.targets import Storage
from onert_backend_tflm.kernels import checks, reference, reference_requests
from onert_backend_tflm.kernels import cmsis_nn_convolutions as convolutions
from onert_backend_tflm.kernels.checks import symmetric_int16
from onert_backend_tflm.kernels.kernel import (
    INT,
    OUTPUT,
    Node,
    Requests,
    channels_of,
    require,
)
from onert_backend_tflm.kernels.reference import tuned

_LSTM_MATRICES = 8


def _fully_connected(node: Node) -> Requests:
    multipliers = reference_requests.fully_connected(node).persistent
    weights = node.tensor(1)
    output = node.tensor(OUTPUT)
    bias = node.optional(2)
    if (node.type(0), weights.data_type) != ("int8", "int8"):
        require(not multipliers, f"{node.type(0)} values cannot have weights scaled per channel")
        return Requests()
    require(bool(weights.shape and output.shape), "its weights and output cannot be scalars")
    one_per_unit = INT * output.shape[-1]
    if len(output.shape) > 2 and weights.shape[-1] % 4 == 0:
        # It runs as a 1x1 convolution, which wants a multiplier and a shift for each channel.
        return Requests(multipliers, () if channels_of(weights) > 1 else (2 * one_per_unit,))
    if not node.has_helium:
        return Requests(multipliers)
    # Helium wants the sum of each row of weights, which is worked out once if it can be.
    if all(operand.storage is not Storage.NONE for operand in (weights, bias) if operand):
        return Requests((*multipliers, one_per_unit))
    return Requests(multipliers, (one_per_unit,))


def _batch_matmul(node: Node) -> Requests:
    requests = reference_requests.batch_matmul(node)
    require(2 <= len(node.tensor(OUTPUT).shape) <= 4, "its output must have 2 to 4 dimensions")
    if node.has_helium and node.type(0) == "int8":
        return requests._replace(scratch=(INT * node.tensor(OUTPUT).shape[-1],))
    return requests


def _average_pool(node: Node) -> Requests:
    accumulates = node.type(0) in checks.QUANTIZED and not node.has_helium
    scratch = (INT * node.shape(0, 4)[3],) if accumulates else ()
    return Requests(scratch=scratch, reopened=(0, OUTPUT))


def _svdf(node: Node) -> Requests:
    requests = reference_requests.svdf(node)
    if node.has_helium and node.type(0) == "int8":
        return requests._replace(persistent=(INT * node.shape(1, 2)[0],))
    return requests


def _lstm(node: Node) -> Requests:
    requests = reference_requests.lstm(node)
    if node.type(0) == "float32":
        return requests
    accumulator = INT if node.type(0) == "int8" else 2 * INT
    row_sums = accumulator * node.shape(checks.LSTM_HIDDEN, 2)[1]
    return Requests((row_sums,) * _LSTM_MATRICES, requests.scratch[:3])


def _int8_up_to_4d(node: Node) -> None:
    too_deep = node.type(0) == "int8" and len(node.tensor(0).shape) > 4
    require(not too_deep, "CMSIS-NN takes at most 4 dimensions in int8")


def _up_to_4d(node: Node) -> None:
    require(len(node.tensor(OUTPUT).shape) <= 4, "CMSIS-NN takes at most 4 dimensions")


KERNELS = {
    **reference.KERNELS,
    **tuned("ADD", symmetric_int16),
    **tuned("AVERAGE_POOL_2D", data=36, prepare=_average_pool),
    **tuned("BATCH_MATMUL", data=36, prepare=_batch_matmul),
    **tuned(
        "CONV_2D",
        symmetric_int16,
        flaws=(convolutions.one_row_flaw, convolutions.grouped_flaw),
        data=60,
        prepare=convolutions.convolution,
    ),
    **tuned(
        "DEPTHWISE_CONV_2D",
        symmetric_int16,
        flaws=(convolutions.one_row_flaw, convolutions.int4_depthwise_flaw),
        data=60,
        prepare=convolutions.depthwise,
    ),
    **tuned(
        "FULLY_CONNECTED",
        symmetric_int16,
        flaws=(checks.wide_bias,),
        data=72,
        prepare=_fully_connected,
    ),
    **tuned("MAXIMUM", _up_to_4d),
    **tuned("MAX_POOL_2D", data=36),
    **tuned("MINIMUM", _up_to_4d),
    **tuned("PAD", flaws=(_int8_up_to_4d,)),
    **tuned("PADV2", flaws=(_int8_up_to_4d,)),
    **tuned("SOFTMAX", data=64),
    **tuned("SVDF", data=40, prepare=_svdf),
    **tuned("TRANSPOSE", flaws=(_int8_up_to_4d,)),
    **tuned(
        "TRANSPOSE_CONV",
        flaws=(convolutions.transposed_flaw,),
        data=76,
        prepare=convolutions.transposed_convolution,
    ),
    **tuned("UNIDIRECTIONAL_SEQUENCE_LSTM", data=912, prepare=_lstm),
}
