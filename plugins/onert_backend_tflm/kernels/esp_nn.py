"""Espressif's kernels, where they differ from the reference ones. They exist only for 32 bits.

esp-tflite-micro wraps esp-nn, which computes only in int8. The wrappers are the same on every
chip. The library is taken to be built with CONFIG_NN_OPTIMIZED, which is the default.
"""

from collections.abc import Callable
from typing import TypeAlias

from onert_backend_tflm.kernels import checks, esp_nn_p4, esp_nn_s3, reference, reference_requests
from onert_backend_tflm.kernels.kernel import (
    INT,
    OUTPUT,
    Check,
    Kernel,
    Node,
    Requests,
    Scratch,
    channels_of,
    require,
)
from onert_backend_tflm.kernels.reference import tuned
from onert_backend_tflm.kernels.window import Window, window_at

_Sizing: TypeAlias = Callable[[Window], Scratch]


def _with_scratch(requests: Requests, scratch: Scratch) -> Requests:
    if scratch.asked <= 0:
        return requests
    overrun = max(0, scratch.written - scratch.asked)
    return requests._replace(scratch=(*requests.scratch, scratch.asked), overrun=overrun)


def _sized_by(sizing: _Sizing, prepare: Callable[[Node], Requests]) -> Callable[[Node], Requests]:
    """Add esp-nn's scratch. The wrappers ask for it even where they go on to use no esp-nn."""

    def sized(node: Node) -> Requests:
        if node.type(0) != "int8":
            return prepare(node)
        window = window_at(node)
        scratch = sizing(window)
        return _with_scratch(
            prepare(node), scratch if uses_esp_nn(window) else Scratch(scratch.asked)
        )

    return sized


def uses_esp_nn(window: Window) -> bool:
    """Return whether the wrappers hand a convolution or a pool on, or run the reference kernel."""
    has_packed_weights = window.weights is not None and window.weights.data_type != "int8"
    return window.source.data_type == "int8" and not (has_packed_weights or window.is_dilated)


def _in_esp_nn(flaw: Callable[[Window], None]) -> Check:
    """Return the check for a flaw of a convolution that only esp-nn's own kernels have."""

    def check(node: Node) -> None:
        if node.type(0) == "int8" and uses_esp_nn(window := window_at(node)):
            flaw(window)

    return check


def _ungrouped(window: Window) -> None:
    """The wrapper halts on groups, or with NDEBUG takes the filters' depth for the input's."""
    require(not window.is_grouped, "esp-tflite-micro has no groups in int8, unless it is dilated")


def _biased(node: Node) -> None:
    """The wrappers assert that there is a bias."""
    if node.type(0) == node.type(1) == "int8":
        require(node.optional(2) is not None, "esp-tflite-micro halts unless it has a bias")


def _one_scale_in_int16(node: Node) -> None:
    is_per_channel = node.type(0) == "int16" and channels_of(node.tensor(1)) > 1
    require(not is_per_channel, "esp-tflite-micro ignores scales per channel in int16")


def _softmax(node: Node) -> Requests:
    """SOFTMAX keeps an int32 for each value along the last axis, and asks by the second axis."""
    requests = reference_requests.softmax(node)
    if not node.type(0) == node.type(OUTPUT) == "int8":
        return requests
    shape = node.tensor(0).shape
    require(len(shape) > 1, "esp-tflite-micro needs at least 2 dimensions in int8")
    return _with_scratch(requests, Scratch(asked=INT * shape[1], written=INT * shape[-1]))


def _convolution(
    name: str, sizing: _Sizing | None = None, *flaws: Callable[[Window], None]
) -> dict[str, Kernel]:
    prepare = reference.KERNELS[name].prepare
    assert prepare is not None
    return tuned(
        name,
        _biased,
        flaws=tuple(map(_in_esp_nn, (_ungrouped, *flaws))),
        data=60,
        prepare=_sized_by(sizing, prepare) if sizing else prepare,
    )


ESP32 = {
    **reference.KERNELS,
    **_convolution("CONV_2D"),
    **_convolution("DEPTHWISE_CONV_2D"),
    **tuned("FULLY_CONNECTED", flaws=(checks.wide_bias, _one_scale_in_int16)),
    **tuned("SOFTMAX", data=64, prepare=_softmax),
}

ESP32_S3 = {
    **ESP32,
    **_convolution("CONV_2D", esp_nn_s3.convolution_scratch, esp_nn_s3.convolution_flaw),
    **_convolution("DEPTHWISE_CONV_2D", esp_nn_s3.depthwise_scratch, esp_nn_s3.depthwise_flaw),
    "SOFTMAX": ESP32["SOFTMAX"]._replace(flaws=(esp_nn_s3.softmax_flaw,)),
}

ESP32_P4 = {
    **ESP32,
    **_convolution("CONV_2D", esp_nn_p4.convolution_scratch, esp_nn_p4.convolution_flaw),
    **_convolution("DEPTHWISE_CONV_2D", None, esp_nn_p4.depthwise_flaw),
}
