"""Stepping any number of weights in one launch. Importing this loads Numba."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

import onert_backend as ob
from onert_backend_cuda_numba.device import Device, DeviceRange, Kernel
from onert_backend_cuda_numba.exported import span_of
from onert_backend_cuda_numba.kernels import optimizers
from onert_backend_cuda_numba.kernels.table import CHUNK, Row

_MOST_SUMS = 2048  # enough blocks to keep a GPU busy, and few enough to read back
_NO_TABLE = DeviceRange(0, 0)


class CudaUpdateBatch(ob.UpdateBatch):
    """Keeps the addresses of its tensors in a table on the GPU."""

    def __init__(self, device: Device, updates: Sequence[ob.Update]) -> None:
        super().__init__(updates)
        self._device = device
        rows = []
        self._chunks = 0
        for update in updates:
            rows.append(row := _row(update, self._chunks))
            self._chunks += _chunks_in(row)
        first_row, *others = rows
        table = _NO_TABLE
        if others:
            data = np.array(others, np.int64).reshape(-1).view(np.uint8)
            device.write(table := device.allocate(data.size), data)
        self._rows = self._chunks, first_row, table, len(others)

    def apply(self, step: ob.UpdateStep) -> None:
        self._device.launch(_kernel_for(self.updates[0]), self._chunks, *self._rows, step)

    def squared_norm(self) -> float:
        kernel = optimizers.sum_squares(self.updates[0].gradient.data_type)
        sums = np.empty(self._sums.size // 8, np.float64)
        self._device.launch(kernel, len(sums), *self._rows, self._sums)
        self._device.read(self._sums, sums.view(np.uint8))
        return float(sums.sum())

    @cached_property
    def _sums(self) -> DeviceRange:
        return self._device.allocate(8 * min(self._chunks, _MOST_SUMS))


def step_alone(device: Device, update: ob.Update, step: ob.UpdateStep) -> None:
    """Take a step for one weight, which needs no table."""
    row = _row(update, 0)
    chunks = _chunks_in(row)
    device.launch(_kernel_for(update), chunks, chunks, row, _NO_TABLE, 0, step)


def _kernel_for(update: ob.Update) -> Kernel:
    weight, gradient, moments, _ = update
    return optimizers.update(weight.data_type, gradient.data_type, len(moments))


def _chunks_in(row: Row) -> int:
    return -(-row.length // CHUNK)


def _row(update: ob.Update, first_chunk: int) -> Row:
    weight, gradient, moments, master = update
    m, v = (*moments, None, None)[:2]
    tensors = weight, gradient, m, v, master
    addresses = [0 if tensor is None else span_of(tensor).address for tensor in tensors]
    return Row(first_chunk, math.prod(weight.shape), *addresses)
