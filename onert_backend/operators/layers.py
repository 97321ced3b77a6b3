"""What an operator computes, in words that hold for every format.

A set of operators implements these few layers, and so gets all the operators of TFLite, circle and
ONNX that come down to them. Three things hold of each:

1. Its tensors are the operator's, in the operator's order. Any further input only describes it.
2. Those that it computes with are dense float32, and have exactly the sizes that it states.
3. Its backward pass is given only what its docstring says that it reads.
"""

import enum
import math
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from onert_backend.ir.operand import Shape


class Clamp(NamedTuple):
    """Bounds on a layer's output, such as a fused ReLU. With any, backward reads the output."""

    low: float = -math.inf
    high: float = math.inf


UNCLAMPED = Clamp()


class Sliding(NamedTuple):
    """How a window moves along one axis. `before` and `after` are the padding."""

    size: int
    out_size: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """The positions from a window's first tap to its last."""
        return (self.taps - 1) * self.dilation + 1


class Convolution(NamedTuple):
    """Takes an image, weights and perhaps a bias. Each factor's derivative reads the other factor.

    Attributes:
        channels_last: Whether the images are NHWC and the weights OHWI. If not, NCHW and OIHW.
        filters_last: Whether the weights are HWO instead, as TFLite's depthwise ones are.
        clamp: Only a layer with its channels last has one.
    """

    batch: int
    channels: int
    filters: int
    groups: int
    rows: Sliding
    columns: Sliding
    channels_last: bool
    filters_last: bool = False
    clamp: Clamp = UNCLAMPED


class Pooling(NamedTuple):
    """The mean or the largest value of each window. For the largest, backward reads the input.

    Attributes:
        counts_padding: Whether a mean counts the padding among its values.
    """

    batch: int
    channels: int
    rows: Sliding
    columns: Sliding
    channels_last: bool
    is_largest: bool
    counts_padding: bool = False
    clamp: Clamp = UNCLAMPED


class Product(NamedTuple):
    """`scale * left @ right + bias_scale * bias`. Each factor's derivative reads the other factor.

    Attributes:
        left, right: The shapes as they are stored, of one rank, which is at least 2.
        bias: A shape that broadcasts to the output's, if there is a third input.
    """

    left: Shape
    right: Shape
    output: Shape
    transposes_left: bool = False
    transposes_right: bool = False
    bias: Shape | None = None
    scale: float = 1.0
    bias_scale: float = 1.0
    clamp: Clamp = UNCLAMPED


class Curve(enum.Enum):
    """A function of one value. `a` and `b` are the numbers of an `Activation`."""

    CLAMP = enum.auto()  # between a and b
    LEAKY_RELU = enum.auto()  # with the slope a
    ELU = enum.auto()  # which levels off at -a
    SIGMOID = enum.auto()
    TANH = enum.auto()
    HARD_SIGMOID = enum.auto()  # a * x + b, between 0 and 1
    HARD_SWISH = enum.auto()
    GELU = enum.auto()
    TANH_GELU = enum.auto()
    ERF = enum.auto()
    EXP = enum.auto()
    LOG = enum.auto()
    SQRT = enum.auto()
    RSQRT = enum.auto()
    RECIPROCAL = enum.auto()
    SQUARE = enum.auto()
    ABS = enum.auto()
    NEGATE = enum.auto()

    @property
    def reads_output(self) -> bool:
        """Whether its slope is worked out from its output, and not from its input."""
        return self in _READ_OUTPUT


_READ_OUTPUT = {Curve.CLAMP, Curve.ELU, Curve.SIGMOID, Curve.TANH, Curve.HARD_SIGMOID}
_READ_OUTPUT |= {Curve.EXP, Curve.SQRT, Curve.RSQRT, Curve.RECIPROCAL}


class Activation(NamedTuple):
    """A curve at each value. Backward reads what the curve says, and for NEGATE nothing."""

    length: int
    curve: Curve
    a: float = 0.0
    b: float = 0.0


class Clip(NamedTuple):
    """A clamp between two more inputs, each one number or left out.

    Backward reads those, and whichever of the input and the output it is given.
    """

    length: int


class Binary(enum.Enum):
    """A function of two values."""

    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    MAXIMUM = enum.auto()
    MINIMUM = enum.auto()
    SQUARED_DIFFERENCE = enum.auto()
    POWER = enum.auto()
    PRELU = enum.auto()


class Arithmetic(NamedTuple):
    """Combines two inputs, whose shapes have the output's rank and broadcast to it.

    Backward reads nothing for a sum or a difference, the other factor for a product, and both
    inputs for the rest.
    """

    function: Binary
    left: Shape
    right: Shape
    output: Shape
    clamp: Clamp = UNCLAMPED


class Reduction(NamedTuple):
    """`scale` times the sum over the axes on which `output` is 1. Backward reads nothing."""

    input: Shape
    output: Shape
    scale: float


class Around(NamedTuple):
    """A shape as one axis, with the count of values before it and after it."""

    outer: int
    length: int
    inner: int

    @classmethod
    def axis(cls, shape: Shape, axis: int) -> "Around":
        """Group a shape around one of its axes, which is not negative."""
        return cls(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


class BatchNorm(NamedTuple):
    """Takes values, and for each channel a scale, a shift, a mean and a variance.

    Backward reads all five.

    Attributes:
        momentum: If not None, the batch's own statistics are used. Two more outputs may then hold
            the running ones, of which this share stays.
    """

    shape: Around
    epsilon: float
    momentum: float | None = None


class LayerNorm(NamedTuple):
    """Takes rows, a scale and perhaps a shift. Backward reads all three."""

    rows: int
    length: int
    epsilon: float


class Softmax(NamedTuple):
    """The softmax of `beta` times the input, or its logarithm. Backward reads the output."""

    shape: Around
    is_log: bool = False
    beta: float = 1.0


class Box(NamedTuple):
    """Some values of a tensor: from which, and how far apart along each axis of a `Move`."""

    place: int  # among the layer's inputs, or its outputs
    start: int
    strides: tuple[int, ...]


class Move(NamedTuple):
    """Copies a box of an input to a box of an output."""

    shape: Shape
    source: Box
    target: Box


class Rearrangement(NamedTuple):
    """Only moves values, as a reshape, a pad or a transpose does. Backward reads nothing.

    No two moves write the same value. One with a stride of 0 reads a value many times.

    Attributes:
        is_padded: Whether the moves leave some of the output. That is set to zero, or to the one
            number in the input at `padding_place`.
    """

    moves: tuple[Move, ...]
    is_padded: bool = False
    padding_place: int | None = None


class Conversion(NamedTuple):
    """Makes float32 of constants that are stored as float16 or float64. It has no backward pass."""

    data_type: str


class Literal(NamedTuple):
    """Fills its output, of any type, with one known value or with one for each of its own.

    With none, the output only decides shapes. Those are fixed in a plan, so it is left unwritten.
    """

    values: NDArray[Any] | None = None


class LossKind(enum.StrEnum):
    """The two cross-entropies take logits."""

    CROSS_ENTROPY = "cross-entropy"
    BINARY_CROSS_ENTROPY = "binary-cross-entropy"
    MEAN_SQUARED_ERROR = "mse"


class Criterion(NamedTuple):
    """A loss. It takes the model's output and a label of the same shape, and gives one number.

    Attributes:
        shape: Around the axis of the classes.
        counted: How many of the outer rows count. The derivative of the others is zero.
        scale: What the sum over those is multiplied by.
    """

    kind: LossKind
    shape: Around
    counted: int
    scale: float


Layer: TypeAlias = (
    Convolution
    | Pooling
    | Product
    | Activation
    | Clip
    | Arithmetic
    | Reduction
    | BatchNorm
    | LayerNorm
    | Softmax
    | Rearrangement
    | Conversion
    | Literal
)


def settings_of(layer: Layer) -> tuple[int | None, ...]:
    """Return the places of the inputs that a layer takes for fixed, and has no derivative for."""
    if isinstance(layer, Clip):
        return 1, 2
    return (layer.padding_place,) if isinstance(layer, Rearrangement) else ()
