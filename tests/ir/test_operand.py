import ml_dtypes
import numpy as np
import pytest

import onert_backend as ob


@pytest.mark.parametrize(
    ("shape", "data_type", "size"),
    [
        ((), "float64", 8),
        ((3, 0), "int32", 0),
        ((2, 3), np.float32, 24),
        (5, ml_dtypes.bfloat16, 10),
        ((5,), "INT4", 3),
        ((2, 64), "q4_0", 72),
        ((2, 64), "q8_0", 136),
    ],
)
def test_total_size(shape, data_type, size):
    assert ob.OperandInfo(shape, data_type).total_size == size


@pytest.mark.parametrize(
    ("shape", "data_type", "cause"),
    [
        ((-1,), "int8", "at least 0"),
        ((1.5,), "int8", "whole number"),
        ((2**40, 2**40), "int8", "too large"),
        ((2,), "complex64", "Use one of: float64"),
        ((2,), None, "not a data type"),
        ((33,), "q4_0", "multiple of 32"),
    ],
)
def test_bad_description_is_refused(shape, data_type, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.OperandInfo(shape, data_type)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_shape": (2, 2)}, "not within"),
        ({"max_shape": (9,)}, "not within"),
        ({"dynamic": True, "constant": True}, "cannot be dynamic"),
        ({"quantization": ob.Quantization([1, 2], axis=1)}, "2 scales do not match"),
    ],
)
def test_contradictory_description_is_refused(options, cause):
    with pytest.raises(ob.InvalidInputError, match=cause):
        ob.OperandInfo((2, 3), "int8", **options)


def test_one_zero_point_serves_all_channels():
    info = ob.OperandInfo((2, 3), "int8", quantization=ob.Quantization([0.5, 2], -3))
    assert ob.Tensor(info).quantization.zero_points == (-3, -3)
