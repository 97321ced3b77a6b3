"""Optimizers. They are settings only: their state lives in the trainable tensors."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType
from onert_backend.ir.operand import OperandInfo


class AdamStep(NamedTuple):
    """The numbers of one step, which a kernel rounds to its own precision.

    m = beta1 * m + rest1 * g
    v = beta2 * v + rest2 * (g * g)
    w -= rate * m / (sqrt(v) + epsilon)
    """

    beta1: float
    rest1: float  # 1 - beta1
    beta2: float
    rest2: float  # 1 - beta2
    rate: float  # the learning rate, with the bias correction
    epsilon: float


class _Weights(Protocol):
    def apply_sgd(self, gradient: Any, learning_rate: float) -> None: ...
    def apply_adam(self, gradient: Any, step: AdamStep) -> None: ...


@dataclass(frozen=True, kw_only=True)
class SGD:
    """Plain gradient descent: `w -= learning_rate * g`."""

    learning_rate: float = 1e-2

    variable_count: ClassVar[int] = 0

    def __post_init__(self) -> None:
        _check_setting("learning_rate", self.learning_rate)

    def apply(self, weights: _Weights, gradient: Any, *, step: int = 1) -> None:
        """Update a trainable tensor in place. The step number makes no difference."""
        _trainable(weights).apply_sgd(gradient, float(self.learning_rate))


@dataclass(frozen=True, kw_only=True)
class Adam:
    """Adam as onert has it, with epsilon outside the bias correction."""

    learning_rate: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7

    variable_count: ClassVar[int] = 2

    def __post_init__(self) -> None:
        _check_setting("learning_rate", self.learning_rate)
        _check_setting("beta1", self.beta1, below=1)
        _check_setting("beta2", self.beta2, below=1)
        _check_setting("epsilon", self.epsilon)

    def apply(self, weights: _Weights, gradient: Any, *, step: int) -> None:
        """Update a trainable tensor and its variables in place. Steps count from 1."""
        step = whole_number(step, "The step", minimum=1)
        beta1, beta2 = float(self.beta1), float(self.beta2)
        rate = float(self.learning_rate) * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        numbers = AdamStep(beta1, 1 - beta1, beta2, 1 - beta2, rate, float(self.epsilon))
        _trainable(weights).apply_adam(gradient, numbers)


Optimizer: TypeAlias = SGD | Adam


def variable_info(weights: OperandInfo) -> OperandInfo:
    """Describe an optimizer variable: at least float32, as squared gradients underflow a half."""
    wide = weights.data_type is DataType.FLOAT64
    return OperandInfo(weights.shape, DataType.FLOAT64 if wide else DataType.FLOAT32)


def _check_setting(name: str, value: object, *, below: float = math.inf) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < below):
        raise InvalidInputError(f"{name} must be a number in [0, {below}), not {value!r}.")


def _trainable(weights: _Weights) -> _Weights:
    if not hasattr(weights, "apply_adam"):
        raise InvalidInputError(f"An optimizer updates a trainable tensor, not {weights!r}.")
    return weights
