"""Tensors in device memory. Importing this loads Numba."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_cuda_numba.batch import CudaUpdateBatch
from onert_backend_cuda_numba.device import Kernel
from onert_backend_cuda_numba.exported import ExportedTensor, span_of
from onert_backend_cuda_numba.kernels import elementwise, transpose

_TO_NCHW = (0, 3, 1, 2)


class CudaTensor(ExportedTensor):
    """Queues kernels on its backend's stream."""

    def _fill(self, element: NDArray[Any]) -> None:
        bits = element.view(f"u{element.itemsize}").item()
        self._map(elementwise.fill(element.itemsize), [], bits)

    def _copy(self, source: ob.Tensor) -> None:
        self._device.copy(span_of(self), span_of(source))

    def _convert(self, source: ob.Tensor) -> None:
        if not elementwise.can_convert(self.data_type, source.data_type):
            return super()._convert(source)
        return self._map(elementwise.convert(self.data_type, source.data_type), [source])

    def _permute(self, source: ob.Tensor, axes: tuple[int, ...]) -> None:
        # Each image is a matrix of pixels by channels, or of channels by pixels.
        split = 3 if axes == _TO_NCHW else 2
        rows, columns = math.prod(source.shape[1:split]), math.prod(source.shape[split:])
        if 1 in (rows, columns):
            return self._copy(source)
        tile = transpose.tile_for(rows, columns)
        tiles = source.shape[0] * -(-rows // tile.rows) * -(-columns // tile.columns)
        kernel = transpose.transpose(self.data_type.numpy.itemsize, tile)
        spans = span_of(self), span_of(source)
        return self._device.launch(kernel, tiles, *spans, tiles, rows, columns)

    def _accumulate(self, source: ob.Tensor) -> None:
        self._map(elementwise.accumulate(self.data_type), [source])

    def _map(self, kernel: Kernel, others: list[ob.Tensor], *settings: Any) -> None:
        """Launch an elementwise kernel on this tensor and others of its shape."""
        count = self.total_size // self.data_type.numpy.itemsize
        self._device.launch(kernel, count, *map(span_of, (self, *others)), count, *settings)


class CudaTrainableTensor(CudaTensor, ob.TrainableTensor):
    """Takes each optimizer step in one pass."""

    def _update(self, update: ob.Update, step: ob.UpdateStep) -> None:
        self._batch([update]).apply(step)

    def _batch(self, updates: Sequence[ob.Update]) -> ob.UpdateBatch:
        return CudaUpdateBatch(self._device, updates)
