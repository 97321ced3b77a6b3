"""The scratch of CMSIS-NN's convolutions, which depends on the path that each shape takes."""

from onert_backend_tflm.builds import aligned
from onert_backend_tflm.kernels import reference_requests
from onert_backend_tflm.kernels.kernel import INT, OUTPUT, Node, Requests, require
from onert_backend_tflm.kernels.window import Axis, axes_at

HELIUM_CHANNELS = 124  # Helium's depthwise kernel works on so many channels at a time.

_INT16 = 2
_DEEP_TRANSPOSED = 16  # Above so many channels, TRANSPOSE_CONV may run as a convolution.


def _padded_windows(axis: Axis) -> int:
    """Return how many windows reach into the padding. One that reaches into both counts twice."""
    return sum(-(-padding // axis.stride) for padding in (axis.padding, axis.end_padding))


def _unless_empty(size: int) -> tuple[int, ...]:
    return (size,) if size else ()


def _columns(node: Node, values: int) -> int:
    """Return the room for unrolled int8 windows: four for Helium, two widened ones for DSP."""
    return 4 * aligned(values, 16) if node.has_helium else 2 * _INT16 * aligned(values, 4)


def _is_pointwise(node: Node, weights_depth: int) -> bool:
    is_grouped = node.shape(0, 4)[3] != weights_depth
    return not is_grouped and all(
        (axis.taps, axis.dilation, axis.padding) == (1, 1, 0) for axis in axes_at(node)
    )


def _is_one_row(node: Node, weights_depth: int) -> bool:
    """Whether Helium reads the input where it lies, and copies only the row's two padded ends."""
    rows, columns = axes_at(node)
    depth = node.shape(0, 4)[3]
    return (
        node.has_helium
        and (rows.size, rows.taps, columns.dilation, depth) == (1, 1, 1, weights_depth)
        and columns.stride * depth % 4 == 0
        and not _is_pointwise(node, weights_depth)
        and _padded_windows(columns) <= columns.out_size
    )


def _int8_convolution_scratch(node: Node, weights_depth: int) -> int:
    rows, columns = axes_at(node)
    depth = node.shape(0, 4)[3]
    if _is_one_row(node, weights_depth):
        return depth * (columns.taps + max(columns.padding, _copied_padding(columns) - 1))
    if _is_pointwise(node, weights_depth):
        return 0
    return _columns(node, rows.taps * columns.taps * depth)


def _copied_padding(axis: Axis) -> int:
    """Return how much padding the one-row kernel writes after the input. It can be too little."""
    return axis.padding if axis.is_padded_evenly else -(-axis.end_padding // axis.stride)


def one_row_flaw(node: Node) -> None:
    """Check a convolution against the assumptions of Helium's kernel for one row."""
    # A depthwise convolution of one channel runs as an ordinary one.
    weights_depth = node.shape(1, 4)[3] if node.operation.type == "CONV_2D" else 1
    is_converted = node.operation.type == "CONV_2D" or node.shape(1, 4)[3] > 1
    is_int8 = node.type(0) == node.type(1) == "int8"
    if not (is_int8 and is_converted and _is_one_row(node, weights_depth)):
        return
    _, axis = axes_at(node)
    starts_right = (axis.end_padding - 1) % axis.stride == 0
    is_right = axis.overhang > 0 and starts_right and _copied_padding(axis) == axis.end_padding
    require(
        axis.overhang == 0 or is_right,
        "CMSIS-NN's kernel for an input of height 1 misplaces its windows at this stride",
    )


def convolution(node: Node) -> Requests:
    """CONV_2D unrolls a few windows at a time into scratch."""
    requests = reference_requests.convolution(node)
    if node.type(0) == "float32":
        return requests._replace(persistent=())
    _, height, width, weights_depth = node.shape(1, 4)
    values = height * width * node.shape(0, 4)[3]
    if node.type(0) == "int8":  # Weights of int4 get the same.
        size = _int8_convolution_scratch(node, weights_depth)
    elif node.has_helium:
        size = 4 * _INT16 * aligned(values, 8)
    else:
        size = 2 * _INT16 * values
    return requests._replace(scratch=_unless_empty(size))


def depthwise(node: Node) -> Requests:
    """DEPTHWISE_CONV_2D has scratch only on its faster paths, which are for int8."""
    requests = reference_requests.depthwise(node)
    if node.type(0) == "float32":
        return requests._replace(persistent=())
    size = _int8_depthwise_scratch(node) if node.type(0) == "int8" else 0
    return requests._replace(scratch=_unless_empty(size))


def _is_plain_depthwise(node: Node) -> bool:
    """Whether it has one batch, no multiplier and no dilation, as the faster paths demand."""
    batch, _, _, depth = node.shape(0, 4)
    is_dilated = any(axis.dilation != 1 for axis in axes_at(node))
    return batch == 1 and depth == node.shape(1, 4)[3] and not is_dilated


def _int8_depthwise_scratch(node: Node) -> int:
    depth = node.shape(0, 4)[3]
    channels = node.shape(1, 4)[3]
    rows, columns = axes_at(node)
    taps = rows.taps * columns.taps
    has_int8_weights = node.type(1) == "int8"
    if node.has_helium and has_int8_weights and depth == 1 and channels > 1:
        # It runs as a convolution, on a transposed copy of its weights.
        return _int8_convolution_scratch(node, weights_depth=1) + taps * channels
    if not _is_plain_depthwise(node):
        return 0
    if node.has_helium:
        return 4 * HELIUM_CHANNELS * taps
    is_3x3 = all(axis.taps == 3 and axis.padding <= 1 for axis in (rows, columns))
    return 0 if is_3x3 and has_int8_weights else _INT16 * taps * depth


def _runs_as_convolution(transposed: Node) -> bool:
    is_dense = all(axis.stride <= 2 for axis in axes_at(transposed, values=2))
    return is_dense and transposed.shape(1, 4)[3] > _DEEP_TRANSPOSED


def transposed_convolution(node: Node) -> Requests:
    """TRANSPOSE_CONV always asks for two buffers in int8, though one may be empty."""
    requests = reference_requests.transposed_convolution(node)
    if node.type(OUTPUT) != "int8":
        return requests
    rows, columns = axes_at(node, values=2)
    channels, _, _, depth = node.shape(1, 4)
    if _runs_as_convolution(node):
        unrolled = _columns(node, rows.taps * columns.taps * depth)
        return requests._replace(scratch=(unrolled, node.count(1)))
    # A few rows of accumulators. The library does use the vertical stride for their width.
    width = (columns.size - 1) * columns.stride + max(columns.taps, rows.stride)
    height = max(rows.taps, rows.stride)
    return requests._replace(scratch=(INT * height * width * channels, 0))


def grouped_flaw(node: Node) -> None:
    """Check that a grouped convolution has a kernel that knows of groups."""
    if node.shape(0, 4)[3] != node.shape(1, 4)[3]:
        require(node.type(0) == node.type(1), "CMSIS-NN has groups only for int8 with int8 weights")


def int4_depthwise_flaw(node: Node) -> None:
    """Check that int4 weights reach no kernel that misreads them."""
    if node.type(1) != "int4":
        return
    depth = node.shape(0, 4)[3]
    if not _is_plain_depthwise(node):
        require(
            depth % 2 == 0, "CMSIS-NN misreads these int4 weights for an odd number of channels"
        )
    elif node.has_helium:
        require(depth == 1, "Helium's kernel misread such int4 weights on an emulated core")


def transposed_flaw(node: Node) -> None:
    """Check a TRANSPOSE_CONV against the assumptions of the kernel that accumulates its rows."""
    if node.type(OUTPUT) != "int8" or _runs_as_convolution(node):
        return
    rows, columns = axes_at(node, values=2)
    has_room = columns.stride <= max(columns.taps, rows.stride)
    require(has_room, "at these strides CMSIS-NN writes past the scratch that it asks for")
    # It writes the rows of a whole stride or none, and so cannot drop a part of one as padding.
    padding = rows._replace(size=node.shape(OUTPUT, 4)[1]).padding
    require(padding % rows.stride == 0, "CMSIS-NN shifts the rows at this padding and stride")
