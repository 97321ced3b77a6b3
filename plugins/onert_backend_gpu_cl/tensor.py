"""Dense tensors in a buffer, and the operations that stored tensors share with them."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl import kernels
from onert_backend_gpu_cl.arena import BufferArena, ClArena
from onert_backend_gpu_cl.boxes import Strides
from onert_backend_gpu_cl.device import BufferRange, Device
from onert_backend_gpu_cl.places import InBuffer, Place
from onert_backend_gpu_cl.storage import BHWC, to_bhwc

_TO_NCHW = (0, 3, 1, 2)


class ClTensor(ob.Tensor):
    """Row-major values at an offset in a buffer.

    Kernels reach the values only through `_locate`, so a subclass that stores them in another way
    overrides just that, and the transfers from the host.
    """

    _is_dense = True

    _last_place: tuple[BHWC, Place] | None = None
    """Kept until the tensor is rebound, as working it out costs more than a small launch."""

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

    @property
    def _device(self) -> Device:
        return self._arena._device

    @property
    def _device_can_compute(self) -> bool:
        return self.data_type is not ob.DataType.FLOAT64 or self._device.has_float64

    def _check_arena(self, arena: ob.Arena) -> None:
        if not isinstance(arena, BufferArena):
            raise ob.InvalidInputError(
                f"{self} needs an OpenCL buffer. Take one from gpu_cl's allocate or wrap."
            )

    @property
    def _span(self) -> BufferRange:
        """The bytes of a dense tensor."""
        return BufferRange(self.cl_memory, self.cl_offset, self.total_size, self.data_type)

    def _bind(self, buffer: ob.Buffer | None) -> None:
        super()._bind(buffer)
        self._last_place = None

    def _place(self, shape: BHWC) -> Place:
        """Return the values for a kernel that walks this shape. Only dense ones take any shape."""
        last = self._last_place
        if last is None or last[0] != shape:
            last = self._last_place = shape, self._locate(shape)
        return last[1]

    def _locate(self, shape: BHWC) -> Place:
        return InBuffer(self.data_type, self._span, Strides.dense(shape))

    def _fill(self, element: NDArray[Any]) -> None:
        self._device.fill(self._span, element)

    def _copy(self, source: ob.Tensor) -> None:
        source = ours(source)
        if self._is_dense and source._is_dense:
            return self._device.copy(self._span, source._span)
        shape, (target, values) = places_of(self, source)
        return kernels.move(self._device, shape, target, values)

    def _convert(self, source: ob.Tensor) -> None:
        if not {self.data_type, source.data_type} <= kernels.CONVERTIBLE:
            return super()._convert(source)
        shape, (target, values) = places_of(self, source)
        return kernels.move(self._device, shape, target, values)

    def _permute(self, source: ob.Tensor, axes: tuple[int, ...]) -> None:
        # Only dense values can be seen with their axes in another order.
        source = ours(source)
        device = self._device
        own = to_bhwc(self.info)
        given = to_bhwc(source.info)
        if self._is_dense and source._is_dense:
            # Height and width stay together, so each image is a matrix of pixels and channels.
            rows = given.h * given.w if axes == _TO_NCHW else given.h
            matrices = BHWC(1, given.b, rows, given.h * given.w * given.c // rows)
            shape = matrices._replace(w=matrices.c, c=matrices.w)
            values = source._transposed(matrices, (0, 1, 3, 2))
            kernels.move(device, shape, self._place(shape), values)
        elif source._is_dense:
            kernels.move(device, own, self._place(own), source._transposed(given, axes))
        elif self._is_dense:
            inverse = tuple(np.argsort(axes).tolist())
            kernels.move(device, given, self._transposed(own, inverse), source._place(given))
        else:
            with BufferArena(device, device.allocate(source.total_size)) as arena:
                dense = ours(arena.tensor(0, source.shape, source.data_type))
                dense._copy(source)
                self._permute(dense, axes)

    def _transposed(self, shape: BHWC, axes: tuple[int, ...]) -> InBuffer:
        return InBuffer(self.data_type, self._span, Strides.dense(shape, axes))

    def _accumulate(self, source: ob.Tensor) -> None:
        if not self._device_can_compute:
            return super()._accumulate(source)
        shape, (target, values) = places_of(self, source)
        return kernels.accumulate(self._device, shape, target, values)


def places_of(*tensors: ob.Tensor) -> tuple[BHWC, list[Place]]:
    """Return the shape in which a kernel walks tensors of one shape, and the place of each."""
    own = [ours(tensor) for tensor in tensors]
    first = own[0]
    if all(tensor._is_dense for tensor in own):
        shape = BHWC(1, 1, 1, first.total_size // first.data_type.numpy.itemsize)
    else:
        shape = to_bhwc(first.info)
    return shape, [tensor._place(shape) for tensor in own]


def ours(tensor: ob.Tensor) -> ClTensor:
    """Return the tensor, or a view if a host has bound one of another class in our arena."""
    if isinstance(tensor, ClTensor):
        return tensor
    view = ClTensor(tensor.info)
    view.set_buffer(tensor.require_buffer())
    return view
