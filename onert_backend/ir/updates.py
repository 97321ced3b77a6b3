"""What an optimizer asks of a weight: the tensors that a step needs, and the step's numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

from onert_backend.ir.data_type import DataType
from onert_backend.ir.operand import OperandInfo

HALVES = ("float16", "bfloat16")


class UpdateScheme(NamedTuple):
    """What an optimizer keeps beside each weight, and the gradients that it takes.

    A weight's `opt_vars` are its moments, and then any master copy.

    Attributes:
        moments: The names of the running averages of the gradient: none, one or two.
    """

    moments: tuple[str, ...] = ()
    master_weights: bool = False
    gradient_type: str | None = None

    @property
    def counts_steps(self) -> bool:
        """Whether a step depends on how many came before, as Adam's correction of bias does."""
        return len(self.moments) == 2

    def has_master(self, data_type: str) -> bool:
        """Return whether a weight of this type has a float32 copy, in which its steps add up."""
        return self.master_weights and data_type in HALVES

    def variable_names(self, data_type: str) -> tuple[str, ...]:
        return (*self.moments, "master") if self.has_master(data_type) else self.moments

    def gradient_type_for(self, data_type: str) -> str:
        return self.gradient_type if self.gradient_type and data_type == "float32" else data_type


class UpdateStep(NamedTuple):
    """The numbers of one step of any optimizer, which a kernel rounds to its own precision.

    With `g = scale * gradient`, the count of moments decides the change:

    none:  change = rate * g
    one:   m = beta1 * m + g
           change = rate * m
    two:   m = beta1 * m + rest1 * g
           v = beta2 * v + rest2 * (g * g)
           change = rate * m / (sqrt(v) + epsilon)

    Then `w = keep * w - change`.
    """

    rate: float  # the learning rate, with any bias correction
    scale: float = 1.0  # averages and clips the gradient
    keep: float = 1.0  # the share of a weight that decay leaves
    beta1: float = 0.0
    rest1: float = 0.0  # 1 - beta1
    beta2: float = 0.0
    rest2: float = 0.0  # 1 - beta2
    epsilon: float = 0.0


StepNumbers: TypeAlias = Callable[[int], UpdateStep]
"""Gives the numbers of a weight's first step, its second, and so on."""


class Weight(Protocol):
    """What an optimizer needs of an `ITrainableTensor`."""

    step_count: int

    @property
    def opt_vars(self) -> tuple[Any, ...]: ...

    def apply_update(self, gradient: Any, step: UpdateStep, scheme: UpdateScheme) -> None: ...


def has_stepped(weight: Weight) -> bool:
    """Return whether a weight's variables hold anything."""
    return any(variable.read().any() for variable in weight.opt_vars)


def next_step(weight: Weight, run_step: int | None) -> int:
    """Return the number of a weight's next step, from 1, given that of its host's run or None.

    A weight that joined the run late is behind it. None is ahead: a host that goes back has reset
    the variables, or restored them.
    """
    own = weight.step_count + 1
    if run_step is None:
        return own
    is_restored_by_hand = own == 1 and run_step > 1 and has_stepped(weight)
    return run_step if is_restored_by_hand else min(own, run_step)


def variable_type(data_type: str) -> str:
    """Return the type of a weight's variables. Squared gradients would underflow a half."""
    return "float64" if data_type == "float64" else "float32"


def variable_info(weights: OperandInfo) -> OperandInfo:
    """Describe an optimizer variable."""
    return OperandInfo(weights.shape, DataType(variable_type(weights.data_type)))
