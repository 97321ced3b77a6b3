"""What kernels demand of an operation, beyond the type and rank of its main input."""

import math

from onert_backend import Operand
from onert_backend.targets import Storage
from onert_backend_tflm.kernels.kernel import (
    OUTPUT,
    CannotRunError,
    Check,
    Kernel,
    Node,
    channels_of,
    require,
)

QUANTIZED = ("int8", "int16")

_MAX_CONCATENATED = 10
_POOL_SCALE_TOLERANCE = 1e-6
_OUTPUT_SCALE_TOLERANCE = 1e-3

_WEIGHT_TYPES = {"float32": ("float32",), "int8": ("int8", "int4"), "int16": ("int8",)}
_QUANTIZE_RESULTS = {
    "float32": ("int8", "int16"),
    "int8": ("int8", "uint8", "int16", "int32"),
    "uint8": ("int8",),
    "int16": ("int8", "int16", "int32"),
    "int32": ("int8", "int16"),
}
# The scale and zero point of the output, by the types of input and output.
_SOFTMAX_RESULTS = {
    ("int8", "int8"): (2**-8, -128),
    ("int8", "int16"): (2**-16, -32768),
    ("int16", "int16"): (2**-15, 0),
}

# Among an LSTM's 24 inputs.
LSTM_WEIGHTS = range(1, 9)
LSTM_BIASES = range(12, 16)
LSTM_HIDDEN = 18
LSTM_CELL = 19
_LSTM_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)


def check(kernel: Kernel, node: Node) -> None:
    """Raise CannotRunError unless the kernel can run the operation."""
    if kernel.types is not None:
        subject = node.tensor(kernel.subject)
        _check_type(subject, kernel.types)
        if node.outputs:
            _check_type(node.outputs[0], kernel.results or (subject.data_type,))
    if kernel.max_rank is not None:
        subject = node.tensor(kernel.subject)
        if len(subject.shape) > kernel.max_rank:
            raise CannotRunError(f'"{subject.name}" has more than {kernel.max_rank} dimensions')
    if not node.operation.custom:
        require(not node.operation.custom_options, "it is builtin, yet has custom options")
    for operand in map(node.tensor, kernel.constants):
        require(operand.storage is not Storage.NONE, f'"{operand.name}" must be a constant')
    for further_check in kernel.checks:
        further_check(node)
    for output in node.outputs:
        if 0 in output.shape and output.shape != (0,):
            raise CannotRunError(f'its output "{output.name}" has a dimension of 0')


def flaw_of(kernel: Kernel, node: Node) -> str | None:
    """Say why the kernel's results would be wrong with no error, if they would."""
    try:
        for flaw in (*kernel.flaws, *(() if kernel.resizes_output else (true_shapes,))):
            flaw(node)
    except CannotRunError as error:
        return f"its results would be wrong, as {error}"
    return None


def true_shapes(node: Node) -> None:
    """Check that the file has the outputs' true shapes, since the kernel takes them on trust."""
    for output in node.outputs:
        # Detections are written from the start of their tensors, whatever the shapes.
        is_roomy = node.operation.custom and math.prod(output.stored_shape) >= math.prod(
            output.shape
        )
        require(
            output.stale_shape is None or is_roomy,
            f'the file gives "{output.name}" the shape {list(output.stored_shape)}, and it is '
            f"{list(output.shape)}. optimize stores the true shapes",
        )


def unpadded(node: Node) -> None:
    """Check that a SPACE_TO_BATCH_ND adds nothing. Its kernel never sets the value to add."""
    require(
        node.count(OUTPUT) <= node.count(0),
        "it pads with a byte of the arena that nothing sets. optimize pads with a PAD instead",
    )


def typed(slot: int, *types: str) -> Check:
    """Return the check that a tensor is of one of some types."""
    return lambda node: _check_type(node.tensor(slot), types)


def _check_type(operand: Operand, types: tuple[str, ...]) -> None:
    if operand.data_type not in types:
        *others, last = types
        choice = f"{', '.join(others)} or {last}" if others else last
        raise CannotRunError(f'"{operand.name}" is {operand.data_type}, and must be {choice}')


def _scale_and_zero(operand: Operand) -> tuple[float, int]:
    if operand.quantization is None or not channels_of(operand):
        return 0.0, 0
    return operand.quantization.scales[0], operand.quantization.zero_points[0]


def alike(node: Node) -> None:
    """Check that two inputs have one type."""
    _check_type(node.tensor(1), (node.type(0),))


def symmetric_int16(node: Node) -> None:
    """Check that no int16 tensor has a zero point."""
    for operand in (*node.inputs, *node.outputs):
        if operand and operand.data_type == "int16" and _scale_and_zero(operand)[1]:
            raise CannotRunError(f'the zero point of "{operand.name}" must be 0 in int16')


def plain_int32(node: Node) -> None:
    """Check that int32 inputs are not quantized."""
    if node.type(0) == "int32":
        quantized = channels_of(node.tensor(0)) or channels_of(node.tensor(1))
        require(not quantized, "it cannot take quantized int32")


def no_activation(node: Node) -> None:
    """Check that no activation is fused."""
    activation = node.operation.options.get("activation", "NONE")
    require(activation == "NONE", f"it cannot have a fused {activation}")


def weights(node: Node, values: int = 0) -> None:
    """Check that the weights, which are input 1, go with the values that they multiply."""
    if node.type(1) not in _WEIGHT_TYPES[node.type(values)]:
        raise CannotRunError(
            f"it is hybrid, with {node.type(1)} weights for {node.type(values)} values"
        )


def convolution(node: Node, values: int = 0) -> None:
    """Check the tensors of any kind of convolution."""
    weights(node, values)
    for slot in (values, 1, OUTPUT):
        node.shape(slot, 4)
    if node.type(values) in QUANTIZED:
        node.quantization(values)
        node.quantization(1)


def transposed_convolution(node: Node) -> None:
    """Check a TRANSPOSE_CONV, whose values come after its weights."""
    convolution(node, values=2)
    require(node.type(1) != "int4", "it cannot take int4 weights")


def wide_bias(node: Node) -> None:
    """Check the bias of a kernel that, for int16, reads it as int64 whatever it is."""
    if node.type(0) == "int16" and (bias := node.optional(2)):
        _check_type(bias, ("int64",))


def fully_connected(node: Node) -> None:
    """Check the weights of a FULLY_CONNECTED."""
    weights(node)
    if node.type(1) == "int4":
        require(channels_of(node.tensor(1)) <= 1, "int4 weights cannot have a scale per channel")


def prelu(node: Node) -> None:
    """Check the slopes, and the rank, which only the kernel for floats limits."""
    weights(node)
    too_deep = node.type(0) == "float32" and len(node.tensor(0).shape) > 4
    require(not too_deep, "it takes at most 4 dimensions in float32")


def concatenation(node: Node) -> None:
    """Check that the inputs are few, and need no conversion."""
    require(len(node.inputs) <= _MAX_CONCATENATED, f"it has over {_MAX_CONCATENATED} inputs")
    for slot in range(len(node.inputs)):
        _check_type(node.tensor(slot), (node.type(OUTPUT),))
        same_quantization(node, slot)


def same_quantization(node: Node, slot: int = 0) -> None:
    """Check that an int8 input is quantized as the output is."""
    operand = node.tensor(slot)
    output = node.tensor(OUTPUT)
    if operand.data_type == "int8" and _scale_and_zero(operand) != _scale_and_zero(output):
        raise CannotRunError(f'"{operand.name}" must have the scale and zero point of the output')


def pad_value(node: Node) -> None:
    """Check the value to pad with, if there is one."""
    if value := node.optional(2):
        _check_type(value, (node.type(0),))
        same_quantization(node, 2)


def pool(node: Node) -> None:
    """Check that a pool need not requantize."""
    node.shape(0, 4)
    if node.type(0) in QUANTIZED:
        (scale, zero), (new_scale, new_zero) = (
            _scale_and_zero(node.tensor(slot)) for slot in (0, OUTPUT)
        )
        same = abs(scale - new_scale) <= _POOL_SCALE_TOLERANCE and zero == new_zero
        require(same, "its input must have the scale and zero point of the output")


def quantize(node: Node) -> None:
    """Check that QUANTIZE has this conversion."""
    _check_type(node.tensor(OUTPUT), _QUANTIZE_RESULTS[node.type(0)])
    require(len(node.quantization(OUTPUT).scales) == 1, "its output must have one scale")


def softmax(node: Node) -> None:
    """Check that the output has the one quantization that the kernel writes."""
    types = node.type(0), node.type(OUTPUT)
    if types != ("float32", "float32"):
        require(types in _SOFTMAX_RESULTS, f"it cannot turn {types[0]} into {types[1]}")
        _check_output(node, *_SOFTMAX_RESULTS[types], tolerance=_OUTPUT_SCALE_TOLERANCE)


def log_softmax(node: Node) -> None:
    """Check that the output has the one quantization that the kernel writes."""
    if node.type(0) == "int8":
        _check_output(node, 2**-4, 127)


def logistic(node: Node) -> None:
    """Check that the output has the one quantization that the kernel writes."""
    tanh(node)
    if node.type(0) == "int8":
        zero_point = _scale_and_zero(node.tensor(OUTPUT))[1]
        require(zero_point == -128, "its output must have a zero point of -128")


def tanh(node: Node) -> None:
    """Check that the output has the one quantization that the kernel writes."""
    if node.type(0) == "int16":
        _check_output(node, 2**-15, 0, tolerance=_OUTPUT_SCALE_TOLERANCE)


def _check_output(node: Node, scale: float, zero_point: int, tolerance: float = 0) -> None:
    found_scale, found_zero = _scale_and_zero(node.tensor(OUTPUT))
    if found_zero != zero_point or not math.isclose(found_scale, scale, rel_tol=tolerance):
        raise CannotRunError(
            f"its output must have a scale of 1/{1 / scale:.0f} and a zero point of {zero_point}"
        )


def resize_bilinear(node: Node) -> None:
    """Check that the options do not contradict each other."""
    options = node.operation.options
    both = options.get("half_pixel_centers") and options.get("align_corners")
    require(not both, "it cannot have both half_pixel_centers and align_corners")


def strided_slice(node: Node) -> None:
    """Check that no axis is added: the kernel ignores the mask that asks for that."""
    dropped = node.operation.options.get("shrink_axis_mask", 0).bit_count()
    adds_axes = len(node.tensor(OUTPUT).shape) > max(len(node.tensor(0).shape) - dropped, 0)
    require(not adds_axes, "it cannot add axes")


def svdf(node: Node) -> None:
    """Check the weights and the state of an SVDF."""
    _check_type(node.tensor(1), (node.type(0),))
    _check_type(node.tensor(2), QUANTIZED if node.type(0) == "int8" else ("float32",))
    require(node.tensor(4).is_variable, "its state must be a variable tensor")


def lstm(node: Node) -> None:
    """Check that an LSTM is of the plain kind."""
    weights(node)
    require(len(node.inputs) == 24, "it must list 24 inputs")
    require(all(map(node.optional, (*LSTM_WEIGHTS, *LSTM_BIASES))), "it must have all four gates")
    require(
        not any(map(node.optional, _LSTM_EXTRAS)),
        "it cannot have peepholes, a projection or layer normalization",
    )
    _check_type(node.tensor(LSTM_CELL), ("float32", "int16"))
    is_kept = node.tensor(LSTM_HIDDEN).is_variable and node.tensor(LSTM_CELL).is_variable
    require(is_kept, "its state must be in variable tensors")
