"""The template for a backend's trainable tensor type."""

from typing import Any, NamedTuple

import numpy as np

from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.data_type import Layout, LayoutLike
from onert_backend.ir.operand import OperandInfo
from onert_backend.ir.optimizers import AdamStep, variable_info
from onert_backend.tensors.interface import ITensor, ITrainableTensor
from onert_backend.tensors.tensor import Tensor
from onert_backend.tensors.values import host_bytes


class TrainableTensor(Tensor, ITrainableTensor):
    """A weight that works in any arena. A backend overrides `_sgd` and `_adam` with kernels.

    Args:
        trainable: False freezes it. A weight that is not floating-point is always frozen.
    """

    def __init__(
        self, info: OperandInfo, *, layout: LayoutLike = Layout.UNKNOWN, trainable: bool = True
    ) -> None:
        super().__init__(info, layout=layout)
        if info.dynamic:
            raise InvalidInputError("A trainable tensor cannot be dynamic.")
        self._frozen = not (trainable and info.data_type.is_float)
        self._opt_vars: tuple[Tensor, ...] = ()

    @property
    def opt_vars(self) -> tuple[Tensor, ...]:
        return self._opt_vars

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

    def apply_sgd(self, gradient: ITensor, learning_rate: float) -> None:
        local = self._local_gradient(gradient)
        if self.total_size:
            self._sgd(local, learning_rate)

    def apply_adam(self, gradient: ITensor, step: AdamStep) -> None:
        local = self._local_gradient(gradient)
        if len(self._opt_vars) != 2:
            raise StateError(
                f"Adam needs 2 optimizer variables, and {self} has {len(self._opt_vars)}. "
                "Give the builder optimizer=Adam()."
            )
        m, v = self._opt_vars
        reaches = self.require_buffer().arena._reaches
        on_one_backend = reaches(m.require_buffer().arena) and reaches(v.require_buffer().arena)
        if not on_one_backend or self._overlaps(m) or self._overlaps(v) or m._overlaps(v):
            raise StateError(f"{self} and its variables need separate memory on one backend.")
        if local._overlaps(m) or local._overlaps(v):
            local = self._staged(local, local.data_type)
        if self.total_size:
            self._adam(local, m, v, step)

    def _check_not_frozen(self) -> None:
        if self._frozen:
            raise StateError(f"{self} is frozen, so no optimizer applies to it.")

    def _local_gradient(self, gradient: ITensor) -> Tensor:
        self._check_not_frozen()
        self._check_alike(gradient)
        return self._local(gradient)

    def _sgd(self, gradient: Tensor, learning_rate: float) -> None:
        """Take a step in float32, or in float64 for weights of that type."""
        real = variable_info(self.info).data_type.numpy.type
        with np.errstate(all="ignore"):
            change = real(learning_rate) * gradient.read().astype(real)
            self.write(self.read().astype(real) - change)

    def _adam(self, gradient: Tensor, m: Tensor, v: Tensor, step: AdamStep) -> None:
        """Take a step in the data type of the variables."""
        real = m.data_type.numpy.type
        beta1, rest1, beta2, rest2, rate, epsilon = map(real, step)
        g = gradient.read().astype(real)
        with np.errstate(all="ignore"):
            mean = beta1 * m.read() + rest1 * g
            square = beta2 * v.read() + rest2 * (g * g)
            self.write(self.read().astype(real) - rate * mean / (np.sqrt(square) + epsilon))
        m.write(mean)
        v.write(square)


class TensorTypes(NamedTuple):
    """The classes of a backend's tensors."""

    tensor: type[Tensor] = Tensor
    trainable: type[TrainableTensor] = TrainableTensor
