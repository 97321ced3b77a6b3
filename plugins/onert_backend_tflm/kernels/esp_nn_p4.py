"""esp-nn's kernels for the ESP32-P4: the path that each shape takes, its scratch and its flaws."""

import enum

from onert_backend_tflm.builds import aligned
from onert_backend_tflm.kernels.esp_nn_s3 import pointwise_scratch
from onert_backend_tflm.kernels.kernel import INT, Scratch, require
from onert_backend_tflm.kernels.window import Window

_VECTOR = 16  # bytes
_MARGIN = 32  # what each convolution adds, for alignment
_CACHE_BUDGET = 32 * 1024  # L1D_BUDGET, which bounds a tile of the input and all else in scratch
_MOST_DEPTHWISE_CHANNELS = 256


class _Path(enum.Enum):
    """How a convolution finds enough values in one run to fill a vector."""

    POINTWISE = enum.auto()
    DIRECT = enum.auto()  # A row of its window has them, and there is no padding before it.
    UNROLLED = enum.auto()  # It copies each window into one run.
    TILED = enum.auto()  # It copies rows of the input, padded, and with a vector for each pixel.
    PLAIN = enum.auto()  # It does not: this is the plain ESP32's kernel.


def _path(window: Window) -> _Path:
    if window.is_pointwise_at_stride_1:
        return _Path.POINTWISE
    if not window.has_padding and window.columns.taps * window.depth >= _VECTOR:
        return _Path.DIRECT
    if window.taps * window.depth >= _VECTOR:
        return _Path.UNROLLED
    return _Path.TILED if window.has_padding else _Path.PLAIN


def convolution_scratch(window: Window) -> Scratch:
    """Follow esp_nn_get_conv_scratch_size_esp32p4."""
    sums = INT * window.out_depth
    filters = window.taps * aligned(window.depth, _VECTOR) * window.out_depth
    match _path(window):
        case _Path.POINTWISE if window.depth < _VECTOR:
            return Scratch(sums + filters + 2 * _VECTOR + _MARGIN)
        case _Path.POINTWISE:
            return Scratch(pointwise_scratch(window) + _MARGIN)
        case _Path.DIRECT:
            return Scratch(sums + filters + _MARGIN)
        case _Path.UNROLLED:
            return Scratch(sums + window.taps * window.depth + _MARGIN)
        case _Path.TILED:
            return _tiled(window, sums, filters)
        case _Path.PLAIN:
            pixels = window.rows.size * window.columns.size
            return Scratch(sums + filters + pixels * _VECTOR + _MARGIN)


def _tiled(window: Window, sums: int, filters: int) -> Scratch:
    """The size function overlooks the vector for each pixel, unless the input is large without."""
    rows, columns = window.axes
    height = rows.size + 2 * rows.padding
    width = columns.size + 2 * columns.padding
    row = width * _VECTOR
    budget = _CACHE_BUDGET - sums - filters
    most_out_rows = (budget // row - rows.taps) // rows.stride + 1

    def tile(out_rows: int) -> int:
        return ((min(out_rows, rows.out_size) - 1) * rows.stride + rows.taps) * row

    asked = height * width * window.depth
    if sums + asked > _CACHE_BUDGET:
        asked = tile(max(1, most_out_rows)) + 2 * rows.padding * row
    # The kernel takes all the rows at once if they fit, and also if not even one window's do.
    is_whole = height * row <= budget or most_out_rows < 1
    written = tile(rows.out_size if is_whole else most_out_rows) + rows.padding * row
    return Scratch(sums + filters + asked + _MARGIN, written=sums + filters + written)


def convolution_flaw(window: Window) -> None:
    """Check a convolution against the assumptions of the kernel that reads its input directly."""
    rows = window.rows
    if _path(window) is _Path.DIRECT and rows.end_padding:
        require(
            rows.taps == 3,
            "the P4's kernel gets the last row wrong at this padding, unless the filter is 3 high",
        )


def depthwise_flaw(window: Window) -> None:
    """Check that a depthwise convolution fits the kernel's table of biases, or does not use it."""
    require(
        window.depth <= _MOST_DEPTHWISE_CHANNELS or window.out_depth != window.depth,
        f"the P4's kernel leaves out the bias and the input's zero point above "
        f"{_MOST_DEPTHWISE_CHANNELS} channels",
    )
