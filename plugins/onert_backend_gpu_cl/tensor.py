"""Dense tensors in a buffer, and the operations that stored tensors share with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_gpu_cl import kernels
from onert_backend_gpu_cl.arena import BufferArena, ClArena
from onert_backend_gpu_cl.device import Device, Span

_TO_NCHW = (0, 3, 1, 2)


class ClTensor(ob.Tensor):
    """Row-major values at an offset in a buffer.

    Operations reach the values only through `_values` and `_editing`, so a subclass that stores
    them in another way overrides just those.
    """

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

    def _values(self) -> Span:
        """Return the values, dense and on the device, to read."""
        return Span(self.cl_memory, self.cl_offset, self.total_size, self.data_type)

    @contextmanager
    def _editing(self, *, keep: bool) -> Iterator[Span]:
        """Lend dense values to change. Without `keep` they are undefined, and all must be set."""
        yield self._values()

    def _read(self, out: NDArray[Any]) -> None:
        self._device.read(self._values(), out)

    def _write(self, data: NDArray[Any]) -> None:
        with self._editing(keep=False) as target:
            self._device.write(target, data)

    def _fill(self, element: NDArray[Any]) -> None:
        with self._editing(keep=False) as target:
            self._device.fill(target, element)

    def _copy(self, source: ob.Tensor) -> None:
        with self._editing(keep=False) as target:
            self._device.copy(target, _ours(source)._values())

    def _convert(self, source: ob.Tensor) -> None:
        if not {self.data_type, source.data_type} <= kernels.CONVERTIBLE:
            return super()._convert(source)
        with self._editing(keep=False) as target:
            return kernels.convert(self._device, target, _ours(source)._values())

    def _permute(self, source: ob.Tensor, axes: tuple[int, ...]) -> None:
        # Height and width stay together, so each image is a matrix of pixels and channels.
        _, first, second, third = source.shape
        rows, columns = (first * second, third) if axes == _TO_NCHW else (first, second * third)
        with self._editing(keep=False) as target:
            kernels.transpose(self._device, target, _ours(source)._values(), rows, columns)

    def _accumulate(self, source: ob.Tensor) -> None:
        if not self._device_can_compute:
            return super()._accumulate(source)
        with self._editing(keep=True) as target:
            return kernels.accumulate(self._device, target, _ours(source)._values())


class ClTrainableTensor(ClTensor, ob.TrainableTensor):
    """Takes each optimizer step in one kernel."""

    def _sgd(self, gradient: ob.Tensor, learning_rate: float) -> None:
        if not self._device_can_compute:
            return super()._sgd(gradient, learning_rate)
        with self._editing(keep=True) as weights:
            return kernels.sgd(self._device, weights, _ours(gradient)._values(), learning_rate)

    def _adam(self, gradient: ob.Tensor, m: ob.Tensor, v: ob.Tensor, step: ob.AdamStep) -> None:
        if not self._device_can_compute:
            return super()._adam(gradient, m, v, step)
        with (
            self._editing(keep=True) as weights,
            _ours(m)._editing(keep=True) as mean,
            _ours(v)._editing(keep=True) as square,
        ):
            slope = _ours(gradient)._values()
            return kernels.adam(self._device, weights, slope, mean, square, step)


def _ours(tensor: ob.Tensor) -> ClTensor:
    """Return the tensor, or a view if a host has bound one of another class in our arena."""
    if isinstance(tensor, ClTensor):
        return tensor
    view = ClTensor(tensor.info)
    view.set_buffer(tensor.require_buffer())
    return view
