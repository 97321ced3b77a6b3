"""esp-nn's kernels for the ESP32-S3: the path that each shape takes, its scratch and its flaws.

The size functions and the kernels choose their paths separately, and do not always agree.
"""

import enum
import math

from onert_backend_tflm.builds import aligned
from onert_backend_tflm.kernels.kernel import INT, OUTPUT, Node, Scratch, require
from onert_backend_tflm.kernels.window import Axis, Window

_VECTOR = 16  # bytes. A vector load ignores the low bits of its address.
_LANES = 8  # the int16 values of a vector
_INT16 = 2
_MARGIN = 64  # what each convolution adds, for alignment
_LEAST_VECTORIZED = 32  # Shorter runs of values are read one by one.

# Above these, a depthwise convolution copies its input a few rows at a time.
_MOST_PADDED = 40 * 1024
_MOST_WIDENED = 48 * 1024


class _Depthwise(enum.Enum):
    """What a depthwise convolution does with its input before it computes."""

    PADDED = enum.auto()  # pads it, in int8
    DEEPENED = enum.auto()  # pads it, with channels up to a whole vector
    WIDENED = enum.auto()  # turns it into int16
    WIDENED_BY_ROWS = enum.auto()
    WIDENED_AND_DEEPENED = enum.auto()
    PLAIN = enum.auto()  # nothing: this is the plain ESP32's kernel


def convolution_scratch(window: Window) -> Scratch:
    """Follow esp_nn_get_conv_scratch_size_esp32s3."""
    if window.is_pointwise_at_stride_1:
        return Scratch(pointwise_scratch(window) + _MARGIN)
    channels = window.out_depth
    sums = INT * channels
    if _unrolls(window):
        filters_and_window = (channels + 1) * aligned(window.taps * window.depth, _VECTOR)
        return Scratch(sums + filters_and_window + 2 * _VECTOR + _MARGIN)
    # It asks for two layouts of the filters and two of the input, and uses one of each at most.
    filter_row = aligned(window.columns.taps * window.depth, _VECTOR)
    filters = window.taps * aligned(window.depth, _VECTOR) + window.rows.taps * filter_row
    pixels = _padded_pixels(window) if window.has_padding else 0
    if any(_excess(axis) > 0 for axis in window.axes):
        pixels += math.prod(axis.size + max(0, _excess(axis)) for axis in window.axes)
    return Scratch(sums + channels * filters + pixels * window.depth + _MARGIN)


def pointwise_scratch(window: Window) -> int:
    """Return room for a 1x1 convolution's filters, eight pixels in int16, and a deeper input."""
    depth = aligned(window.depth, _LANES)
    pixels = window.rows.size * window.columns.size
    transposed = _INT16 * _LANES if pixels >= _LANES else 0
    deepened = pixels if depth != window.depth else 0
    return depth * (window.out_depth + transposed + deepened)


def _unrolls(window: Window) -> bool:
    """Whether it copies each window into one run, as a row of one would not fill a vector."""
    return window.columns.taps * window.depth < _VECTOR <= window.taps * window.depth


def _padded_pixels(window: Window) -> int:
    """Count the input's pixels, with as much padding after it as before it."""
    return math.prod(axis.size + 2 * axis.padding for axis in window.axes)


def _excess(axis: Axis) -> int:
    """Return the padding that esp-nn puts after an input with none before it: a stride too much."""
    return axis.out_size * axis.stride + axis.taps - 1 - axis.size


def convolution_flaw(window: Window) -> None:
    """Check that a convolution finds padding wherever its windows leave the input."""
    rows, columns = window.axes
    if _unrolls(window):
        # Dividing -1 by the stride gives 0 in C, so the one window counts as inside the input.
        is_misjudged = any(
            (axis.padding, axis.taps - axis.size) == (0, 1) and axis.stride > 1
            for axis in window.axes
        )
        require(
            not (is_misjudged and all(map(_has_a_window_taken_as_inside, window.axes))),
            "the S3's kernel reads past an input that is smaller than its filter",
        )
    elif window.has_padding:
        # A window that runs off the end of a row reads the padding that starts the next, if any.
        next_row_pads = columns.padding > 0 and rows.overhang < 0
        require(
            rows.is_padded_evenly and (columns.is_padded_evenly or next_row_pads),
            "the S3's kernel pads no more after the input than before it, and this filter and "
            "stride need more",
        )


def _has_a_window_taken_as_inside(axis: Axis) -> bool:
    first = -(-axis.padding // axis.stride)
    last = math.trunc((axis.size - axis.taps + axis.padding) / axis.stride)
    return first <= min(last, axis.out_size - 1)


def _depthwise_path(window: Window) -> _Depthwise:
    """Return the path that the size function expects."""
    depth = window.depth
    multiplier = window.out_depth // depth
    if multiplier != 1:
        return _Depthwise.WIDENED if multiplier % 4 == 0 else _Depthwise.PLAIN
    if depth % _LANES:
        return _Depthwise.WIDENED_AND_DEEPENED if depth > 3 else _Depthwise.PLAIN
    if window.rows.taps == window.columns.taps == 3:
        if depth == _LANES:
            return _Depthwise.WIDENED
        return _Depthwise.DEEPENED if depth % _VECTOR else _Depthwise.PADDED
    is_large = _widened(window, window.rows.size) > _MOST_WIDENED
    return _Depthwise.WIDENED_BY_ROWS if is_large else _Depthwise.WIDENED


def depthwise_scratch(window: Window) -> Scratch:
    """Follow esp_nn_get_depthwise_conv_scratch_size_esp32s3."""
    match _depthwise_path(window):
        case _Depthwise.PADDED:
            return _padded_depthwise(window)
        case _Depthwise.DEEPENED:
            sides = (axis.size + 2 * axis.padding + max(0, _excess(axis)) for axis in window.axes)
            pixels = window.taps + math.prod(sides) + window.out_pixels
            return Scratch(pixels * aligned(window.depth, _VECTOR) + _MARGIN)
        case _Depthwise.WIDENED:
            return Scratch(_widened(window, window.rows.size) + 2 * _VECTOR)
        case _Depthwise.WIDENED_BY_ROWS:
            return Scratch(_widened(window, window.rows.taps) + 2 * _VECTOR)
        case _Depthwise.WIDENED_AND_DEEPENED:
            depth = aligned(window.depth, _LANES)
            widened = _INT16 * depth * (window.taps + window.rows.size * window.columns.size)
            output = aligned(window.out_pixels * depth, _VECTOR)
            biases_and_rescaling = 3 * INT * depth
            return Scratch(widened + output + biases_and_rescaling + _VECTOR)
        case _Depthwise.PLAIN:
            return Scratch(2 * _VECTOR)


def _widened(window: Window, rows: int) -> int:
    """Return the bytes of a depthwise filter and of some rows of its input, in int16."""
    return _INT16 * (window.taps * window.out_depth + rows * window.columns.size * window.depth)


def _padded_depthwise(window: Window) -> Scratch:
    rows, columns = window.axes
    depth = window.depth
    weights = window.taps * depth + _VECTOR
    if _needs_no_copy(window):
        return Scratch(weights)
    height, width = (
        axis.size + (2 * axis.padding if window.has_padding else _excess(axis))
        for axis in window.axes
    )
    whole = height * width * depth
    asked = weights + (whole if whole <= _MOST_PADDED else rows.taps * width * depth)
    if not window.has_padding:
        return Scratch(asked, written=weights + whole)  # The kernel never goes by rows here.
    if rows.padding == columns.padding:
        return Scratch(asked)
    # With padding before only one axis, the kernel takes the DEEPENED path after all.
    sides = (axis.size + max(2 * axis.padding, _excess(axis)) for axis in window.axes)
    return Scratch(asked, written=weights + (math.prod(sides) + window.out_pixels) * depth)


def _needs_no_copy(window: Window) -> bool:
    return not window.has_padding and not any(map(_excess, window.axes))


def depthwise_flaw(window: Window) -> None:
    """Check a depthwise convolution against the assumptions of the paths that compute in int16."""
    path = _depthwise_path(window)
    quantization = window.source.quantization
    if path is _Depthwise.WIDENED_BY_ROWS and quantization and window.rows.overhang > 0:
        require(
            not any(quantization.zero_points),
            "on an input this large, the S3's kernel fills the rows of padding with a wrong value",
        )
    if path is _Depthwise.WIDENED:
        batch, *image = window.source.shape
        require(
            _loads_right(batch, math.prod(image)),
            f"the S3's kernel misreads a batch of images that are no multiple of {_VECTOR} bytes",
        )


def softmax_flaw(node: Node) -> None:
    """Check that a SOFTMAX looks for each row's maximum in that row."""
    if node.type(0) == node.type(OUTPUT) == "int8":
        *outer, length = node.tensor(0).shape
        require(
            _loads_right(math.prod(outer), length),
            f"the S3's kernel misreads several long rows that are no multiple of {_VECTOR} bytes",
        )


def _loads_right(count: int, length: int) -> bool:
    """Whether vector loads find each of some runs of bytes, which lie one after the other."""
    return count == 1 or length < _LEAST_VECTORIZED or length % _VECTOR == 0


def distance(window: Window, reference: int) -> int | None:
    """Return how far below its input an output must start, given the reference kernels' distance.

    Most paths read from a copy in scratch. The assembly of the convolutions finishes eight pixels
    from such a copy, or one value at a time in order.
    """
    if window.type == "CONV_2D":
        if window.is_pointwise_at_stride_1 and window.depth % _LANES:
            # It writes a channel of eight pixels, and reads their last channels again for the next.
            return reference + (_LANES - 1) * window.pixel_size
        return reference
    if _depthwise_path(window) is _Depthwise.PADDED and _needs_no_copy(window):
        return None  # Assembly whose loops are not described here reads the input itself.
    return reference
