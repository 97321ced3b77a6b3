"""Optimizer steps, through the kernels in `cl/optimizers.cl`."""

from array import array
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import onert_backend as ob
from onert_backend_gpu_cl.boxes import Strides
from onert_backend_gpu_cl.device import BufferRange, Device
from onert_backend_gpu_cl.kernels import element_of
from onert_backend_gpu_cl.places import Access, InBuffer, Place, View, sweep, walk_for
from onert_backend_gpu_cl.programs import Variant, ulongs
from onert_backend_gpu_cl.storage import BHWC
from onert_backend_gpu_cl.tensor import places_of

_ABSENT = View.of(None, 0, Strides())


class Views(NamedTuple):
    """The operands of a `Row`, in its order."""

    weight: View = _ABSENT
    gradient: View = _ABSENT
    m: View = _ABSENT
    v: View = _ABSENT
    master: View = _ABSENT


class Table:
    """Rows that lie in the same buffers, and so take one launch. It holds none of those buffers."""

    def __init__(self, device: Device, variant: Variant, parts: Sequence[tuple[BHWC, Views]]):
        self._device = device
        self._variant = variant
        self._real = "d" if variant.is_wide else "f"
        self._runs = 0
        rows = []
        for shape, views in parts:
            rows.append(ulongs(self._runs, *shape) + b"".join(view.fields for view in views))
            self._runs += device.programs.runs_in(shape, variant.walk)
        first, *others = rows
        uploaded = _upload(device, b"".join(others)) if others else None
        self._rows = ulongs(self._runs), first, uploaded, ulongs(len(others))  # as ROWS has them
        buffers_and_step = (None,) * (len(Views._fields) + 1)  # Each step gives these anew.
        self._update = device.prepare(variant, "update", self._runs, *self._rows, *buffers_and_step)

    def update(self, views: Views, step: ob.UpdateStep) -> None:
        """Take a step. The views, of any one row, name the buffers."""
        buffers = [view.memory for view in views]
        self._device.run(self._update.ending_with(*buffers, array(self._real, step).tobytes()))

    def add_squares(self, views: Views, sums: BufferRange) -> None:
        """Add the squares of the gradients to some partial sums."""
        device = self._device
        arguments = *self._rows, views.gradient.memory, sums.memory
        most = sums.length
        device.run(
            device.prepare(self._variant, "add_squares", self._runs, *arguments, most_items=most)
        )


Work: TypeAlias = Callable[[Table, Views], None]


class Operands:
    """The places of one weight's tensors, by their names in `Views`."""

    def __init__(self, update: ob.Update) -> None:
        weight, gradient, moments, master = update
        names = Views._fields[: 2 + len(moments)] + (() if master is None else ("master",))
        places = places_of(weight, gradient, *update.variables)
        self.places: dict[str, Place] = dict(zip(names, places, strict=True))
        self.shape = places[0].shape

    @property
    def variant(self) -> Variant:
        weight, gradient, *_ = places = self.places.values()
        walk = walk_for(places)
        return Variant("optimizers.cl", walk, element_of(weight.types), element_of(gradient.types))

    @property
    def are_in_buffers(self) -> bool:
        return all(isinstance(place, InBuffer) for place in self.places.values())

    def suit(self, device: Device) -> bool:
        """Return whether the kernels take them: a host may have stored a variable as halves."""
        weight, _, *variables = (place.types for place in self.places.values())
        computable = weight.data_type is not ob.DataType.FLOAT64 or device.has_float64
        return computable and all(types.stored_type is types.data_type for types in variables)

    def views(self) -> Views:
        """Return a view of each operand that is in a buffer."""
        places = self.places.items()
        return Views(**{name: place.whole for name, place in places if isinstance(place, InBuffer)})

    def launch_key(self) -> Hashable | None:
        """Return what weights must share to be in one launch, or None if any is in a texture."""
        if not self.are_in_buffers:
            return None
        return self.variant, *(view.memory for view in self.views())

    def sweep(self, device: Device, work: Work, *, gradient_only: bool = False) -> None:
        """Do some work on each box."""
        names = ["gradient"] if gradient_only else list(self.places)
        variant = self.variant

        def launch_box(shape: BHWC, box_views: list[View]) -> None:
            views = Views(**dict(zip(names, box_views, strict=True)))
            work(Table(device, variant, [(shape, views)]), views)

        operands = [
            (self.places[name], Access.READ if name == "gradient" else Access.EDIT)
            for name in names
        ]
        sweep(device, operands, launch_box)


def table_of(device: Device, group: Sequence[Operands]) -> Table:
    """Return the table of weights that have one `launch_key`."""
    return Table(device, group[0].variant, [(each.shape, each.views()) for each in group])


def _upload(device: Device, rows: bytes) -> Any:
    span = device.allocate(len(rows))
    device.write(span, np.frombuffer(rows, np.uint8))
    return span.memory
