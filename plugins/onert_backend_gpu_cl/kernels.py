"""A typed call for each kernel in `cl/elementwise.cl`. Operands are not empty, and are apart."""

from typing import Any

import numpy as np

import onert_backend as ob
from onert_backend_gpu_cl.device import Device
from onert_backend_gpu_cl.places import Access, Place, View, sweep
from onert_backend_gpu_cl.programs import Element, Variant
from onert_backend_gpu_cl.storage import BHWC

_BITS = {1: Element("uchar"), 2: Element("ushort"), 4: Element("uint"), 8: Element("ulong")}
_FLOATS = {
    ob.DataType.FLOAT64: Element("double"),
    ob.DataType.FLOAT32: Element("float"),
    ob.DataType.FLOAT16: Element("ushort", "from_half", "to_half"),
    ob.DataType.BFLOAT16: Element("ushort", "from_bfloat", "to_bfloat"),
}
_HALF_IN_FLOAT = Element("float", "round_to_half", "round_to_half")

CONVERTIBLE = frozenset({ob.DataType.FLOAT32, ob.DataType.FLOAT16, ob.DataType.BFLOAT16})

PROBE = Variant("elementwise.cl", _FLOATS[ob.DataType.FLOAT32], _FLOATS[ob.DataType.FLOAT32])
"""What a device must be able to build: one that most hosts go on to use."""


def move(device: Device, shape: BHWC, target: Place, source: Place) -> None:
    """Copy values of one type, or between two of the `CONVERTIBLE` types."""
    if (target.data_type, target.stored_type) == (source.data_type, source.stored_type):
        bits = _bits_of(target)  # So types of one width share a build.
        variant = Variant("elementwise.cl", bits, bits)
    else:
        variant = Variant("elementwise.cl", element_of(target), element_of(source))
    _run(device, variant, "move", shape, (target, Access.WRITE), (source, Access.READ))


def accumulate(device: Device, shape: BHWC, target: Place, source: Place) -> None:
    """Add the source to the target."""
    variant = Variant("elementwise.cl", element_of(target), element_of(source))
    _run(device, variant, "accumulate", shape, (target, Access.EDIT), (source, Access.READ))


def element_of(place: Place) -> Element:
    """Return how a kernel computes with the values in a place."""
    if (place.data_type, place.stored_type) == (ob.DataType.FLOAT16, ob.DataType.FLOAT32):
        return _HALF_IN_FLOAT
    return _FLOATS.get(place.stored_type) or _bits_of(place)


def _bits_of(place: Place) -> Element:
    return _BITS[place.stored_type.numpy.itemsize]


def _run(
    device: Device, variant: Variant, name: str, shape: BHWC, *operands: tuple[Place, Access]
) -> None:
    def launch(part: BHWC, views: list[View]) -> None:
        arguments: list[Any] = [np.array(part, np.uint64)]
        for view in views:
            arguments += [view.memory, np.array(view.fields, np.uint64)]
        device.run(variant, name, part.texels, arguments)

    sweep(device, shape, operands, launch)
