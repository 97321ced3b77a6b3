"""The shapes that onnxruntime's kernels give, where inference gives others or none.

A rule takes the inferred outputs and returns them mended. The rules for onnxruntime's own
operators are in contrib.py.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx

from onert_backend.formats.onnx import contrib
from onert_backend.formats.onnx.facts import (
    UNBOUNDED,
    Dim,
    Intervals,
    MismatchError,
    NodeCall,
    TensorFact,
    at_most,
    between,
    product,
)

_FIRST_OPSET_WITH_ROI = 11


def _resize(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """The kernel multiplies in float32, where 100 times 1.3 is 130. Inference makes it 129."""
    axes = list(call[0].dims)
    resized = call.attribute("axes", range(len(axes)))
    has_roi = call.name == "Resize" and call.opset >= _FIRST_OPSET_WITH_ROI
    factors = call.optional(2 if has_roi else 1)
    sizes = call.optional(3)
    scales = factors.entries() if factors else [(s, s) for s in call.attribute("scales", ())]
    if scales:
        new = [_scaled(axes[axis], *scale) for axis, scale in zip(resized, scales, strict=True)]
    elif sizes is None:
        return inferred
    else:
        new = [between(*size) for size in sizes.entries()]
        policy = call.attribute("keep_aspect_ratio_policy", b"stretch")
        if policy != b"stretch":
            new = _in_proportion([axes[axis] for axis in resized], new, policy)
    for axis, size in zip(resized, new, strict=True):
        axes[axis] = size
    return [TensorFact(call[0].element, tuple(axes))]


def _scaled(axis: Dim, least: float, most: float) -> Dim:
    size = float(np.float32(axis.size or 0) * np.float32(most))
    return Dim(int(size), axis.exact and least == most) if math.isfinite(size) else UNBOUNDED


def _in_proportion(old: list[Dim], new: list[Dim], policy: bytes) -> list[Dim]:
    if not all(axis.exact for axis in (*old, *new)):
        return new if policy == b"not_larger" else [UNBOUNDED] * len(new)
    before, after = (np.array([axis.size for axis in axes], np.float32) for axes in (old, new))
    scale = (after / before).min() if policy == b"not_larger" else (after / before).max()
    return [Dim(math.floor(float(size) + 0.5)) for size in before * scale]


def _pool(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """With ceil_mode, the kernel drops a last window that would start in the padding."""
    if not inferred[0].is_bounded:
        return inferred
    if _pads_to_same(call) and max(call.attribute("dilations", [1])) > 1:
        # The kernel pads as if there were no dilation, and falls short of the standard's size.
        # A plan must also hold for a runtime that keeps to the standard.
        axes = (*call[0].dims[:2], *map(at_most, inferred[0].shape[2:]))
        return [TensorFact(output.element, axes) for output in inferred]
    if not call.attribute("ceil_mode"):
        return inferred
    image = call[0].shape[2:]
    strides = call.attribute("strides", [1] * len(image))
    pads = call.attribute("pads", [0] * len(image))[: len(image)]
    axes_of_image = zip(image, pads, strides, strict=True)
    starts = [-(-(size + pad) // stride) for size, pad, stride in axes_of_image]
    return [_cropped(output, starts) for output in inferred]


def _conv_transpose(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """With SAME padding, output_padding never takes an axis past its size times the stride."""
    if not _pads_to_same(call) or call.attribute("output_shape") or not inferred[0].is_bounded:
        return inferred
    image = call[0].shape[2:]
    strides = call.attribute("strides", [1] * len(image))
    return [_cropped(inferred[0], [a * b for a, b in zip(image, strides, strict=True)])]


def _pads_to_same(call: NodeCall) -> bool:
    return call.attribute("auto_pad", b"").startswith(b"SAME")


def _cropped(image: TensorFact, limits: list[int]) -> TensorFact:
    """Limit the axes that follow the batch and the channels."""
    pairs = zip(image.dims[2:], limits, strict=True)
    spatial = (axis._replace(size=min(axis.size or 0, limit)) for axis, limit in pairs)
    return replace(image, axes=(*image.dims[:2], *spatial))


def _max_unpool(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    if call.optional(2) is None:
        return inferred
    return [TensorFact(call[0].element, tuple(between(*size) for size in call[2].entries()))]


def _range(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """The kernel counts the steps in float64, whatever the inputs' type."""
    start, limit, delta = (call[slot].value for slot in range(3))
    if start is None or limit is None or delta is None:
        return inferred
    if not delta.item():
        raise MismatchError("its step is 0")
    steps = (limit.item() - start.item()) / delta.item()
    return [TensorFact(call[0].element, (Dim(max(0, math.ceil(steps))),))]


def _reshape(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """Inference lets a constant shape stand even where the input has outgrown it."""
    before, after = call[0], inferred[0]
    if before.is_exact and after.is_exact and product(before.dims) != product(after.dims):
        raise MismatchError(f"{list(before.shape)} cannot be reshaped to {list(after.shape)}")
    return inferred


def _like_first_input(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    first = call[0]
    return [TensorFact(output.element or first.element, first.axes) for output in inferred]


def _batch_normalization(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    statistics = (
        TensorFact(output.element or call[3].element, call[3].axes) for output in inferred[1:]
    )
    return [inferred[0], *statistics]


_RULES: dict[str, Callable[[NodeCall, list[TensorFact]], list[TensorFact]]] = {
    "AveragePool": _pool,
    "BatchNormalization": _batch_normalization,
    "ConvTranspose": _conv_transpose,
    "Dropout": _like_first_input,
    "LpPool": _pool,
    "MaxPool": _pool,
    "MaxUnpool": _max_unpool,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Upsample": _resize,
    **contrib.RULES,
}


def standardized(call: NodeCall) -> NodeCall:
    """Return a node whose inputs the kernel accepts, in the form that inference insists on."""
    if call.name == "STFT" and len(call[0].dims) == 2:  # A real signal may lack its last axis.
        return call.with_input(0, TensorFact(call[0].element, (*call[0].dims, Dim(1))))
    if call.name == "Range":
        return replace(call, inputs=[_as_scalar(fact) for fact in call.given])
    if call.name == "Pad" and (axes := call.optional(3)) and axes.value is not None:
        return call.with_input(
            3, TensorFact(onnx.TensorProto.INT64, axes.axes, axes.value.astype("i8"))
        )
    if call.name == "TopK" and (k := call.optional(1)) and k.value is not None:  # It may be 0.
        return call.with_input(1, TensorFact(k.element, k.axes, interval=k.limits))
    return call


def _as_scalar(fact: TensorFact) -> TensorFact:
    if fact.shape != (1,):
        return fact
    value = None if fact.value is None else fact.value.reshape(())
    interval = fact.interval and Intervals(
        fact.interval.low.reshape(()), fact.interval.high.reshape(())
    )
    return TensorFact(fact.element, (), value, interval)


def corrected(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """Return a node's outputs as onnxruntime makes them."""
    return _RULES[call.name](call, inferred)[: len(inferred)] if call.name in _RULES else inferred
