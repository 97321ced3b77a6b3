"""How a tensor goes to CuPy, PyTorch and Numba with no copy."""

from functools import cached_property
from typing import Any, cast

import onert_backend as ob
from onert_backend_cuda_numba import interop
from onert_backend_cuda_numba.arena import CudaArena
from onert_backend_cuda_numba.device import Device, DeviceRange

_SIMULATED = "A simulated tensor is not on a GPU, so it cannot be shared. Use read for a copy."
_NO_ORDERING = -1  # the stream that a DLPack consumer names if it orders the work itself


class ExportedTensor(ob.Tensor):
    """The half of `CudaTensor` that deals with memory and not with values."""

    _lent: tuple[object, ...] = ()
    """Owners of the memory given out by `__cuda_array_interface__`.

    Its consumers hold this tensor and never say when they are done, so these outlive the arena.
    """

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        span = span_of(self)
        stream = self._device.stream
        if stream is None:
            raise AttributeError(_SIMULATED)
        if not any(owner is span.owner for owner in self._lent):
            self._lent += (span.owner,)
        return {
            "version": 3,
            "shape": self.array_shape,
            "typestr": self.data_type.numpy.str,
            "data": (span.address if span.size else 0, False),
            "strides": None,
            "stream": stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._device.stream is None:
            raise BufferError(_SIMULATED)
        return interop.DLPACK_CUDA, self._device.ordinal

    def __dlpack__(self, **options: Any) -> Any:
        device = self.__dlpack_device__()
        if options.get("copy") or options.get("dl_device") not in (None, device):
            raise BufferError(f"{self} is shared only in place. Use read or copy_from for a copy.")
        if (stream := options.get("stream")) != _NO_ORDERING:
            self._device.hand_over(interop.stream_handle(stream))
        version = options.get("max_version")
        return interop.dlpack_capsule(span_of(self), self, self._device.ordinal, version)

    # These two are kept until the tensor is rebound, as each launch needs them.
    @cached_property
    def _span(self) -> DeviceRange:
        return _find_span(self)

    @cached_property
    def _device(self) -> Device:
        return cast(CudaArena, self.require_buffer().arena).device

    def _bind(self, buffer: ob.Buffer | None) -> None:
        super()._bind(buffer)
        vars(self).pop("_span", None)
        vars(self).pop("_device", None)

    def _check_arena(self, arena: ob.Arena) -> None:
        if not isinstance(arena, CudaArena):
            raise ob.InvalidInputError(f"{self} needs a buffer from an arena of cuda-numba.")


def span_of(tensor: ob.Tensor) -> DeviceRange:
    """Return the bytes of a tensor that is in a `CudaArena`."""
    return tensor._span if isinstance(tensor, ExportedTensor) else _find_span(tensor)


def _find_span(tensor: ob.Tensor) -> DeviceRange:
    arena, offset, _ = tensor.require_buffer()
    return cast(CudaArena, arena).span.part(offset, tensor.total_size)
