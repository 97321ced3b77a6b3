"""From a tensor as a model's file has it to one that a backend can hold."""

from contextlib import suppress
from dataclasses import replace

from onert_backend.errors import InvalidInputError
from onert_backend.ir.data_type import DataType
from onert_backend.ir.graph import Operand, Role
from onert_backend.ir.operand import OperandInfo, Quantization, StoredQuantization

_OTHER_NAMES = {"ggml_q4_0": DataType.Q4_0, "ggml_q8_0": DataType.Q8_0, "resource": DataType.INT32}


def info_of(operand: Operand) -> OperandInfo:
    """Describe an operand. One of a type that we lack, or stored sparse, is a row of bytes."""
    constant = operand.role is Role.CONSTANT
    data_type = _OTHER_NAMES.get(operand.data_type, operand.data_type)
    with suppress(InvalidInputError):
        info = OperandInfo(operand.shape, data_type, constant=constant)
        if info.total_size == operand.size:
            return _quantized(info, operand.quantization)
    return OperandInfo(operand.size, DataType.UINT8, constant=constant)


def _quantized(info: OperandInfo, stored: StoredQuantization | None) -> OperandInfo:
    """Add a file's quantization, unless it means nothing, as a scale of zero does."""
    if stored is None:
        return info
    # Older converters give a bias the axis of its filter.
    axis = 0 if len(info.shape) == 1 else stored.axis
    with suppress(InvalidInputError):
        quantization = Quantization(stored.scales, stored.zero_points or 0, axis=axis)
        return replace(info, quantization=quantization)
    return info
