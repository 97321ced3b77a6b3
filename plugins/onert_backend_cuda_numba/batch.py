"""Stepping any number of weights in one launch. Importing this loads Numba."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

import onert_backend as ob
from onert_backend_cuda_numba.device import Device, DeviceRange
from onert_backend_cuda_numba.exported import span_of
from onert_backend_cuda_numba.kernels import optimizers
from onert_backend_cuda_numba.kernels.table import CHUNK, Row

_MOST_SUMS = 2048  # enough blocks to keep a GPU busy, and few enough to read back


class CudaUpdateBatch(ob.UpdateBatch):
    """Keeps the addresses of its tensors in a table on the GPU. One weight needs no table."""

    def __init__(self, device: Device, updates: Sequence[ob.Update]) -> None:
        super().__init__(updates)
        self._device = device
        rows = []
        self._chunks = 0
        for update in updates:
            rows.append(row := _row(update, self._chunks))
            self._chunks += -(-row.length // CHUNK)
        first_row, *others = rows
        table = DeviceRange(0, 0)
        if others:
            data = np.array(others, np.int64).reshape(-1).view(np.uint8)
            device.write(table := device.allocate(data.size), data)
        self._rows = self._chunks, first_row, table, len(others)

    def apply(self, step: ob.UpdateStep) -> None:
        weight, gradient, moments, _ = self.updates[0]
        kernel = optimizers.update(weight.data_type, gradient.data_type, len(moments))
        self._device.launch(kernel, self._chunks, *self._rows, step)

    def squared_norm(self) -> float:
        kernel = optimizers.sum_squares(self.updates[0].gradient.data_type)
        sums = np.empty(self._sums.size // 8, np.float64)
        self._device.launch(kernel, len(sums), *self._rows, self._sums)
        self._device.read(self._sums, sums.view(np.uint8))
        return float(sums.sum())

    @cached_property
    def _sums(self) -> DeviceRange:
        return self._device.allocate(8 * min(self._chunks, _MOST_SUMS))


def _row(update: ob.Update, first_chunk: int) -> Row:
    m, v = (*update.moments, None, None)[:2]
    tensors = update.weight, update.gradient, m, v, update.master
    addresses = (0 if tensor is None else span_of(tensor).address for tensor in tensors)
    return Row(first_chunk, math.prod(update.weight.shape), *addresses)
