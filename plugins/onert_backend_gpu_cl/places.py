"""Where the values of an operand are, and how a kernel gets at them.

A kernel works in place on whatever is in a buffer. It cannot reach the host's memory, and in
OpenCL 1.2 it cannot both read and write an image. Such operands pass through the device's staging
slots a box at a time, so an operation needs no memory that grows with its tensors.
"""

import enum
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl.boxes import Box, Strides, cut
from onert_backend_gpu_cl.device import SLOT_BYTES, BufferRange, Device
from onert_backend_gpu_cl.images import TextureArena
from onert_backend_gpu_cl.limits import Extent, extent_of
from onert_backend_gpu_cl.programs import Launch, Walk, ulongs
from onert_backend_gpu_cl.storage import BHWC, StorageType, texel_size


class Types(NamedTuple):
    """Values of `data_type`, held as `stored_type`."""

    data_type: ob.DataType
    stored_type: ob.DataType


class View(NamedTuple):
    """The two arguments by which a kernel addresses the values of one box."""

    memory: Any
    fields: bytes  # a `View` of `cl/prelude.cl`

    @classmethod
    def of(cls, memory: Any, start: int, strides: Strides, *, padded: bool = False) -> Self:
        """Describe values from the `start`th, with room for four channels a texel if `padded`."""
        return cls(memory, ulongs(start, *strides, padded))


class Order(enum.Enum):
    """How values lie in a buffer."""

    FLAT = enum.auto()  # as the channels of one pixel
    SLICED = enum.auto()  # in padded slices
    STRIDED = enum.auto()  # in any other way


class _Values:
    """A tensor's values, seen in the shape that a kernel walks."""

    def __init__(self, types: Types, shape: BHWC) -> None:
        self.types = types
        self.shape = shape


class InBuffer(_Values):
    """Values that kernels work on where they are.

    Attributes:
        launches: Those that have written here, by kernel and by source. They are kept since
            preparing one costs more than enqueueing it. Each goes with its source's place, or it
            would keep the buffer of a closed arena.
        last_fill: Likewise, the latest that had no source.
    """

    def __init__(
        self, data_type: ob.DataType, shape: BHWC, span: BufferRange, strides: Strides, order: Order
    ) -> None:
        super().__init__(Types(data_type, span.data_type), shape)
        self.span = span
        self.order = order
        self.launches: dict[str, WeakKeyDictionary[InBuffer, Launch]] = defaultdict(
            WeakKeyDictionary
        )
        self.last_fill: Launch | None = None
        self._strides = strides
        self.whole = self.view(Box.whole(shape))

    def view(self, box: Box) -> View:
        start = self.span.offset // self.span.width + self._strides.offset_of(box)
        return View.of(self.span.memory, start, self._strides, padded=self.order is Order.SLICED)


class Staged(_Values, ABC):
    """Values that are copied to a slot for a kernel, and back."""

    padded: ClassVar[bool] = False

    @abstractmethod
    def strides(self, part: BHWC) -> Strides:
        """Return how a box of that shape lies in a slot."""

    @abstractmethod
    def load(self, device: Device, box: Box, slot: BufferRange) -> None: ...

    @abstractmethod
    def store(self, device: Device, box: Box, slot: BufferRange) -> None: ...


class InTexture(Staged):
    """A tensor at the origin of a texture."""

    padded = True

    def __init__(self, data_type: ob.DataType, texture: TextureArena, shape: BHWC) -> None:
        super().__init__(Types(data_type, texture.spec.data_type), shape)
        self._texture = texture

    def strides(self, part: BHWC) -> Strides:
        return Strides.sliced(part, self._texture.spec.storage_type)

    def load(self, device: Device, box: Box, slot: BufferRange) -> None:
        self._texture.download(slot, *self._rectangle(box))

    def store(self, device: Device, box: Box, slot: BufferRange) -> None:
        self._texture.upload(slot, *self._rectangle(box))

    def _rectangle(self, box: Box) -> tuple[tuple[int, int, int], Extent]:
        storage_type = self._texture.spec.storage_type
        extent = extent_of(box.shape_in(self.shape), storage_type)
        column = box.x.start * self.shape.b + box.b.start
        if storage_type is StorageType.TEXTURE_2D:
            return (column, box.y.start * self.shape.slices + box.slice.start, 0), extent
        return (column, box.y.start, box.slice.start), extent


class OnHost(Staged):
    """The bytes of a row-major array."""

    def __init__(self, data_type: ob.DataType, data: NDArray[np.uint8], shape: BHWC) -> None:
        super().__init__(Types(data_type, data_type), shape)
        self._values = data.view(f"u{data_type.numpy.itemsize}").reshape(shape)

    def strides(self, part: BHWC) -> Strides:
        return Strides.dense(part)

    def load(self, device: Device, box: Box, slot: BufferRange) -> None:
        device.write(slot, np.ascontiguousarray(self._part(box)))

    def store(self, device: Device, box: Box, slot: BufferRange) -> None:
        part = self._part(box)
        device.read(slot, values := np.empty(part.shape, part.dtype))
        part[...] = values

    def _part(self, box: Box) -> NDArray[Any]:
        axes = box.b, box.y, box.x, box.channels(self.shape)
        return self._values[tuple(slice(axis.start, axis.stop) for axis in axes)]


class Access(enum.Flag):
    READ = enum.auto()
    WRITE = enum.auto()
    EDIT = READ | WRITE


Place: TypeAlias = InBuffer | Staged
Operands: TypeAlias = Sequence[tuple[Place, Access]]


def walk_for(places: Iterable[Place]) -> Walk:
    """Return the dense walk if all lie in buffers, in one order with no gaps."""
    orders = {place.order if isinstance(place, InBuffer) else None for place in places}
    return Walk.DENSE if orders in ({Order.FLAT}, {Order.SLICED}) else Walk.TEXELS


def sweep(device: Device, operands: Operands, launch: Callable[[BHWC, list[View]], None]) -> None:
    """Call `launch` for each box, with its shape and a view of each operand."""
    places = [place for place, _ in operands]
    shape = places[0].shape
    staged = [(place, access) for place, access in operands if isinstance(place, Staged)]
    if not staged:
        return launch(shape, [place.whole for place in places if isinstance(place, InBuffer)])

    most_texels = SLOT_BYTES // max(texel_size(place.types.stored_type) for place, _ in staged)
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
    return View.of(slots[place].memory, 0, place.strides(part), padded=place.padded)
