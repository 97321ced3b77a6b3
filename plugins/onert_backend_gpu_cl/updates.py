"""Optimizer steps, through the kernels in `cl/optimizers.cl`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl.boxes import Strides
from onert_backend_gpu_cl.device import BufferRange, Device
from onert_backend_gpu_cl.kernels import element_of
from onert_backend_gpu_cl.places import Access, InBuffer, Place, View, sweep
from onert_backend_gpu_cl.programs import Variant
from onert_backend_gpu_cl.storage import BHWC
from onert_backend_gpu_cl.tensor import places_of

_ABSENT = View(None, 0, Strides())


class Views(NamedTuple):
    """The operands of a `Row`, in its order."""

    weight: View = _ABSENT
    gradient: View = _ABSENT
    m: View = _ABSENT
    v: View = _ABSENT
    master: View = _ABSENT


class Rows(NamedTuple):
    """The arguments that `ROWS` declares."""

    texels: np.uint64
    first: NDArray[np.uint64]
    others: Any
    other_count: np.uint64

    @classmethod
    def of(cls, device: Device, parts: Sequence[tuple[BHWC, Views]]) -> Self:
        """Describe these parts. All but the first are uploaded."""
        rows = []
        texels = 0
        for shape, views in parts:
            rows.append([texels, *shape, *(field for view in views for field in view.fields)])
            texels += shape.texels
        table = np.array(rows, np.uint64)
        others = None
        if len(table) > 1:
            device.write(span := device.allocate(table[1:].nbytes), table[1:])
            others = span.memory
        return cls(np.uint64(texels), table[0], others, np.uint64(len(table) - 1))


Launch: TypeAlias = Callable[[Variant, Rows, Views], None]


class Operands:
    """The places of one weight's tensors, by their names in `Views`."""

    def __init__(self, update: ob.Update) -> None:
        tensors = {"weight": update.weight, "gradient": update.gradient}
        tensors |= zip(("m", "v"), update.moments, strict=False)
        if update.master is not None:
            tensors["master"] = update.master
        self.shape, places = places_of(*tensors.values())
        self.places: dict[str, Place] = dict(zip(tensors, places, strict=True))
        self.variant = Variant("optimizers.cl", element_of(places[0]), element_of(places[1]))

    def suit(self, device: Device) -> bool:
        """Return whether the kernels take them: a host may have stored a variable as halves."""
        weight, _, *variables = self.places.values()
        computable = weight.data_type is not ob.DataType.FLOAT64 or device.has_float64
        return computable and all(place.stored_type is place.data_type for place in variables)

    def views(self) -> Views:
        """Return a view of each operand that is in a buffer."""
        places = self.places.items()
        return Views(**{name: place.whole for name, place in places if isinstance(place, InBuffer)})

    def launch_key(self) -> Hashable | None:
        """Return what weights must share to be in one launch, or None if any is in a texture."""
        if not all(isinstance(place, InBuffer) for place in self.places.values()):
            return None
        return self.variant, *(view.memory for view in self.views())

    def sweep(self, device: Device, launch: Launch, *, gradient_only: bool = False) -> None:
        """Launch a kernel on each box."""
        names = ["gradient"] if gradient_only else list(self.places)

        def launch_box(shape: BHWC, box_views: list[View]) -> None:
            views = Views(**dict(zip(names, box_views, strict=True)))
            launch(self.variant, Rows.of(device, [(shape, views)]), views)

        operands = [
            (self.places[name], Access.READ if name == "gradient" else Access.EDIT)
            for name in names
        ]
        sweep(device, self.shape, operands, launch_box)


def stepping(device: Device, step: ob.UpdateStep) -> Launch:
    """Return the launch that takes a step."""

    def launch(variant: Variant, rows: Rows, views: Views) -> None:
        numbers = np.array(step, np.float64 if variant.is_wide else np.float32)
        arguments = [*rows, *(view.memory for view in views), numbers]
        device.run(variant, "update", int(rows.texels), arguments)

    return launch


def adding_squares(device: Device, sums: BufferRange) -> Launch:
    """Return the launch that adds the squares of gradients to some partial sums."""

    def launch(variant: Variant, rows: Rows, views: Views) -> None:
        shares = min(sums.length, int(rows.texels))
        arguments = [*rows, views.gradient.memory, sums.memory, np.uint64(shares)]
        device.run(variant, "add_squares", shares, arguments)

    return launch
