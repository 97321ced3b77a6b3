"""Tensors in host memory."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

import onert_backend as ob
from onert_backend_cpu_numba.shortcuts import (
    SMALL_BYTES,
    for_accumulate,
    for_copy,
    for_descent,
    for_fill,
    operations,
)
from onert_backend_cpu_numba.threads import SPLIT_FROM
from onert_backend_cpu_numba.views import CONVERTIBLE, Views, matrix_of


def _views_of(tensor: ob.Tensor) -> Views:
    return getattr(tensor, "_cpu_views", None) or _new_views(tensor)


def _new_views(tensor: ob.Tensor) -> Views:
    views = Views(tensor)
    if isinstance(tensor, CpuTensor):
        tensor._cpu_views = views
    return views


class CpuTensor(ob.Tensor):
    """Runs Numba kernels on its memory.

    Once a tensor has been used, and so has its views, the public methods try a shortcut first.
    They are written out in full, since each call of a helper would add a tenth to their time.
    """

    _cpu_views: Views | None = None

    def fill(self, value: float) -> None:
        ours = self._cpu_views
        if ours and type(value) in ours.plain_types and ours.lowest <= value <= ours.highest:
            if ours.fill is None:
                ours.fill = for_fill(ours)
            return ours.fill(value)
        return super().fill(value)

    def copy_from(self, source: ob.ITensor) -> None:
        ours = self._cpu_views
        theirs = getattr(source, "_cpu_views", None)
        if ours and theirs and ours.size < SPLIT_FROM:
            if ours.form is theirs.form and ours.size <= SMALL_BYTES:
                ours.memory[:] = theirs.memory  # This allows for overlap.
                return None
            are_apart = ours.end <= theirs.start or theirs.end <= ours.start
            if are_apart and (shortcut := for_copy(ours.form, theirs.form)):
                return shortcut(ours, theirs)
        return super().copy_from(source)

    def accumulate(self, source: ob.ITensor) -> None:
        ours = self._cpu_views
        theirs = getattr(source, "_cpu_views", None)
        if ours and theirs and ours.size < SPLIT_FROM:
            are_apart = ours.end <= theirs.start or theirs.end <= ours.start
            if are_apart and (shortcut := for_accumulate(ours.form, theirs.form)):
                return shortcut(ours, theirs)
        return super().accumulate(source)

    def _bind(self, buffer: ob.Buffer | None) -> None:
        super()._bind(buffer)
        self._cpu_views = None

    def _check_arena(self, arena: ob.Arena) -> None:
        if not isinstance(arena, ob.HostArena):
            raise ob.InvalidInputError(f"{self} needs host memory, but this buffer is on a device.")

    def _fill(self, element: NDArray[Any]) -> None:
        target = _views_of(self).bits
        bits = element.view(target.dtype)[()]
        if target.nbytes <= SMALL_BYTES:
            target.fill(bits)
        else:
            operations().fill(target, bits)

    def _copy(self, source: ob.Tensor) -> None:
        if self.total_size < SPLIT_FROM:  # On one thread nothing beats NumPy's memcpy.
            _views_of(self).bits[...] = _views_of(source).bits
        else:
            operations().copy(_views_of(self).bits, _views_of(source).bits)

    def _convert(self, source: ob.Tensor) -> None:
        if {self.data_type, source.data_type} <= CONVERTIBLE:
            operations().convert(_views_of(self).numbers, _views_of(source).numbers)
        else:
            super()._convert(source)

    def _permute(self, source: ob.Tensor, axes: tuple[int, ...]) -> None:
        rows, columns = matrix_of(source.shape, axes[1])
        operations().transpose(_views_of(self).bits, _views_of(source).bits, rows, columns)

    def _accumulate(self, source: ob.Tensor) -> None:
        if self.data_type.is_float:
            operations().add_floats(_views_of(self).numbers, _views_of(source).numbers)
        else:
            operations().add_integers(_views_of(self).bits, _views_of(source).bits)


class CpuTrainableTensor(CpuTensor, ob.TrainableTensor):
    """Takes each optimizer step in one pass."""

    def apply_update(
        self, gradient: ob.ITensor, step: ob.UpdateStep, scheme: ob.UpdateScheme
    ) -> None:
        ours = self._cpu_views
        theirs = getattr(gradient, "_cpu_views", None)
        has_variables = scheme.moments or scheme.master_weights
        if ours and theirs and ours.form is theirs.form and not has_variables:
            are_apart = ours.end <= theirs.start or theirs.end <= ours.start
            if are_apart and ours.size < SPLIT_FROM and not self.is_frozen:
                descend = for_descent(ours.form)
                descend(ours.numbers, theirs.numbers, step.rate, step.scale, step.keep)
                return
        super().apply_update(gradient, step, scheme)

    def _update(self, update: ob.Update, step: ob.UpdateStep) -> None:
        operations().update(_arrays_of(update), step)

    def _batch(self, updates: Sequence[ob.Update]) -> ob.UpdateBatch:
        return CpuBatch(updates)


class CpuBatch(ob.UpdateBatch):
    """Updates all its weights in one kernel, which finds them in a table of addresses."""

    def __init__(self, updates: Sequence[ob.Update]) -> None:
        super().__init__(updates)
        self._table = operations().UpdateTable([_arrays_of(update) for update in updates])

    def squared_norm(self) -> float:
        return float(self._table.squared_norm())

    def apply(self, step: ob.UpdateStep) -> None:
        self._table.update(step)


def _arrays_of(update: ob.Update) -> tuple[NDArray[Any] | None, ...]:
    """Return the weights, the gradient, two moments and the master copy: None for each absent."""
    weight, gradient, moments, master = update
    return (
        _views_of(weight).numbers,
        _views_of(gradient).numbers,
        _views_of(moments[0]).numbers if moments else None,
        _views_of(moments[1]).numbers if len(moments) == 2 else None,
        None if master is None else _views_of(master).numbers,
    )
