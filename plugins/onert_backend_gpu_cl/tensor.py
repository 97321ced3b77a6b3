"""Dense tensors in a buffer, and the operations that stored tensors share with them."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl import kernels
from onert_backend_gpu_cl.arena import BufferArena, ClArena
from onert_backend_gpu_cl.boxes import Strides
from onert_backend_gpu_cl.device import BufferRange, Device
from onert_backend_gpu_cl.places import InBuffer, Order, Place
from onert_backend_gpu_cl.storage import BHWC, to_bhwc


class ClTensor(ob.Tensor):
    """Row-major values at an offset in a buffer.

    Kernels reach the values only through `_locate`, so a subclass that stores them in another way
    overrides just that, and the transfers from the host.
    """

    _is_dense = True

    @property
    def cl_memory(self) -> Any:
        """The pyopencl buffer or image that holds the tensor, for the host's own kernels."""
        return self._arena.cl_memory

    @property
    def cl_offset(self) -> int:
        """The byte of `cl_memory` at which the tensor starts: 0 in an image."""
        return self._arena.address + self.require_buffer().offset

    @property
    def _arena(self) -> ClArena:
        return cast(ClArena, self.require_buffer().arena)

    # These two are kept until the tensor is rebound, as finding them costs more than a launch.
    @cached_property
    def _device(self) -> Device:
        return self._arena._device

    @cached_property
    def _place(self) -> Place:
        return self._locate()

    @property
    def _device_can_compute(self) -> bool:
        return self.data_type is not ob.DataType.FLOAT64 or self._device.has_float64

    def _check_arena(self, arena: ob.Arena) -> None:
        if not isinstance(arena, BufferArena):
            raise ob.InvalidInputError(
                f"{self} needs an OpenCL buffer. Take one from gpu_cl's allocate or wrap."
            )

    def _bind(self, buffer: ob.Buffer | None) -> None:
        super()._bind(buffer)
        vars(self).pop("_device", None)
        vars(self).pop("_place", None)

    def _locate(self) -> Place:
        span = BufferRange(self.cl_memory, self.cl_offset, self.total_size, self.data_type)
        shape = BHWC(1, 1, 1, span.length)
        return InBuffer(self.data_type, shape, span, Strides.dense(shape), Order.FLAT)

    @property
    def _flat(self) -> InBuffer:
        """The place of a dense tensor."""
        return cast(InBuffer, self._place)

    def _in_texels(self, axes: tuple[int, ...] = (0, 1, 2, 3)) -> InBuffer:
        """Return a dense tensor's values to be walked beside slices, with the axes in any order."""
        own = to_bhwc(self.info)
        shape = BHWC(*(own[axis] for axis in axes))
        strides = Strides.dense(own, axes)
        return InBuffer(self.data_type, shape, self._flat.span, strides, Order.STRIDED)

    def _places_with(self, source: ob.Tensor) -> Sequence[Place]:
        """Return `places_of` the two, and quickly if they are of one kind."""
        if type(source) is type(self):
            return self._place, source._place
        return places_of(self, source)

    def _fill(self, element: NDArray[Any]) -> None:
        kernels.fill(self._device, self._place, element)

    def _copy(self, source: ob.Tensor) -> None:
        source = ours(source)
        if self._is_dense and source._is_dense:
            return self._device.copy(self._flat.span, source._flat.span)
        return kernels.move(self._device, *self._places_with(source))

    def _convert(self, source: ob.Tensor) -> None:
        if not {self.data_type, source.data_type} <= kernels.CONVERTIBLE:
            return super()._convert(source)
        return kernels.move(self._device, *self._places_with(source))

    def _permute(self, source: ob.Tensor, axes: tuple[int, ...]) -> None:
        # Only dense values can be seen with their axes in another order.
        source = ours(source)
        device = self._device
        if self._is_dense and source._is_dense:
            self._transpose(source, first_moved=axes[1])
        elif source._is_dense:
            kernels.move(device, self._place, source._in_texels(axes))
        elif self._is_dense:
            inverse = tuple(np.argsort(axes).tolist())
            kernels.move(device, self._in_texels(inverse), source._place)
        else:
            with BufferArena(device, device.allocate(source.total_size)) as arena:
                dense = ours(arena.tensor(0, source.shape, source.data_type))
                dense._copy(source)
                self._permute(dense, axes)

    def _transpose(self, source: "ClTensor", *, first_moved: int) -> None:
        """Height and width stay together, so each image is a matrix of pixels and channels."""
        shape = source.shape
        rows = math.prod(shape[1:first_moved])
        columns = math.prod(shape[first_moved:])
        if rows == 1 or columns == 1:
            self._copy(source)
        else:
            kernels.transpose(self._device, self._flat, source._flat, rows, columns)

    def _accumulate(self, source: ob.Tensor) -> None:
        if not self._device_can_compute:
            return super()._accumulate(source)
        return kernels.accumulate(self._device, *self._places_with(source))


def places_of(*tensors: ob.Tensor) -> list[Place]:
    """Return the places of tensors of one shape, in which one kernel can walk them all."""
    own = [ours(tensor) for tensor in tensors]
    if len({tensor._is_dense for tensor in own}) == 1:
        return [tensor._place for tensor in own]
    return [tensor._in_texels() if tensor._is_dense else tensor._place for tensor in own]


def ours(tensor: ob.Tensor) -> ClTensor:
    """Return the tensor, or a view if a host has bound one of another class in our arena."""
    if isinstance(tensor, ClTensor):
        return tensor
    view = ClTensor(tensor.info)
    view.set_buffer(tensor.require_buffer())
    return view
