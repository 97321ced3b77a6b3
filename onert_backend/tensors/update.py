"""The tensors of an optimizer step, and the slow way to take it, which works on any backend."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from onert_backend.ir.updates import UpdateStep, variable_type
from onert_backend.tensors.interface import ITensor
from onert_backend.tensors.tensor import Tensor


class Update(NamedTuple):
    """One weight's part in a step. `UpdateStep` has the formulas.

    The gradient has the weight's type, or 16 bits for a float32 weight. The moments and the master
    copy are float32, or float64 for a weight of that type, and a step computes in their type.

    A step starts from the master copy wherever that rounds to the weight, and elsewhere from the
    weight. So the copy needs no first value, and a host may set a weight at any time.
    """

    weight: Any  # a TrainableTensor
    gradient: Tensor
    moments: tuple[Tensor, ...] = ()
    master: Tensor | None = None

    @property
    def variables(self) -> tuple[Tensor, ...]:
        """The moments, and then any master copy."""
        return self.moments if self.master is None else (*self.moments, self.master)


class UpdateBatch:
    """Updates that one launch can do. A backend extends it with kernels.

    The weights have one class and one data type, and the gradients one data type. All the tensors
    are bound, not empty, apart and on one backend. The batch is dropped when one is rebound.
    """

    def __init__(self, updates: Sequence[Update]) -> None:
        self.updates = tuple(updates)

    def squared_norm(self) -> float:
        """Return the sum of the squares of the gradients' values."""
        return squared_norm(update.gradient for update in self.updates)

    def apply(self, step: UpdateStep) -> None:
        """Take a step for every weight."""
        for update in self.updates:
            update.weight._update(update, step)


@np.errstate(all="ignore")
def squared_norm(gradients: Iterable[ITensor]) -> float:
    """Return the sum of the squares of all their values, with nothing but `read`."""
    flat = (gradient.read().astype(np.float64).ravel() for gradient in gradients)
    return float(sum(values @ values for values in flat))


@np.errstate(all="ignore")
def update_in_numpy(update: Update, step: UpdateStep) -> None:
    """Take a step with nothing but `read` and `write`."""
    real = np.dtype(variable_type(update.weight.data_type)).type
    rate, scale, keep, beta1, rest1, beta2, rest2, epsilon = map(real, step)
    g = scale * update.gradient.read().astype(real)
    match update.moments:
        case (m, v):
            m.write(mean := beta1 * m.read() + rest1 * g)
            v.write(square := beta2 * v.read() + rest2 * (g * g))
            change = rate * mean / (np.sqrt(square) + epsilon)
        case (m,):
            m.write(velocity := beta1 * m.read() + g)
            change = rate * velocity
        case _:
            change = rate * g

    w = update.weight.read()
    if update.master is not None:
        master = update.master.read()
        w = np.where(master.astype(w.dtype) == w, master, w.astype(real))
    w = keep * w.astype(real) - change
    update.weight.write(w)
    if update.master is not None:
        update.master.write(w)
