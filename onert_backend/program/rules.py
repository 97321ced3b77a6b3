"""What each operator allows and needs, as one table. It names TFLite's, circle's and ONNX's.

Each name needs a case in tests/program/rules, which checks its row against the operator's real
runtime and PyTorch's autograd.
"""

import enum
from typing import NamedTuple

from onert_backend.ir.graph import Graph, Operation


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


class Takes(enum.Enum):
    """What a floating-point constant is to the operator that takes it. See `weights.py`."""

    DATA = enum.auto()  # It stands where an activation would.
    WEIGHT = enum.auto()
    BIAS = enum.auto()
    TERM = enum.auto()  # a bias, a shift or a mask, by what is around it
    FACTOR = enum.auto()  # a scale, trained or not, by what is around it
    SETTING = enum.auto()  # such as a bound or an exponent
    STATISTIC = enum.auto()
    UNKNOWN = enum.auto()


class Rule(NamedTuple):
    """One row of the table."""

    reuse: Reuse = Reuse.NONE
    keeps: Keeps = Keeps.ALL
    differentiable: tuple[int, ...] | None = None  # the inputs with a derivative; None for all
    pure: bool = True  # whether its outputs depend on its inputs alone, and it does nothing else
    takes: tuple[Takes, ...] = (Takes.DATA,)  # for each input; the last stands for any more

    def takes_at(self, place: int) -> Takes:
        """Return what a constant is as the input at this place."""
        return self.takes[min(place, len(self.takes) - 1)]


_FIRST = (0,)
_NO_INPUT = ()

_TERMS = (Takes.TERM,)
_WEIGHTS = (Takes.WEIGHT,)
_LAYER = (Takes.DATA, Takes.WEIGHT, Takes.BIAS)
_PRODUCT = (Takes.WEIGHT, Takes.WEIGHT, Takes.BIAS)
_DATA_AND_SETTINGS = (Takes.DATA, Takes.SETTING)

_TABLE = {
    Rule(Reuse.VIEW, Keeps.NOTHING, _FIRST): """
        RESHAPE SQUEEZE EXPAND_DIMS Reshape Squeeze Unsqueeze Flatten Identity""",
    Rule(Reuse.IN_PLACE, Keeps.NOTHING, takes=_TERMS): "ADD Add",
    Rule(Reuse.IN_PLACE, Keeps.NOTHING): "SUB NEG Sub Neg",
    Rule(Reuse.IN_PLACE, Keeps.FACTORS, takes=(Takes.FACTOR,)): "MUL Mul",
    Rule(Reuse.IN_PLACE, Keeps.OUTPUTS, _FIRST): """
        RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LOGISTIC TANH EXP SQRT RSQRT ELU
        Relu Sigmoid Tanh Exp Sqrt Reciprocal Elu HardSigmoid""",
    Rule(Reuse.IN_PLACE, Keeps.INPUTS): "DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE Div",
    Rule(Reuse.IN_PLACE, Keeps.INPUTS, takes=_LAYER): "PRELU PRelu",
    Rule(Reuse.IN_PLACE, Keeps.INPUTS, takes=_DATA_AND_SETTINGS): "POW Pow Clip",
    Rule(Reuse.IN_PLACE, Keeps.INPUTS, _FIRST): """
        ABS LOG SIN COS SQUARE GELU HARD_SWISH LEAKY_RELU
        Abs Log Sin Cos Erf Gelu HardSwish LeakyRelu Softplus""",
    Rule(Reuse.IN_PLACE, Keeps.NOTHING, _NO_INPUT): """
        FLOOR CEIL ROUND SIGN LOGICAL_NOT LOGICAL_AND LOGICAL_OR QUANTIZE
        Floor Ceil Round Sign Not And Or""",
    Rule(
        Reuse.IN_PLACE, Keeps.INPUTS, (0, 1, 2), takes=(*_LAYER, Takes.STATISTIC)
    ): "BatchNormalization",
    Rule(Reuse.IN_PLACE, Keeps.SIDE_OUTPUTS, _FIRST, pure=False): "Dropout",
    Rule(keeps=Keeps.FACTORS, takes=_LAYER): """
        CONV_2D CONV_3D DEPTHWISE_CONV_2D Conv ConvTranspose""",
    Rule(keeps=Keeps.FACTORS, takes=_PRODUCT): "FULLY_CONNECTED BATCH_MATMUL Gemm MatMul",
    Rule(keeps=Keeps.OUTPUTS): "SOFTMAX LOG_SOFTMAX Softmax LogSoftmax",
    Rule(keeps=Keeps.NOTHING): """
        CONCATENATION PACK UNPACK SPLIT SPLIT_V AVERAGE_POOL_2D CAST DEQUANTIZE
        DEPTH_TO_SPACE SPACE_TO_DEPTH
        Concat Split AveragePool GlobalAveragePool Cast DepthToSpace SpaceToDepth""",
    Rule(keeps=Keeps.NOTHING, takes=_TERMS): "ADD_N Sum",
    Rule(keeps=Keeps.NOTHING, takes=_DATA_AND_SETTINGS): "PADV2 FILL Pad",
    Rule(keeps=Keeps.NOTHING, differentiable=_FIRST): """
        TRANSPOSE PAD MIRROR_PAD SLICE STRIDED_SLICE TILE BROADCAST_TO MEAN SUM
        RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
        Transpose Slice Tile Expand ReduceMean ReduceSum Resize Upsample""",
    Rule(keeps=Keeps.NOTHING, differentiable=_FIRST, takes=_WEIGHTS): "GATHER Gather",
    Rule(keeps=Keeps.NOTHING, differentiable=(1,), takes=_WEIGHTS): "EMBEDDING_LOOKUP",
    Rule(keeps=Keeps.NOTHING, differentiable=(1, 2)): "SELECT SELECT_V2 Where",
    Rule(keeps=Keeps.INPUTS, takes=_LAYER): """
        RMS_NORM INSTANCE_NORM
        LayerNormalization RMSNormalization InstanceNormalization GroupNormalization""",
    Rule(keeps=Keeps.INPUTS, takes=(Takes.SETTING, Takes.WEIGHT, Takes.DATA, Takes.BIAS)): """
        TRANSPOSE_CONV""",
    Rule(keeps=Keeps.INPUTS, takes=_WEIGHTS): "Einsum",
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
    return _uses_batch_statistics(operation) or (not operation.custom and operation.type in _RULES)


def rule_for(operation: Operation) -> Rule:
    """Return an operation's rule. One that has none shares nothing, and keeps everything."""
    if not has_rule(operation):
        impure = operation.custom or operation.bodies or operation.state
        is_pure = not (impure or operation.type.upper().startswith(_IMPURE_PREFIXES))
        return Rule(pure=is_pure, takes=(Takes.UNKNOWN,))
    rule = _RULES[operation.type]
    if _uses_batch_statistics(operation):
        return rule._replace(reuse=Reuse.NONE, keeps=Keeps.ALL)
    if operation.options.get("activation", "NONE") != "NONE":
        return rule._replace(keeps=rule.keeps | Keeps.OUTPUTS)
    return rule


def differentiable_inputs(graph: Graph, operation: Operation) -> dict[int, int]:
    """Return the operands that an operation has a derivative for, by their places as inputs."""
    places = rule_for(operation).differentiable
    return {
        place: operand
        for place, operand in enumerate(operation.inputs)
        if operand is not None
        and graph.operands[operand].is_float
        and (places is None or place in places)
    }


def is_loop(operation: Operation) -> bool:
    """Return whether an operation may run its bodies more than once."""
    return bool(operation.bodies) and operation.type.upper() not in ("IF", "CALL_ONCE")


def may_need_scratch(operation: Operation) -> bool:
    """Return whether a runtime is likely to need memory of its own for an operation."""
    return operation.custom or any(part in operation.type.upper() for part in _SCRATCH_PARTS)


def _uses_batch_statistics(operation: Operation) -> bool:
    """Return whether it is a batch norm in training mode, which reads all its input at once."""
    is_training = bool(operation.options.get("training_mode")) or len(operation.outputs) > 1
    return operation.type == "BatchNormalization" and is_training
