"""What an optimizer asks of a weight: the tensors that a step needs, and the step's numbers."""

from typing import NamedTuple

from onert_backend.ir.data_type import DataType
from onert_backend.ir.operand import OperandInfo

HALVES = ("float16", "bfloat16")


class Scheme(NamedTuple):
    """What an optimizer keeps beside each weight, and the gradients that it takes."""

    moments: tuple[str, ...] = ()
    master_weights: bool = False
    gradient_type: str | None = None

    def has_master(self, data_type: str) -> bool:
        return self.master_weights and data_type in HALVES

    def variable_names(self, data_type: str) -> tuple[str, ...]:
        return (*self.moments, "master") if self.has_master(data_type) else self.moments

    def gradient_type_for(self, data_type: str) -> str:
        return self.gradient_type if self.gradient_type and data_type == "float32" else data_type


PLAIN_SGD = Scheme()
PLAIN_ADAM = Scheme(("m", "v"))


class AdamStep(NamedTuple):
    """The numbers of one step of plain Adam, which a kernel rounds to its own precision.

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

    @classmethod
    def of_adam(cls, step: AdamStep) -> "UpdateStep":
        """Return the numbers that take the same step."""
        beta1, rest1, beta2, rest2, rate, epsilon = step
        return cls(rate, 1.0, 1.0, beta1, rest1, beta2, rest2, epsilon)

    def to_adam(self) -> AdamStep:
        """Return the numbers that plain Adam has, which leaves out `scale` and `keep`."""
        return AdamStep(self.beta1, self.rest1, self.beta2, self.rest2, self.rate, self.epsilon)


def variable_type(data_type: str) -> str:
    """Return the type of a weight's variables. Squared gradients would underflow a half."""
    return "float64" if data_type == "float64" else "float32"


def variable_info(weights: OperandInfo) -> OperandInfo:
    """Describe an optimizer variable."""
    return OperandInfo(weights.shape, DataType(variable_type(weights.data_type)))
