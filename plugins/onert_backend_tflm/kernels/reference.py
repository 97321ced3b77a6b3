"""The reference kernels: one row for each builtin operator that TFLite Micro has."""

from collections.abc import Callable

from onert_backend_tflm.kernels import checks
from onert_backend_tflm.kernels import reference_requests as requests
from onert_backend_tflm.kernels.checks import alike, symmetric_int16, typed
from onert_backend_tflm.kernels.kernel import (
    OUTPUT,
    Check,
    Kernel,
    Node,
    Requests,
    Struct,
    plain,
    with_enums,
)

_BOOL = ("bool",)
_FLOAT = ("float32",)
_UP_TO_8 = (*_FLOAT, "int8")
_UP_TO_16 = (*_UP_TO_8, "int16")
_UP_TO_32 = (*_UP_TO_16, "int32")
_UP_TO_64 = (*_UP_TO_32, "int64")
_INDICES = ("int32", "int64")
_CAST_RESULTS = (*_UP_TO_32, "uint32")
_COMPARED = (*_UP_TO_8, *_INDICES)

# Parameters that several operators share.
_ONE_ENUM = with_enums(1, 4, short_alignment=1)
_ENUM_AND_FLAG = with_enums(2, 8, short_alignment=1)
_ONE_FLAG = plain(1, alignment=1)
_TWO_FLAGS = plain(2, alignment=1)
_ONE_INT = plain(4)
_TWO_INTS = plain(8)
_SHAPE_LIST = plain(36)
_POOL_PARAMETERS = plain(40)

_INT32_SECOND = typed(1, "int32")

_FLOAT_FUNCTION = Kernel(_FLOAT)
_ARG_EXTREME = Kernel(_UP_TO_8, _ONE_ENUM, checks=(_INT32_SECOND,), results=("int32",), opens=())
_EXTREME = Kernel(_UP_TO_64, checks=(alike,), opens=())
_COMPARISON = Kernel(_COMPARED, data=plain(32), checks=(alike,), results=_BOOL, opens=(0, 1))
_EQUALITY = _COMPARISON._replace(types=(*_COMPARED, "bool"))
_PAD = Kernel(
    _UP_TO_32, data=plain(56), checks=(_INT32_SECOND, checks.pad_value), max_rank=5, constants=(1,)
)
_POOL = Kernel(_UP_TO_16, _POOL_PARAMETERS, plain(32), checks=(checks.pool,))
_RESHAPING = Kernel(_UP_TO_8, prepare=requests.reshaping, resizes_output=True)
_BLOCK_SHUFFLE = _RESHAPING._replace(parameters=_ONE_INT, max_rank=4)
_BATCH_SHUFFLE = Kernel(_UP_TO_8, max_rank=4, opens=(0, OUTPUT))
_REDUCTION = Kernel(_BOOL, _ONE_FLAG, plain(44), requests.reduction, (_INT32_SECOND,))
_SUMMATION = _REDUCTION._replace(types=_UP_TO_16, prepare=requests.summation)
_REDUCE_EXTREME = _REDUCTION._replace(
    types=_UP_TO_8, checks=(_INT32_SECOND, checks.same_quantization)
)
_RESIZE = Kernel(_UP_TO_16, _TWO_FLAGS, max_rank=4, constants=(1,))

_ELEMENTWISE = {
    "ABS": Kernel(_UP_TO_16, data=plain(28), checks=(symmetric_int16,)),
    "CAST": Kernel((*_CAST_RESULTS, "bool"), _ENUM_AND_FLAG, results=_CAST_RESULTS),
    **dict.fromkeys(("CEIL", "COS", "EXP", "LOG", "ROUND"), _FLOAT_FUNCTION),
    **dict.fromkeys(("SIN", "SQRT", "SQUARE"), _FLOAT_FUNCTION),
    **dict.fromkeys(("FLOOR", "NEG"), Kernel(_FLOAT, opens=())),
    "DEQUANTIZE": Kernel(("int8", "uint8", "int16"), data=plain(32), results=_FLOAT),
    "ELU": Kernel(_UP_TO_8, data=plain(256)),
    "HARD_SWISH": Kernel(_UP_TO_8, data=plain(20)),
    "LEAKY_RELU": Kernel(_UP_TO_16, _ONE_INT, plain(24)),
    "LOGICAL_NOT": Kernel(_BOOL),
    "LOGISTIC": Kernel(_UP_TO_16, data=plain(16), checks=(symmetric_int16, checks.logistic)),
    "QUANTIZE": Kernel(
        (*_UP_TO_32, "uint8"),
        data=plain(32),
        checks=(checks.quantize,),
        results=("int8", "uint8", "int16", "int32"),
    ),
    "RELU": Kernel(_UP_TO_16, data=plain(28), checks=(symmetric_int16,)),
    "RELU6": Kernel(_UP_TO_16, data=plain(8), opens=(0,)),
    "RSQRT": Kernel(_UP_TO_16, data=plain(28), checks=(symmetric_int16,)),
    "TANH": Kernel(
        _UP_TO_16,
        data=plain(16),
        prepare=requests.first_input_twice,
        checks=(symmetric_int16, checks.tanh),
    ),
    "ZEROS_LIKE": Kernel((*_UP_TO_8, *_INDICES)),
}

_BROADCASTING = {
    "ADD": Kernel(_UP_TO_32, _ENUM_AND_FLAG, plain(60), checks=(alike, checks.plain_int32)),
    "ADD_N": Kernel(_UP_TO_8, prepare=requests.add_n, checks=(alike,)),
    "DIV": Kernel((*_UP_TO_8, "int32"), _ONE_ENUM, plain(28), checks=(alike, checks.plain_int32)),
    **dict.fromkeys(("EQUAL", "NOT_EQUAL"), _EQUALITY),
    **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD"), Kernel(_FLOAT, checks=(alike,))),
    "GREATER": _COMPARISON._replace(types=_UP_TO_64),
    **dict.fromkeys(("GREATER_EQUAL", "LESS", "LESS_EQUAL"), _COMPARISON),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR"), Kernel(_BOOL, opens=())),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), _EXTREME),
    "MUL": Kernel(_UP_TO_32, _ONE_ENUM, plain(36), checks=(alike, symmetric_int16)),
    "PRELU": Kernel(_UP_TO_16, data=plain(28), checks=(checks.prelu,)),
    "SELECT_V2": Kernel(_UP_TO_16, data=plain(1), checks=(typed(0, "bool"),), subject=1),
    "SQUARED_DIFFERENCE": Kernel(_UP_TO_32, data=plain(112), checks=(alike, symmetric_int16)),
    "SUB": Kernel(_UP_TO_32, _ENUM_AND_FLAG, plain(52), checks=(alike, checks.plain_int32)),
}

_LAYERS = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _POOL),
    "BATCH_MATMUL": Kernel(
        _UP_TO_16,
        plain(3, alignment=1),
        Struct(16, 32),
        requests.batch_matmul,
        (alike, symmetric_int16),
        max_rank=5,
        resizes_output=True,
    ),
    "CONV_2D": Kernel(
        _UP_TO_16, plain(28), Struct(56, 80), requests.convolution, (checks.convolution,)
    ),
    "DEPTHWISE_CONV_2D": Kernel(
        _UP_TO_16,
        plain(28),
        Struct(56, 80),
        requests.depthwise,
        (checks.convolution,),
        flaws=(checks.wide_bias,),
    ),
    "FULLY_CONNECTED": Kernel(
        _UP_TO_16,
        with_enums(5, 16, short_alignment=1)._replace(size64=32, alignment64=8),
        Struct(48, 72),
        requests.fully_connected,
        (checks.fully_connected,),
    ),
    "L2_POOL_2D": _RESHAPING._replace(types=_FLOAT, parameters=_POOL_PARAMETERS, max_rank=4),
    "RESIZE_BILINEAR": _RESIZE._replace(types=_UP_TO_8, checks=(checks.resize_bilinear,)),
    "RESIZE_NEAREST_NEIGHBOR": _RESIZE,
    "SVDF": Kernel(_UP_TO_8, with_enums(8, 12), plain(36), requests.svdf, (checks.svdf,)),
    "TRANSPOSE_CONV": Kernel(
        _UP_TO_16,
        with_enums(16, 20),
        Struct(72, 88),
        requests.transposed_convolution,
        (checks.transposed_convolution,),
        subject=2,
        opens=(1, 2, OUTPUT),
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Kernel(
        _UP_TO_16, plain(16), plain(688), requests.lstm, (checks.lstm,)
    ),
}

_ALONG_AXES = {
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), _ARG_EXTREME),
    "CUMSUM": Kernel(_UP_TO_8, _TWO_FLAGS, prepare=requests.cumsum, checks=(_INT32_SECOND,)),
    "L2_NORMALIZATION": Kernel(
        _UP_TO_8, _ONE_ENUM, plain(4), checks=(checks.no_activation,), max_rank=4
    ),
    "LOG_SOFTMAX": Kernel(_UP_TO_8, prepare=requests.log_softmax, checks=(checks.log_softmax,)),
    **dict.fromkeys(("MEAN", "SUM"), _SUMMATION),
    "REDUCE_ALL": _REDUCTION,
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), _REDUCE_EXTREME),
    "SOFTMAX": Kernel(
        _UP_TO_16,
        _ONE_INT,
        Struct(56, 80),
        requests.softmax,
        (checks.softmax,),
        results=_UP_TO_16,
    ),
}

_MOVING = {
    "BATCH_TO_SPACE_ND": _BATCH_SHUFFLE,
    "BROADCAST_ARGS": Kernel(_INDICES, checks=(alike,)),
    "BROADCAST_TO": Kernel(None, checks=(typed(1, *_INDICES),), max_rank=5, constants=(1,)),
    "CONCATENATION": Kernel(
        (*_UP_TO_64, "bool"),
        _TWO_INTS,
        Struct(24, 80),
        requests.first_input_twice,
        (checks.concatenation, checks.no_activation, symmetric_int16),
        max_rank=6,
    ),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"), _BLOCK_SHUFFLE),
    "DYNAMIC_UPDATE_SLICE": Kernel(_UP_TO_32, checks=(alike, typed(2, *_INDICES))),
    "EMBEDDING_LOOKUP": Kernel(
        _UP_TO_8,
        prepare=requests.embedding_lookup,
        checks=(typed(0, "int32"),),
        subject=1,
        results=_UP_TO_8,
        resizes_output=True,
    ),
    "EXPAND_DIMS": Kernel(_UP_TO_16, checks=(_INT32_SECOND,), constants=(1,)),
    "FILL": Kernel((*_UP_TO_8, "int32"), subject=1, constants=(0,)),
    "GATHER": _RESHAPING._replace(parameters=_TWO_INTS, checks=(_INT32_SECOND,)),
    "GATHER_ND": _RESHAPING._replace(checks=(_INT32_SECOND,)),
    "MIRROR_PAD": Kernel(_UP_TO_8, _ONE_ENUM, plain(20), requests.mirror_pad),
    "PACK": Kernel(_UP_TO_64, _TWO_INTS, opens=()),
    **dict.fromkeys(("PAD", "PADV2"), _PAD),
    "RESHAPE": Kernel(None, _SHAPE_LIST, opens=(0, OUTPUT)),
    "REVERSE_V2": Kernel((*_UP_TO_64, "uint8", "bool"), checks=(_INT32_SECOND,), max_rank=6),
    "SHAPE": Kernel(None, _ONE_ENUM, checks=(typed(OUTPUT, "int32"),), opens=()),
    "SLICE": Kernel((*_UP_TO_32, "bool"), checks=(typed(1, *_INDICES),), max_rank=5),
    "SPACE_TO_BATCH_ND": _BATCH_SHUFFLE._replace(data=plain(4), flaws=(checks.unpadded,)),
    "SPLIT": Kernel(_UP_TO_32, _ONE_INT, subject=1, constants=(0,), opens=(0,)),
    "SPLIT_V": Kernel(_UP_TO_32, _ONE_INT, constants=(2,), opens=(2,)),
    "SQUEEZE": Kernel(None, _SHAPE_LIST),
    "STRIDED_SLICE": Kernel(
        (*_UP_TO_32, "bool"),
        plain(24),
        plain(84),
        checks=(_INT32_SECOND, checks.strided_slice),
        max_rank=4,
        constants=(1, 2, 3),
    ),
    "TRANSPOSE": Kernel(_UP_TO_16, checks=(_INT32_SECOND,), max_rank=5, constants=(1,)),
    "UNPACK": Kernel(_UP_TO_32, _TWO_INTS, opens=()),
}

_CONTROL = {
    "ASSIGN_VARIABLE": Kernel(("resource", "int32"), data=Struct(0, 4), opens=(1,)),
    "CALL_ONCE": Kernel(None, _ONE_INT, plain(8)),
    "IF": Kernel(None, _TWO_INTS, plain(8), checks=(typed(0, "bool"),), opens=(0,)),
    "READ_VARIABLE": Kernel(None, opens=(0,)),
    "VAR_HANDLE": Kernel(None, Struct(8, 16, alignment64=8), plain(4), opens=()),
    "WHILE": Kernel(None, _TWO_INTS, plain(8), opens=()),
}

KERNELS = _ELEMENTWISE | _BROADCASTING | _LAYERS | _ALONG_AXES | _MOVING | _CONTROL


def tuned(
    name: str,
    *further_checks: Check,
    flaws: tuple[Check, ...] = (),
    data: int | None = None,
    prepare: Callable[[Node], Requests] | None = None,
) -> dict[str, Kernel]:
    """Return the reference kernel's row, with what a vendor's library changes in it."""
    kernel = KERNELS[name]
    changed = kernel._replace(
        data=kernel.data if data is None else plain(data),
        prepare=prepare or kernel.prepare,
        checks=(*kernel.checks, *further_checks),
        flaws=(*kernel.flaws, *flaws),
    )
    return {name: changed}
