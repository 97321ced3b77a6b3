"""What the reference kernels ask for in `Prepare`."""

from onert_backend import Operand
from onert_backend_tflm.kernels.checks import LSTM_CELL, QUANTIZED
from onert_backend_tflm.kernels.kernel import (
    INT,
    OUTPUT,
    Node,
    Requests,
    Struct,
    bytes_of,
    channels_of,
    int_array,
)

_INT64 = 8
_SOFTMAX_TABLE = 513 * 2  # an int16 lookup table

# Structures that a kernel takes only in `Prepare`, and only for quantized values.
_ADD_N_DATA = 40
_CUMSUM_DATA = 36
_LOG_SOFTMAX_DATA = Struct(28, 40)
_MATMUL_QUANTIZATION = 28

_EMBEDDING_DATA = Struct(8, 16)


def rescaling(channels: int) -> tuple[int, int]:
    """Return the buffers for a multiplier and a shift for each channel."""
    return INT * channels, INT * channels


def _unpacked_weights(node: Node) -> tuple[int, ...]:
    return (node.count(1),) if node.type(1) == "int4" else ()


def convolution(node: Node) -> Requests:
    """CONV_2D keeps its multipliers even for floats."""
    channels = node.shape(1, 4)[0]
    return Requests(rescaling(channels), _unpacked_weights(node), reopened=(0, 1, OUTPUT))


def depthwise(node: Node) -> Requests:
    """DEPTHWISE_CONV_2D is the same, with the channels last in its weights."""
    channels = node.shape(1, 4)[3]
    return Requests(rescaling(channels), _unpacked_weights(node), reopened=(0, 1, OUTPUT))


def transposed_convolution(node: Node) -> Requests:
    """TRANSPOSE_CONV accumulates its whole output in wider integers."""
    persistent = rescaling(node.shape(1, 4)[0])
    if node.type(OUTPUT) == "float32":
        return Requests(persistent)
    accumulator = INT if node.type(OUTPUT) == "int8" else _INT64
    scratch = [accumulator * node.count(OUTPUT)]
    bias = node.optional(3)
    if node.type(OUTPUT) == "int16" and bias and bias.data_type == "int16":
        scratch.append(_INT64 * node.count(3))
    return Requests(persistent, tuple(scratch), reopened=(1, 2, 3, OUTPUT))


def fully_connected(node: Node) -> Requests:
    """FULLY_CONNECTED keeps multipliers only if it has several scales."""
    channels = channels_of(node.tensor(1)) if node.type(0) in QUANTIZED else 0
    return Requests(rescaling(channels) if channels > 1 else (), _unpacked_weights(node))


def batch_matmul(node: Node) -> Requests:
    """BATCH_MATMUL keeps a transposed copy of each input that is not laid out as it likes."""
    options = node.operation.options
    persistent = [_MATMUL_QUANTIZATION] if node.type(0) in QUANTIZED else []
    if options.get("adj_x"):
        persistent += _tensor_copy(node, node.tensor(0))
    if not options.get("adj_y"):
        persistent += _tensor_copy(node, node.tensor(1))
    return Requests((*persistent, *reshaping(node).persistent))


def _tensor_copy(node: Node, operand: Operand) -> list[int]:
    return [node.build.records.tensor, int_array(len(operand.shape)), bytes_of(operand)]


def reshaping(node: Node) -> Requests:
    """A kernel that works out its output's shape first copies the file's, which is read-only."""
    return Requests((int_array(len(node.tensor(OUTPUT).stored_shape)),))


def embedding_lookup(node: Node) -> Requests:
    """EMBEDDING_LOOKUP works out its output's shape."""
    return Requests((*reshaping(node).persistent, _EMBEDDING_DATA.size(node.build)))


def reduction(node: Node) -> Requests:
    """A reduction keeps an index for each dimension, and one for each axis that it reduces."""
    scratch = INT * len(node.tensor(0).shape), INT * node.count(1)
    reopened = (0, 1, OUTPUT) if node.type(0) == "int8" else (0, 1)
    return Requests(scratch=scratch, reopened=reopened)


def summation(node: Node) -> Requests:
    """MEAN and SUM also accumulate quantized values in int32."""
    requests = reduction(node)
    if node.type(0) not in QUANTIZED:
        return requests
    return requests._replace(scratch=(INT * node.count(OUTPUT), *requests.scratch))


def add_n(node: Node) -> Requests:
    """ADD_N lists the addresses of its inputs."""
    persistent = (_ADD_N_DATA,) if node.type(0) == "int8" else ()
    return Requests(persistent, (node.build.pointer_size * len(node.inputs),))


def cumsum(node: Node) -> Requests:
    """CUMSUM has data only for int8."""
    return Requests((_CUMSUM_DATA,) if node.type(0) == "int8" else ())


def log_softmax(node: Node) -> Requests:
    """LOG_SOFTMAX has data only for int8."""
    return Requests((_LOG_SOFTMAX_DATA.size(node.build),) if node.type(0) == "int8" else ())


def softmax(node: Node) -> Requests:
    """SOFTMAX tabulates exp(x) and 1 / (1 + x) for int16."""
    return Requests((_SOFTMAX_TABLE, _SOFTMAX_TABLE) if node.type(0) == "int16" else ())


def mirror_pad(node: Node) -> Requests:
    """MIRROR_PAD lists the strides of its input and of its output."""
    strides = INT * len(node.tensor(0).shape)
    return Requests(scratch=(strides, strides))


def first_input_twice(_: Node) -> Requests:
    """CONCATENATION and TANH open their first input twice."""
    return Requests(reopened=(0,))


def svdf(node: Node) -> Requests:
    """SVDF accumulates for each filter, and in int8 for each output too."""
    batch = node.shape(0, 2)[0]
    filters = node.shape(1, 2)[0]
    outputs = (INT * node.count(OUTPUT),) if node.type(0) == "int8" else ()
    return Requests(scratch=(INT * batch * filters, *outputs))


def lstm(node: Node) -> Requests:
    """UNIDIRECTIONAL_SEQUENCE_LSTM works in four buffers like its cell state."""
    return Requests(scratch=(bytes_of(node.tensor(LSTM_CELL)),) * 4)
