"""Weights, and stepping many of them in one launch."""

import math
import weakref
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

import onert_backend as ob
from onert_backend_gpu_cl.device import BufferRange, Device
from onert_backend_gpu_cl.places import Place
from onert_backend_gpu_cl.tensor import ClTensor
from onert_backend_gpu_cl.updates import Operands, Table, Work, table_of

_PARTIAL_SUMS = 8192  # enough work-items to keep a GPU busy, and few enough to read back


class _LastStep(NamedTuple):
    """A weight's launch, which holds for as long as its tensors keep their places."""

    places: dict[str, weakref.ref[Place]]  # A strong reference would keep a closed arena's buffer.
    table: Table


class ClTrainableTensor(ClTensor, ob.TrainableTensor):
    """Takes each optimizer step in one pass."""

    _last_step: _LastStep | None = None

    def _update(self, update: ob.Update, step: ob.UpdateStep) -> None:
        operands = Operands(update)
        places = {name: weakref.ref(place) for name, place in operands.places.items()}
        last = self._last_step
        if last is None or last.places != places:
            if not operands.suit(self._device):
                return super()._update(update, step)
            if not operands.are_in_buffers:
                return operands.sweep(self._device, partial(Table.update, step=step))
            last = self._last_step = _LastStep(places, table_of(self._device, [operands]))
        return last.table.update(operands.views(), step)

    def _batch(self, updates: Sequence[ob.Update]) -> ob.UpdateBatch:
        if not all(Operands(update).suit(self._device) for update in updates):
            return super()._batch(updates)
        return ClUpdateBatch(self._device, updates)


class ClUpdateBatch(ob.UpdateBatch):
    """One launch for all the weights whose tensors are in the same buffers.

    It keeps tensors and offsets but none of their OpenCL objects, so closing an arena frees it.
    """

    def __init__(self, device: Device, updates: Sequence[ob.Update]) -> None:
        super().__init__(updates)
        self._device = device
        groups: dict[Hashable, list[ob.Update]] = defaultdict(list)
        for update in updates:
            groups[Operands(update).launch_key()].append(update)
        self._in_textures = groups.pop(None, [])
        self._launches = [
            (group[0], table_of(device, [Operands(update) for update in group]))
            for group in groups.values()
        ]

    def apply(self, step: ob.UpdateStep) -> None:
        self._run(partial(Table.update, step=step), gradient_only=False)

    def squared_norm(self) -> float:
        sums = np.empty(self._sums.length, self._sums.data_type.numpy)
        self._device.clear(self._sums)
        self._run(partial(Table.add_squares, sums=self._sums), gradient_only=True)
        self._device.read(self._sums, sums)
        total = float(sums.sum(dtype=np.float64))
        # Squares may overflow float32, and not every device has float64. The host has.
        return super().squared_norm() if math.isinf(total) else total

    @cached_property
    def _sums(self) -> BufferRange:
        is_wide = self.updates[0].weight.data_type is ob.DataType.FLOAT64
        real = ob.DataType.FLOAT64 if is_wide else ob.DataType.FLOAT32
        return self._device.allocate(_PARTIAL_SUMS * real.numpy.itemsize)._replace(data_type=real)

    def _run(self, work: Work, *, gradient_only: bool) -> None:
        for first, table in self._launches:
            work(table, Operands(first).views())
        for update in self._in_textures:
            Operands(update).sweep(self._device, work, gradient_only=gradient_only)
