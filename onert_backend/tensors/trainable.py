"""The template for a backend's trainable tensor type."""

import itertools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.data_type import Layout, LayoutLike
from onert_backend.ir.operand import OperandInfo
from onert_backend.ir.updates import UpdateScheme, UpdateStep, variable_info
from onert_backend.tensors.interface import ITensor, ITrainableTensor
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.update import Update, UpdateBatch, update_in_numpy
from onert_backend.tensors.values import host_bytes


class _Checked:
    """A gradient and variables that have passed the checks, which cost more than a small step.

    It keeps neither the weight nor the gradient alive.
    """

    def __init__(self, update: Update, scheme: UpdateScheme) -> None:
        self.moments = update.moments
        self.master = update.master
        self._gradient = weakref.ref(update.gradient)
        self._scheme: UpdateScheme | None = scheme
        for tensor in (update.weight, update.gradient, *update.variables):
            tensor._watch(self)

    def covers(self, gradient: object, scheme: UpdateScheme) -> bool:
        return scheme == self._scheme and gradient is not None and gradient is self._gradient()

    def forget(self) -> None:
        self._scheme = None


@dataclass(slots=True)
class StepCounter:
    """Weights that `apply_all` steps together share one, so that counting costs nothing each."""

    step_count: int = 0
    is_shared: bool = False


class TrainableTensor(Tensor, ITrainableTensor):
    """A weight that works in any arena. A backend overrides `_update` and `_batch` with kernels.

    Args:
        trainable: False freezes it. A weight that is not floating-point is always frozen.
    """

    opt_var_names: tuple[str, ...] | None = None
    """What each variable is, if known. Another optimizer, or its checkpoint, is then refused."""

    def __init__(
        self, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN, trainable: bool = True
    ) -> None:
        super().__init__(info, layout=layout)
        if info.dynamic:
            raise InvalidInputError("A trainable tensor cannot be dynamic.")
        self._frozen = not (trainable and info.data_type.is_float)
        self._opt_vars: tuple[Tensor, ...] = ()
        self._last_checked: _Checked | None = None
        self._counter = StepCounter()

    @property
    def opt_vars(self) -> tuple[Tensor, ...]:
        return self._opt_vars

    @property
    def step_count(self) -> int:
        """The steps of Adam or AdamW that are in its variables."""
        return self._counter.step_count

    @step_count.setter
    def step_count(self, count: int) -> None:
        if self._counter.is_shared:
            self._count_with(StepCounter(count))
        else:
            self._counter.step_count = count

    @property
    def is_frozen(self) -> bool:
        """Whether optimizers must leave it alone."""
        return self._frozen

    def append_opt_var(self, variable: Tensor) -> None:
        """Add an optimizer variable: of this shape, and float32 unless the weight is float64."""
        self._check_not_frozen()
        expected = variable_info(self.info).data_type
        is_static = isinstance(variable, Tensor) and not variable.is_dynamic
        if not is_static or (variable.shape, variable.data_type) != (self.shape, expected):
            raise InvalidInputError(
                f"A variable of {self} is a {expected} tensor of the same shape, not {variable!r}."
            )
        self._opt_vars += (variable,)
        self._notify_watchers()

    def fill_buffer(self, data: Any) -> None:
        """Set the raw bytes, from exactly `total_size` bytes or an array of this data type."""
        self.require_buffer()
        if isinstance(data, np.ndarray):
            if data.dtype not in (np.uint8, self.data_type.numpy):
                raise InvalidInputError(
                    f"{self} cannot take the bytes of a {data.dtype} array. To convert, use write."
                )
            data = np.ascontiguousarray(data)
        raw = host_bytes(data)
        if len(raw) != self.total_size:
            raise InvalidInputError(f"{self} takes {self.total_size} bytes, but got {len(raw)}.")
        if len(raw):
            self._write(raw)

    def apply_update(self, gradient: Any, step: UpdateStep, scheme: UpdateScheme) -> None:
        known = self._last_checked
        if known and known.covers(gradient, scheme):
            self._update(Update(self, gradient, known.moments, known.master), step)
            return
        update = self._checked_update(gradient, scheme)
        if self.total_size:
            if update.gradient is gradient:
                self._last_checked = _Checked(update, scheme)
            self._update(update, step)

    def _count_with(self, counter: StepCounter) -> None:
        self._counter = counter
        self._notify_watchers()  # A batch may hold the old one.

    def _checked_update(self, gradient: ITensor, scheme: UpdateScheme) -> Update:
        """Return the tensors of a step, with a copy of a gradient that a kernel could not use."""
        self._check_not_frozen()
        self._check_gradient(gradient, scheme)
        local = self._local(gradient)
        variables = self._checked_variables(scheme)
        if any(map(local._overlaps, variables)):
            local = self._staged(local, local.data_type)
        if scheme.has_master(self.data_type):
            return Update(self, local, variables[:-1], master=variables[-1])
        return Update(self, local, variables)

    def _check_not_frozen(self) -> None:
        if self._frozen:
            raise StateError(f"{self} is frozen, so no optimizer applies to it.")

    def _check_gradient(self, gradient: ITensor, scheme: UpdateScheme) -> None:
        is_narrowed = (
            isinstance(gradient, ITensor)
            and gradient.data_type is not self.data_type
            and gradient.data_type == scheme.gradient_type_for(self.data_type)
        )
        if not is_narrowed or self._axes_from(gradient):
            self._check_alike(gradient)

    def _checked_variables(self, scheme: UpdateScheme) -> tuple[Tensor, ...]:
        names = scheme.variable_names(self.data_type)
        variables = self._opt_vars
        if not names:
            return ()
        if len(variables) != len(names) or self.opt_var_names not in (None, names):
            held = ", ".join(self.opt_var_names or ()) or len(variables)
            raise StateError(
                f"The optimizer needs {len(names)} optimizer variables ({', '.join(names)}), and "
                f"{self} has {held}. Give the builder or the plan the same optimizer."
            )
        reaches = self.require_buffer().arena._reaches
        on_one_backend = all(reaches(variable.require_buffer().arena) for variable in variables)
        pairs = itertools.combinations((self, *variables), 2)
        if not on_one_backend or any(a._overlaps(b) for a, b in pairs):
            raise StateError(f"{self} and its variables need separate memory on one backend.")
        return variables

    def _update(self, update: Update, step: UpdateStep) -> None:
        """Take a step for this weight."""
        update_in_numpy(update, step)

    def _batch(self, updates: Sequence[Update]) -> UpdateBatch:
        """Prepare to update many weights at once, of which this is the first."""
        return UpdateBatch(updates)


class TensorTypes(NamedTuple):
    """The classes of a backend's tensors."""

    tensor: type[Tensor] = Tensor
    trainable: type[TrainableTensor] = TrainableTensor
