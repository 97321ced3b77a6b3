"""How far below its input the output of a convolution or a pool must start, to overlap it.

Each distance follows from the loops of one kernel; `sharing` says what a distance means.

The reference kernels loop over batch, row, column and channel, and finish a value before they
write it. Most of CMSIS-NN's and esp-nn's keep that order, but read ahead: a few channels into
registers, or a part of the input into scratch. They then write just those outputs. Reading sooner
and writing later does no harm, so the reference distance holds for them. The exceptions are below.
"""

from onert_backend_tflm.builds import KernelSet
from onert_backend_tflm.kernels import esp_nn_s3
from onert_backend_tflm.kernels.cmsis_nn_convolutions import HELIUM_CHANNELS
from onert_backend_tflm.kernels.esp_nn import uses_esp_nn
from onert_backend_tflm.kernels.window import Window

_HELIUM_PIXELS = 4  # arm_nn_mat_mult_nt_t_s8 works on this many at once.


def window_distance(window: Window, kernels: KernelSet) -> int | None:
    """Return the distance, or None if no overlap is known to be safe."""
    distance = max(0, window.value_lead())
    if kernels is KernelSet.REFERENCE or window.source.is_float:
        return distance  # Both libraries leave floats to the reference kernels.
    if kernels.is_esp_nn:
        return _esp_nn(window, kernels, distance)
    if window.type == "MAX_POOL_2D":
        # It starts each pixel with a memcpy of the window's first, and the two must not overlap.
        return distance + window.pixel_size
    if window.weights is None:
        return distance
    if window.weights.data_type != "int8":
        return None  # int4 weights have kernels of their own, which are not described here.
    if window.is_grouped:
        return None  # arm_convolve_s8 goes over the whole image once for each group.
    if window.source.data_type == "int16":
        return distance
    if kernels is KernelSet.DSP:
        return _dsp_convolution(window, distance)
    return _helium_convolution(window, distance)


def _esp_nn(window: Window, kernels: KernelSet, distance: int) -> int | None:
    if kernels is KernelSet.ESP32 or not uses_esp_nn(window):
        return distance
    if window.weights is None:
        return None  # The pools of the S3 and the P4 are in assembly, which is not described here.
    return esp_nn_s3.distance(window, distance) if kernels is KernelSet.ESP32_S3 else distance


def _dsp_convolution(window: Window, distance: int) -> int | None:
    if window.type != "CONV_2D" or not _is_pointwise(window):
        return distance
    # arm_nn_mat_mult_nt_t_s8 reads the input itself, and goes over all the pixels that it is given
    # once for each two output channels. It is given the whole image, or with a stride, a row.
    if window.rows.stride == window.columns.stride == 1:
        return None
    return window.row_lead() + window.row_size


def _helium_convolution(window: Window, distance: int) -> int | None:
    batches, _, _, channels = window.source.shape
    # A depthwise convolution of one channel is handed to the full convolution's kernels.
    if window.type == "CONV_2D" or channels == 1:
        if _is_pointwise(window) or _is_one_row(window):
            # arm_nn_mat_mult_nt_t_s8 reads the input itself. It writes a channel of four pixels,
            # then reads all four again for the next: the writes are three pixels further ahead.
            return distance + (_HELIUM_PIXELS - 1) * window.pixel_size
        return distance
    is_plain = batches == 1 and channels == window.output.shape[3] and not window.is_dilated
    if is_plain and channels > HELIUM_CHANNELS:
        return None  # arm_depthwise_conv_s8_opt goes over the whole image for each block of them.
    return distance


def _is_pointwise(window: Window) -> bool:
    """Return whether arm_convolve_wrapper_s8 picks a 1x1 kernel."""
    return window.rows.taps == window.columns.taps == 1 and not window.is_dilated


def _is_one_row(window: Window) -> bool:
    """Return whether arm_convolve_wrapper_s8 picks the 1xN kernel."""
    rows, columns = window.rows, window.columns
    steps_by_words = columns.stride * window.source.shape[3] % 4 == 0
    return rows.size == rows.taps == 1 and columns.dilation == 1 and steps_by_words
