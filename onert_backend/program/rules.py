"""What each operator allows and needs, as one table. It names TFLite's, circle's and ONNX's.

Each name needs a case in tests/program/rules, which checks its row against the operator's real
runtime and PyTorch's autograd.
"""

import enum
from typing import NamedTuple

from onert_backend.ir.graph import Operation


class Reuse(enum.Enum):
    """How the first output may share memory with an input."""

    NONE = enum.auto()
    VIEW = enum.auto()  # It is the first input's bytes, unchanged.
    IN_PLACE = enum.auto()  # Value i needs only value i of any input of its own shape.


class Keeps(enum.Flag):
    """What the backward step reads, beside the derivatives of the outputs."""

    NOTHING = 0
    INPUTS = enum.auto()
    OUTPUTS = enum.auto()
    FACTORS = enum.auto()  # The first two inputs multiply: each one's derivative reads the other.
    SIDE_OUTPUTS = enum.auto()  # such as a mask
    ALL = INPUTS | OUTPUTS


class Rule(NamedTuple):
    """One row of the table."""

    reuse: Reuse = Reuse.NONE
    keeps: Keeps = Keeps.ALL
    differentiable: tuple[int, ...] | None = None  # the inputs with a derivative; None for all
    pure: bool = True  # whether its outputs depend on its inputs alone, and it does nothing else


_FIRST, _NO_INPUT = (0,), ()

_TABLE = {
    Rule(Reuse.VIEW, Keeps.NOTHING, _FIRST): """
        RESHAPE SQUEEZE EXPAND_DIMS Reshape Squeeze Unsqueeze Flatten Identity""",
    Rule(Reuse.IN_PLACE, Keeps.NOTHING): "ADD SUB NEG Add Sub Neg",
    Rule(Reuse.IN_PLACE, Keeps.FACTORS): "MUL Mul",
    Rule(Reuse.IN_PLACE, Keeps.OUTPUTS, _FIRST): """
        RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LOGISTIC TANH EXP SQRT RSQRT ELU
        Relu Sigmoid Tanh Exp Sqrt Reciprocal Elu HardSigmoid""",
    Rule(Reuse.IN_PLACE, Keeps.INPUTS): """
        DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE PRELU POW Div PRelu Pow Clip""",
    Rule(Reuse.IN_PLACE, Keeps.INPUTS, _FIRST): """
        ABS LOG SIN COS SQUARE GELU HARD_SWISH LEAKY_RELU
        Abs Log Sin Cos Erf Gelu HardSwish LeakyRelu Softplus""",
    Rule(Reuse.IN_PLACE, Keeps.NOTHING, _NO_INPUT): """
        FLOOR CEIL ROUND SIGN LOGICAL_NOT LOGICAL_AND LOGICAL_OR QUANTIZE
        Floor Ceil Round Sign Not And Or""",
    Rule(Reuse.IN_PLACE, Keeps.INPUTS, (0, 1, 2)): "BatchNormalization",
    Rule(Reuse.IN_PLACE, Keeps.SIDE_OUTPUTS, _FIRST, pure=False): "Dropout",
    Rule(keeps=Keeps.FACTORS): """
        CONV_2D CONV_3D DEPTHWISE_CONV_2D FULLY_CONNECTED BATCH_MATMUL
        Conv ConvTranspose Gemm MatMul""",
    Rule(keeps=Keeps.OUTPUTS): "SOFTMAX LOG_SOFTMAX Softmax LogSoftmax",
    Rule(keeps=Keeps.NOTHING): """
        ADD_N CONCATENATION PACK UNPACK SPLIT SPLIT_V AVERAGE_POOL_2D CAST DEQUANTIZE
        DEPTH_TO_SPACE SPACE_TO_DEPTH PADV2 FILL
        Sum Concat Split AveragePool GlobalAveragePool Cast DepthToSpace SpaceToDepth Pad""",
    Rule(keeps=Keeps.NOTHING, differentiable=_FIRST): """
        TRANSPOSE PAD MIRROR_PAD SLICE STRIDED_SLICE TILE BROADCAST_TO MEAN SUM GATHER
        RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
        Transpose Slice Tile Expand ReduceMean ReduceSum Gather Resize Upsample""",
    Rule(keeps=Keeps.NOTHING, differentiable=(1, 2)): "SELECT SELECT_V2 EMBEDDING_LOOKUP Where",
    Rule(keeps=Keeps.INPUTS): """
        TRANSPOSE_CONV RMS_NORM INSTANCE_NORM
        LayerNormalization RMSNormalization InstanceNormalization GroupNormalization Einsum""",
    Rule(keeps=Keeps.ALL): """
        MAX_POOL_2D REDUCE_MAX REDUCE_MIN L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION
        MaxPool GlobalMaxPool ReduceMax ReduceMin LRN Max Min""",
    Rule(keeps=Keeps.NOTHING, differentiable=_NO_INPUT): """
        SHAPE RANK RANGE ZEROS_LIKE ONE_HOT ARG_MAX ARG_MIN
        EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL
        Shape Size Range Constant ConstantOfShape OneHot ArgMax ArgMin
        Equal Less LessOrEqual Greater GreaterOrEqual""",
    # The state that these touch keeps them in order.
    Rule(keeps=Keeps.NOTHING, differentiable=_NO_INPUT, pure=False): """
        VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE""",
}
_RULES = {name: rule for rule, names in _TABLE.items() for name in names.split()}

# No rule covers these, and they are also not constant for constant inputs.
_IMPURE_PREFIXES = (
    "RANDOM",
    "MULTINOMIAL",
    "HASHTABLE",
    "BERNOULLI",
    "STABLEHLO_RNG",
    "STABLEHLO_CUSTOM",
)

# Operators whose kernels commonly ask the runtime for scratch.
_SCRATCH_PARTS = ("CONV", "LSTM", "GRU", "RNN", "SVDF", "MEAN", "MATMUL", "SIGNAL", "FFT")


def has_rule(operation: Operation) -> bool:
    """Return whether the table covers an operation."""
    return not operation.custom and operation.type in _RULES


def rule_for(operation: Operation) -> Rule:
    """Return an operation's rule. One that has none shares nothing, and keeps everything."""
    if not has_rule(operation):
        impure = operation.custom or operation.bodies or operation.state
        return Rule(pure=not (impure or operation.type.upper().startswith(_IMPURE_PREFIXES)))
    rule = _RULES[operation.type]
    if operation.options.get("activation", "NONE") != "NONE":
        return rule._replace(keeps=rule.keeps | Keeps.OUTPUTS)
    return rule


def is_loop(operation: Operation) -> bool:
    """Return whether an operation may run its bodies more than once."""
    return bool(operation.bodies) and operation.type.upper() not in ("IF", "CALL_ONCE")


def may_need_scratch(operation: Operation) -> bool:
    """Return whether a runtime is likely to need memory of its own for an operation."""
    return operation.custom or any(part in operation.type.upper() for part in _SCRATCH_PARTS)
