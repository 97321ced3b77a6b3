"""Weights, and stepping many of them in one launch."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

import onert_backend as ob
from onert_backend_gpu_cl.device import BufferRange, Device
from onert_backend_gpu_cl.tensor import ClTensor
from onert_backend_gpu_cl.updates import Launch, Operands, Rows, adding_squares, stepping

_PARTIAL_SUMS = 8192  # enough work-items to keep a GPU busy, and few enough to read back


class ClTrainableTensor(ClTensor, ob.TrainableTensor):
    """Takes each optimizer step in one pass."""

    def _update(self, update: ob.Update, step: ob.UpdateStep) -> None:
        operands = Operands(update)
        if not operands.suit(self._device):
            return super()._update(update, step)
        return operands.sweep(self._device, stepping(self._device, step))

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
        self._launches = [(group[0], self._upload(group)) for group in groups.values()]

    def apply(self, step: ob.UpdateStep) -> None:
        self._run(stepping(self._device, step), gradient_only=False)

    def squared_norm(self) -> float:
        sums = np.zeros(self._sums.length, self._sums.data_type.numpy)
        self._device.fill(self._sums, sums[:1])
        self._run(adding_squares(self._device, self._sums), gradient_only=True)
        self._device.read(self._sums, sums)
        total = float(sums.sum(dtype=np.float64))
        # Squares may overflow float32, and not every device has float64. The host has.
        return super().squared_norm() if math.isinf(total) else total

    @cached_property
    def _sums(self) -> BufferRange:
        is_wide = self.updates[0].weight.data_type is ob.DataType.FLOAT64
        real = ob.DataType.FLOAT64 if is_wide else ob.DataType.FLOAT32
        return self._device.allocate(_PARTIAL_SUMS * real.numpy.itemsize)._replace(data_type=real)

    def _upload(self, group: list[ob.Update]) -> Rows:
        return Rows.of(self._device, [(each.shape, each.views()) for each in map(Operands, group)])

    def _run(self, launch: Launch, *, gradient_only: bool) -> None:
        for first, rows in self._launches:
            operands = Operands(first)
            launch(operands.variant, rows, operands.views())
        for update in self._in_textures:
            Operands(update).sweep(self._device, launch, gradient_only=gradient_only)
