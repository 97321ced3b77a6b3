"""Tensors in device memory. Importing this loads Numba."""

import math
import sys
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_cuda_numba.batch import CudaUpdateBatch, step_alone
from onert_backend_cuda_numba.device import Kernel
from onert_backend_cuda_numba.exported import ExportedTensor, span_of
from onert_backend_cuda_numba.kernels import elementwise, transpose

_TO_NCHW = (0, 3, 1, 2)


class CudaTensor(ExportedTensor):
    """Queues kernels on its backend's stream."""

    def _fill(self, element: NDArray[Any]) -> None:
        count = self._count
        bits = int.from_bytes(element.tobytes(), sys.byteorder)
        self._device.launch(elementwise.fill(element.itemsize), count, self._span, count, bits)

    def _copy(self, source: ob.Tensor) -> None:
        self._device.copy(self._span, span_of(source))

    def _convert(self, source: ob.Tensor) -> None:
        if not elementwise.can_convert(self.data_type, source.data_type):
            return super()._convert(source)
        return self._map(elementwise.convert(self.data_type, source.data_type), source)

    def _permute(self, source: ob.Tensor, axes: tuple[int, ...]) -> None:
        # Each image is a matrix of pixels by channels, or of channels by pixels.
        split = 3 if axes == _TO_NCHW else 2
        rows = math.prod(source.shape[1:split])
        columns = math.prod(source.shape[split:])
        if 1 in (rows, columns):
            return self._copy(source)
        tile = transpose.tile_for(rows, columns)
        tiles = source.shape[0] * -(-rows // tile.rows) * -(-columns // tile.columns)
        kernel = transpose.transpose(self.data_type.numpy.itemsize, tile)
        spans = self._span, span_of(source)
        return self._device.launch(kernel, tiles, *spans, tiles, rows, columns)

    def _accumulate(self, source: ob.Tensor) -> None:
        self._map(elementwise.accumulate(self.data_type), source)

    def _map(self, kernel: Kernel, source: ob.Tensor) -> None:
        """Launch an elementwise kernel on this tensor and another of its shape."""
        count = self._count
        self._device.launch(kernel, count, self._span, span_of(source), count)

    @property
    def _count(self) -> int:
        """The values that a kernel sees: bytes, for a packed type."""
        return self.total_size // self.data_type.numpy.itemsize


class CudaTrainableTensor(CudaTensor, ob.TrainableTensor):
    """Takes each optimizer step in one pass."""

    def _update(self, update: ob.Update, step: ob.UpdateStep) -> None:
        step_alone(self._device, update, step)

    def _batch(self, updates: Sequence[ob.Update]) -> ob.UpdateBatch:
        return CudaUpdateBatch(self._device, updates)
