"""Optimizers. They are settings only: their state lives in the trainable tensors."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, ClassVar, Protocol, TypeAlias

from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType
from onert_backend.ir.updates import (
    HALVES,
    StepNumbers,
    UpdateScheme,
    UpdateStep,
    Weight,
    next_step,
    variable_type,
)


class _Registry(Protocol):
    def _apply_all(
        self,
        scheme: UpdateScheme,
        numbers: StepNumbers,
        run_step: int | None,
        max_norm: float | None,
    ) -> float | None: ...


@dataclass(frozen=True, kw_only=True)
class _Optimizer(ABC):
    """What all optimizers share.

    Args:
        master_weights: Keep a float32 copy of each 16-bit weight, in which small steps add up.
        gradient_type: "float16" or "bfloat16", for the gradients of float32 weights.
    """

    learning_rate: float
    master_weights: bool = False
    gradient_type: str | None = None

    def __post_init__(self) -> None:
        self._settle("learning_rate")
        if not isinstance(self.master_weights, bool):
            raise InvalidInputError(
                f"master_weights must be True or False, not {self.master_weights!r}."
            )
        if self.gradient_type is not None:
            name = DataType(self.gradient_type).value
            if name not in HALVES:
                raise InvalidInputError(f"gradient_type is float16, bfloat16 or None, not {name}.")
            object.__setattr__(self, "gradient_type", name)

    def variables(self, data_type: str) -> dict[str, str]:
        """Return the name and the data type of each variable of a weight, in order."""
        return dict.fromkeys(self._scheme.variable_names(data_type), variable_type(data_type))

    def gradient_type_for(self, data_type: str) -> str:
        """Return the data type of a weight's gradient."""
        return self._scheme.gradient_type_for(data_type)

    def apply(self, weights: Weight, gradient: Any, *, step: int | None = None) -> None:
        """Update an `ITrainableTensor` and its variables in place.

        Args:
            step: That of the host's run, from 1. A weight counts its own, so this matters only to
                a host that resets or restores the variables by hand.
        """
        if not hasattr(weights, "apply_update"):
            raise InvalidInputError(f"An optimizer updates a trainable tensor, not {weights!r}.")
        scheme = self._scheme
        if not scheme.counts_steps:
            weights.apply_update(gradient, self._numbers_at(1), scheme)
            return
        number = next_step(weights, _run_step(step))
        weights.apply_update(gradient, self._numbers_at(number), scheme)
        weights.step_count = number

    def apply_all(
        self,
        registry: _Registry,
        *,
        step: int | None = None,
        max_norm: float | None = None,
        scale: float = 1.0,
    ) -> float | None:
        """Update every weight that has a gradient and is not frozen. The gradients are only read.

        Args:
            step: As for `apply`.
            max_norm: Shrink the gradients together, so that the norm of them all is at most this.
            scale: Multiplies each gradient before any clipping, as 1 / N averages a sum of N.

        Returns:
            With `max_norm`, the norm of the scaled gradients before clipping.

        Raises:
            StateError: If gradients share bytes. No weight has changed.
        """
        if not hasattr(registry, "_apply_all"):
            raise InvalidInputError(f"apply_all takes a TensorRegistry, not {registry!r}.")
        if max_norm is not None and max_norm != math.inf:  # No limit, to learn the norm.
            max_norm = _setting("max_norm", max_norm)
        numbers: StepNumbers = self._numbers
        if scale != 1:
            numbers = partial(self._scaled, _setting("scale", scale))
        return registry._apply_all(self._scheme, numbers, _run_step(step), max_norm)

    def _scaled(self, scale: float, step: int) -> UpdateStep:
        return self._numbers(step)._replace(scale=scale)

    @cached_property
    def _scheme(self) -> UpdateScheme:
        return UpdateScheme(self._moments(), self.master_weights, self.gradient_type)

    @cached_property
    def _latest(self) -> dict[int, UpdateStep]:
        return {}

    def _numbers_at(self, step: int) -> UpdateStep:
        """Work a step's numbers out only once, since that takes as long as a small step."""
        numbers = self._latest.get(step)
        if numbers is None:
            self._latest.clear()
            numbers = self._latest[step] = self._numbers(step)
        return numbers

    @abstractmethod
    def _moments(self) -> tuple[str, ...]:
        """Return the names of the running averages that it keeps of each gradient."""

    @abstractmethod
    def _numbers(self, step: int) -> UpdateStep:
        """Return the numbers of a step."""

    def _settle(self, name: str, *, below: float = math.inf) -> None:
        """Check a setting, and keep it as a plain float."""
        object.__setattr__(self, name, _setting(name, getattr(self, name), below=below))


@dataclass(frozen=True, kw_only=True)
class SGD(_Optimizer):
    """Gradient descent, with momentum as PyTorch has it."""

    learning_rate: float = 1e-2
    momentum: float = 0.0

    variable_count: ClassVar[int] = 0
    """The variables of a weight, besides any master copy. With momentum it is 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("momentum", below=1)
        if self.momentum:
            object.__setattr__(self, "variable_count", 1)

    def _moments(self) -> tuple[str, ...]:
        return ("momentum",) if self.momentum else ()

    def _numbers(self, step: int) -> UpdateStep:
        return UpdateStep(self.learning_rate, beta1=self.momentum)


@dataclass(frozen=True, kw_only=True)
class _AdamFamily(_Optimizer):
    learning_rate: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float

    variable_count: ClassVar[int] = 2
    """The variables of a weight, besides any master copy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("beta1", below=1)
        self._settle("beta2", below=1)
        self._settle("epsilon")

    def _moments(self) -> tuple[str, ...]:
        return ("m", "v")

    def _corrected(self, step: int, *, keep: float, epsilon: float) -> UpdateStep:
        """Return a step's numbers, with the bias of both moments corrected in the rate."""
        beta1 = self.beta1
        beta2 = self.beta2
        rate = self.learning_rate * math.sqrt(1 - beta2**step) / (1 - beta1**step)
        return UpdateStep(rate, 1.0, keep, beta1, 1 - beta1, beta2, 1 - beta2, epsilon)


@dataclass(frozen=True, kw_only=True)
class Adam(_AdamFamily):
    """Adam as onert has it, with epsilon outside the bias correction."""

    epsilon: float = 1e-7

    def _numbers(self, step: int) -> UpdateStep:
        return self._corrected(step, keep=1.0, epsilon=self.epsilon)


@dataclass(frozen=True, kw_only=True)
class AdamW(_AdamFamily):
    """Adam with decoupled weight decay, with PyTorch's arithmetic and defaults."""

    epsilon: float = 1e-8
    weight_decay: float = 1e-2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle("weight_decay")

    def _numbers(self, step: int) -> UpdateStep:
        # PyTorch adds epsilon to the corrected root. Here the root is not corrected, so epsilon is.
        epsilon = self.epsilon * math.sqrt(1 - self.beta2**step)
        keep = 1 - self.learning_rate * self.weight_decay
        return self._corrected(step, keep=keep, epsilon=epsilon)


Optimizer: TypeAlias = SGD | Adam | AdamW

OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": SGD, "adam": Adam, "adamw": AdamW}


def optimizer_to_json(optimizer: Optimizer) -> dict[str, Any]:
    """Return an optimizer's name and settings, as plain values."""
    name = next(name for name, kind in OPTIMIZERS.items() if isinstance(optimizer, kind))
    return {"name": name, **asdict(optimizer)}


def optimizer_from_json(stored: Any) -> Optimizer:
    """Rebuild an optimizer from what `optimizer_to_json` gave."""
    try:
        settings = {**stored}
        return OPTIMIZERS[settings.pop("name")](**settings)
    except (KeyError, TypeError):
        raise InvalidInputError(
            f"{stored!r} is not one of {', '.join(OPTIMIZERS)} with its settings."
        ) from None


def _run_step(step: int | None) -> int | None:
    return None if step is None else whole_number(step, "The step", minimum=1)


def _setting(name: str, value: Any, *, below: float = math.inf) -> float:
    with suppress(OverflowError):  # An integer may be too large for a float.
        if isinstance(value, Real) and 0 <= float(value) < below:
            return float(value)
    raise InvalidInputError(f"{name} must be a number in [0, {below}), not {value!r}.")
