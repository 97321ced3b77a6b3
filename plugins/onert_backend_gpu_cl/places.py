"""Where the values of an operand are, and how a kernel gets at them.

A kernel works in place on whatever is in a buffer. It cannot reach the host's memory, and in
OpenCL 1.2 it cannot both read and write an image. Such operands pass through the device's staging
slots a box at a time, so an operation needs no memory that grows with its tensors.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl.boxes import Box, Strides, cut
from onert_backend_gpu_cl.device import SLOT_BYTES, BufferRange, Device
from onert_backend_gpu_cl.images import TextureArena
from onert_backend_gpu_cl.limits import Extent, extent_of
from onert_backend_gpu_cl.storage import BHWC, StorageType, texel_size


class View(NamedTuple):
    """The values of one box, as a kernel addresses them."""

    memory: Any
    start: int  # in values
    strides: Strides
    padded: bool = False  # whether the last slice has room for four channels

    @property
    def fields(self) -> tuple[int, ...]:
        """The members of `View` in `cl/prelude.cl`."""
        return self.start, *self.strides, self.padded


class _Values:
    """Values of `data_type`, held as `stored_type`."""

    def __init__(self, data_type: ob.DataType, stored_type: ob.DataType) -> None:
        self.data_type = data_type
        self.stored_type = stored_type


class InBuffer(_Values):
    """Values that kernels work on where they are."""

    def __init__(
        self, data_type: ob.DataType, span: BufferRange, strides: Strides, *, padded: bool = False
    ) -> None:
        super().__init__(data_type, span.data_type)
        self.whole = View(span.memory, span.offset // span.width, strides, padded)

    def view(self, box: Box) -> View:
        return self.whole._replace(start=self.whole.start + self.whole.strides.offset_of(box))


class Staged(_Values, ABC):
    """Values that are copied to a slot for a kernel, and back."""

    padded: ClassVar[bool] = False

    @abstractmethod
    def strides(self, part: BHWC) -> Strides:
        """Return how a box of that shape lies in a slot."""

    @abstractmethod
    def load(self, device: Device, box: Box, slot: BufferRange) -> None: ...

    def store(self, device: Device, box: Box, slot: BufferRange) -> None:
        raise NotImplementedError(f"{type(self).__name__} can only be read.")


class InTexture(Staged):
    """A tensor at the origin of a texture."""

    padded = True

    def __init__(self, data_type: ob.DataType, texture: TextureArena, shape: BHWC) -> None:
        super().__init__(data_type, texture.spec.data_type)
        self._texture = texture
        self._shape = shape

    def strides(self, part: BHWC) -> Strides:
        return Strides.sliced(part, self._texture.spec.storage_type)

    def load(self, device: Device, box: Box, slot: BufferRange) -> None:
        self._texture.download(slot, *self._rectangle(box))

    def store(self, device: Device, box: Box, slot: BufferRange) -> None:
        self._texture.upload(slot, *self._rectangle(box))

    def _rectangle(self, box: Box) -> tuple[tuple[int, int, int], Extent]:
        storage_type = self._texture.spec.storage_type
        extent = extent_of(box.shape_in(self._shape), storage_type)
        column = box.x.start * self._shape.b + box.b.start
        if storage_type is StorageType.TEXTURE_2D:
            return (column, box.y.start * self._shape.slices + box.slice.start, 0), extent
        return (column, box.y.start, box.slice.start), extent


class OnHost(Staged):
    """The bytes of a row-major array."""

    def __init__(self, data_type: ob.DataType, data: NDArray[np.uint8], shape: BHWC) -> None:
        super().__init__(data_type, data_type)
        self._values = data.view(f"u{data_type.numpy.itemsize}").reshape(shape)
        self._shape = shape

    def strides(self, part: BHWC) -> Strides:
        return Strides.dense(part)

    def load(self, device: Device, box: Box, slot: BufferRange) -> None:
        device.write(slot, np.ascontiguousarray(self._part(box)))

    def store(self, device: Device, box: Box, slot: BufferRange) -> None:
        part = self._part(box)
        device.read(slot, values := np.empty(part.shape, part.dtype))
        part[...] = values

    def _part(self, box: Box) -> NDArray[Any]:
        axes = box.b, box.y, box.x, box.channels(self._shape)
        return self._values[tuple(slice(axis.start, axis.stop) for axis in axes)]


class Repeated(Staged):
    """One value, everywhere."""

    def __init__(self, data_type: ob.DataType, element: NDArray[Any]) -> None:
        super().__init__(data_type, data_type)
        self._element = element

    def strides(self, part: BHWC) -> Strides:
        return Strides()

    def load(self, device: Device, box: Box, slot: BufferRange) -> None:
        device.fill(slot._replace(size=self._element.itemsize), self._element)


class Access(enum.Flag):
    READ = enum.auto()
    WRITE = enum.auto()
    EDIT = READ | WRITE


Place: TypeAlias = InBuffer | Staged
Operands: TypeAlias = Sequence[tuple[Place, Access]]


def sweep(
    device: Device, shape: BHWC, operands: Operands, launch: Callable[[BHWC, list[View]], None]
) -> None:
    """Call `launch` for each box, with its shape and a view of each operand."""
    places = [place for place, _ in operands]
    staged = [(place, access) for place, access in operands if isinstance(place, Staged)]
    if not staged:
        return launch(shape, [place.whole for place in places if isinstance(place, InBuffer)])

    most_texels = SLOT_BYTES // max(texel_size(place.stored_type) for place, _ in staged)
    with device.staging(len(staged)) as spans:
        slots: dict[Place, BufferRange] = dict(
            zip((place for place, _ in staged), spans, strict=True)
        )
        for box in cut(shape, most_texels):
            part = box.shape_in(shape)
            for place, access in staged:
                if Access.READ in access:
                    place.load(device, box, slots[place])
            launch(part, [_view(place, box, part, slots) for place in places])
            for place, access in staged:
                if Access.WRITE in access:
                    place.store(device, box, slots[place])
    return None


def _view(place: Place, box: Box, part: BHWC, slots: dict[Place, BufferRange]) -> View:
    if isinstance(place, InBuffer):
        return place.view(box)
    return View(slots[place].memory, 0, place.strides(part), place.padded)
