"""A typed call for each kernel that moves or adds values. Operands are not empty, and are apart."""

from itertools import chain
from typing import Any

from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl.device import Device
from onert_backend_gpu_cl.places import (
    Access,
    InBuffer,
    Operands,
    Place,
    Types,
    View,
    sweep,
    walk_for,
)
from onert_backend_gpu_cl.programs import Element, Launch, Variant, Walk, ulongs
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

PROBE = Variant("elementwise.cl", Walk.DENSE, Element("float"), Element("float"))
"""What a device must be able to build: one that most hosts go on to use."""


def fill(device: Device, target: Place, element: NDArray[Any]) -> None:
    """Set every value to one of the target's data type."""
    value = element.tobytes()
    if not isinstance(target, InBuffer):
        variant = _variant("fill", Walk.TEXELS, target)
        _run_in_boxes(device, variant, "fill", [(target, Access.WRITE)], value)
        return
    launch = target.last_fill
    if launch is None:
        variant = _variant("fill", Walk.DENSE, target)
        launch = _prepare(device, variant, "fill", target.shape, *target.whole, value)
    elif launch.arguments[-1] != value:
        launch = launch.ending_with(value)
    target.last_fill = launch
    device.run(launch)


def move(device: Device, target: Place, source: Place) -> None:
    """Copy values of one type, or between two of the `CONVERTIBLE` types."""
    _combine(device, "move", target, Access.WRITE, source)


def accumulate(device: Device, target: Place, source: Place) -> None:
    """Add the source to the target."""
    _combine(device, "accumulate", target, Access.EDIT, source)


def transpose(device: Device, target: InBuffer, source: InBuffer, rows: int, columns: int) -> None:
    """Transpose each of a stack of dense matrices, which have that shape in the source."""
    kept = target.launches["transpose"]
    launch = kept.get(source)
    if launch is None:
        launch = kept[source] = _prepare_transpose(device, target, source, rows, columns)
    device.run(launch)


def element_of(types: Types) -> Element:
    """Return how a kernel computes with such values."""
    if types == (ob.DataType.FLOAT16, ob.DataType.FLOAT32):
        return _HALF_IN_FLOAT
    return _FLOATS.get(types.stored_type) or _bits_of(types)


def _bits_of(types: Types) -> Element:
    return _BITS[types.stored_type.numpy.itemsize]


def _combine(device: Device, name: str, target: Place, access: Access, source: Place) -> None:
    if not (isinstance(target, InBuffer) and isinstance(source, InBuffer)):
        variant = _variant(name, Walk.TEXELS, target, source)
        _run_in_boxes(device, variant, name, [(target, access), (source, Access.READ)])
        return
    kept = target.launches[name]
    launch = kept.get(source)
    if launch is None:
        variant = _variant(name, walk_for([target, source]), target, source)
        views = *target.whole, *source.whole
        launch = kept[source] = _prepare(device, variant, name, target.shape, *views)
    device.run(launch)


def _run_in_boxes(
    device: Device, variant: Variant, name: str, operands: Operands, *last: bytes
) -> None:
    def launch_box(box: BHWC, views: list[View]) -> None:
        device.run(_prepare(device, variant, name, box, *chain(*views), *last))

    sweep(device, operands, launch_box)


def _variant(name: str, walk: Walk, target: Place, source: Place | None = None) -> Variant:
    """Return the build of `cl/elementwise.cl` for two places, or for one and a lone value."""
    data_type = target.types.data_type
    given = Types(data_type, data_type) if source is None else source.types
    if name != "accumulate" and given == target.types:
        bits = _bits_of(given)  # So types of one width share a build.
        return Variant("elementwise.cl", walk, bits, bits)
    return Variant("elementwise.cl", walk, element_of(target.types), element_of(given))


def _prepare(device: Device, variant: Variant, name: str, shape: BHWC, *rest: Any) -> Launch:
    runs = device.programs.runs_in(shape, variant.walk)
    return device.prepare(variant, name, runs, ulongs(*shape), *rest)


def _prepare_transpose(
    device: Device, target: InBuffer, source: InBuffer, rows: int, columns: int
) -> Launch:
    lanes = device.programs.lanes(Walk.DENSE)
    width = min(columns, lanes)
    height = min(rows, lanes) if width == lanes else lanes
    bits = _bits_of(target.types)
    block = f"-DHEIGHT={height}", f"-DWIDTH={width}"
    variant = Variant("transpose.cl", Walk.DENSE, bits, bits, block)
    matrices = target.shape.c // (rows * columns)
    blocks = matrices * -(-rows // height) * -(-columns // width)
    runs = device.programs.runs_of(blocks)
    stack = ulongs(matrices, rows, columns)
    return device.prepare(variant, "transpose", runs, stack, *target.whole, *source.whole)
