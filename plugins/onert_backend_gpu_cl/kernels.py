"""A typed call for each kernel in `cl/`. Spans are not empty and do not overlap."""

import numpy as np

import onert_backend as ob
from onert_backend_gpu_cl.device import Device, Span
from onert_backend_gpu_cl.programs import Element, Variant
from onert_backend_gpu_cl.storage import BHWC, StorageType

_BITS = {1: Element("uchar"), 2: Element("ushort"), 4: Element("uint"), 8: Element("ulong")}
_FLOATS = {
    ob.DataType.FLOAT64: Element("double"),
    ob.DataType.FLOAT32: Element("float"),
    ob.DataType.FLOAT16: Element("ushort", "from_half", "to_half"),
    ob.DataType.BFLOAT16: Element("ushort", "from_bfloat", "to_bfloat"),
}

CONVERTIBLE = frozenset({ob.DataType.FLOAT32, ob.DataType.FLOAT16, ob.DataType.BFLOAT16})

PROBE = Variant("elementwise.cl", _FLOATS[ob.DataType.FLOAT32], _FLOATS[ob.DataType.FLOAT32])
"""What a device must be able to build: one that most hosts go on to use."""


def convert(device: Device, target: Span, source: Span) -> None:
    """Copy between two of the `CONVERTIBLE` types."""
    device.run(_moving("elementwise.cl", target, source), "convert", target.length, target, source)


def transpose(device: Device, target: Span, source: Span, rows: int, columns: int) -> None:
    """Transpose each of the source's matrices."""
    variant = _moving("elementwise.cl", target, source)
    device.run(variant, "transpose", target.length, target, source, rows, columns)


def accumulate(device: Device, target: Span, source: Span) -> None:
    """Add the source to the target."""
    device.run(_computing("elementwise.cl", target), "accumulate", target.length, target, source)


def sgd(device: Device, weights: Span, gradient: Span, learning_rate: float) -> None:
    """Take a step of gradient descent."""
    variant, rate = _computing("optimizers.cl", weights), _real(weights, learning_rate)
    device.run(variant, "sgd", weights.length, weights, gradient, rate)


def adam(
    device: Device, weights: Span, gradient: Span, m: Span, v: Span, step: ob.AdamStep
) -> None:
    """Take a step of Adam, in one pass."""
    variant = _computing("optimizers.cl", weights)
    numbers = (_real(weights, number) for number in step)
    device.run(variant, "adam", weights.length, weights, gradient, m, v, *numbers)


def pack(device: Device, texels: Span, dense: Span, shape: BHWC, storage_type: StorageType) -> None:
    """Deal dense values into slices of four channels, padding with zeros."""
    variant, in_rows = _moving("slices.cl", texels, dense), storage_type is StorageType.TEXTURE_2D
    device.run(variant, "pack", shape.texels, texels, dense, *shape, in_rows)


def unpack(
    device: Device, dense: Span, texels: Span, shape: BHWC, storage_type: StorageType
) -> None:
    """Undo `pack`."""
    variant, in_rows = _moving("slices.cl", dense, texels), storage_type is StorageType.TEXTURE_2D
    device.run(variant, "unpack", shape.texels, dense, texels, *shape, in_rows)


def _moving(file: str, target: Span, source: Span) -> Variant:
    """Values that keep their type move as bits, so types of one width share a build."""
    if target.data_type is source.data_type:
        return Variant(file, _BITS[target.width], _BITS[source.width])
    return Variant(file, _FLOATS[target.data_type], _FLOATS[source.data_type])


def _computing(file: str, values: Span) -> Variant:
    element = _FLOATS.get(values.data_type, _BITS[values.width])
    return Variant(file, element, element)


def _real(weights: Span, number: float) -> np.generic:
    return np.float64(number) if weights.data_type is ob.DataType.FLOAT64 else np.float32(number)
