"""Conformance: fill, copy, conversion, layout changes and accumulation."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend.backend.interface import Backend
from onert_backend.ir.data_type import DataType
from onert_backend.ir.operand import Shape
from onert_backend.testing.cases import Suite, Test, each
from onert_backend.testing.support import (
    PLAIN_TYPES,
    SHAPES,
    alone,
    assert_holds,
    guarded,
    random_values,
)

_HALVES = (DataType.FLOAT16, DataType.BFLOAT16)
_CONVERSIONS = list(itertools.permutations((DataType.FLOAT32, *_HALVES), 2))
_OTHER_CONVERSIONS = [(DataType.FLOAT64, DataType.FLOAT32), (DataType.INT8, DataType.FLOAT32)]
_SKEWS = ((0, 0), (1, 1), (3, 2))  # of the target and the source: aligned, alike and unlike


_Pair = tuple[DataType, DataType]  # the source's type and the target's


def _each_pair(pairs: list[_Pair]) -> Callable[[Test], Test]:
    return each("pair", {"-".join(pair): pair for pair in pairs})


def _every_half(half: DataType) -> NDArray[Any]:
    return np.arange(2**16, dtype=np.uint16).view(half.numpy)


def _hard_floats(half: DataType) -> NDArray[np.float32]:
    """Return every tie between two halves, the floats next to each, and the special values."""
    with np.errstate(all="ignore"):
        exact = _every_half(half)[: 2**15].astype(np.float64)
        exact = exact[np.isfinite(exact)]
        above = np.append(exact[1:], 2 * exact[-1] - exact[-2])  # The last tie rounds to infinity.
    ties = ((exact + above) / 2).astype(np.float32).view(np.uint32)
    special = [0, 1, 0x007FFFFF, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF]
    positive = np.concatenate((ties - 1, ties, ties + 1, np.array(special, np.uint32)))
    return np.concatenate((positive, positive | 2**31)).view(np.float32)


def _check_copy(
    backend: Backend, values: NDArray[Any], data_type: DataType, skews: tuple[int, int] = (0, 0)
) -> None:
    with np.errstate(all="ignore"):
        # Every half is exactly a float32, so going through one rounds only once.
        wide = values.astype(np.float32) if DataType(values.dtype.name) in _HALVES else values
        expected = wide.astype(data_type.numpy)
    with (
        guarded(backend, random_values(values.shape, data_type, 1), skew=skews[0]) as target,
        guarded(backend, values, skew=skews[1]) as source,
    ):
        target.copy_from(source)
        assert_holds(target, expected)
        assert_holds(source, values)


class KernelSuite(Suite):
    """Each operation, at odd sizes and offsets, with a guard around every tensor."""

    @each("data_type", PLAIN_TYPES)
    def test_fill(self, backend: Backend, data_type: DataType) -> None:
        value = random_values((), data_type, 5)
        for shape, skew in itertools.product(SHAPES, (0, 3)):
            with guarded(backend, random_values(shape, data_type), skew=skew) as tensor:
                tensor.fill(value.item())
                assert_holds(tensor, np.full(shape, value))

    @each("data_type", PLAIN_TYPES)
    def test_copy(self, backend: Backend, data_type: DataType) -> None:
        for shape, skews in itertools.product(SHAPES, _SKEWS):
            _check_copy(backend, random_values(shape, data_type), data_type, skews)

    @each("data_type", [kind for kind in DataType if kind.is_packed])
    def test_packed_tensors_copy_as_bytes(self, backend: Backend, data_type: DataType) -> None:
        with backend.allocate(512) as arena:
            source, target = (arena.tensor(offset, (3, 32), data_type) for offset in (2, 254))
            source.write(values := random_values((source.total_size,), "uint8"))
            target.copy_from(source)
            assert_holds(target, values)

    @_each_pair([*_CONVERSIONS, *_OTHER_CONVERSIONS])
    def test_conversion(self, backend: Backend, pair: _Pair) -> None:
        source, target = pair
        for shape, skews in itertools.product(SHAPES, _SKEWS):
            _check_copy(backend, random_values(shape, source), target, skews)

    @_each_pair(_CONVERSIONS)
    def test_conversion_is_exact_for_every_half_and_every_tie(
        self, backend: Backend, pair: _Pair
    ) -> None:
        source, target = pair
        values = _every_half(source) if source in _HALVES else _hard_floats(target)
        _check_copy(backend, values, target)

    @each("data_type", ["float32", "uint8", "float16", "int64"])
    @each(
        "nhwc",
        [(2, 9, 5, 3), (1, 1, 1, 1), (2, 0, 3, 4), (3, 1, 2, 19), (1, 5, 7, 33), (2, 4, 4, 8)],
    )
    def test_layout_change(self, backend: Backend, data_type: str, nhwc: Shape) -> None:
        values = random_values(nhwc, data_type)
        nchw = values.transpose(0, 3, 1, 2)
        with (
            guarded(backend, values, layout="NHWC") as first,
            guarded(backend, np.zeros_like(nchw), layout="NCHW") as second,
            guarded(backend, np.zeros_like(values), layout="NHWC", skew=0) as third,
        ):
            second.copy_from(first)
            third.copy_from(second)
            assert_holds(second, nchw)
            assert_holds(third, values)

    @each("data_type", [kind for kind in PLAIN_TYPES if kind != "bool"])
    def test_accumulate(self, backend: Backend, data_type: DataType) -> None:
        for shape, skews in itertools.product(SHAPES, _SKEWS):
            a, b = (random_values(shape, data_type, seed) for seed in range(2))
            with (
                guarded(backend, a, skew=skews[0]) as total,
                guarded(backend, b, skew=skews[1]) as term,
            ):
                total.accumulate(term)
                assert_holds(total, np.add(a, b))
                assert_holds(term, b)

    @each("nhwc", [(2, 7, 11, 13), (1, 5, 7, 3), (1, 4, 4, 16)])
    def test_tensors_may_fill_their_arenas(self, backend: Backend, nhwc: Shape) -> None:
        """With no guard around them, a memory checker sees each stray read, too."""
        values = random_values(nhwc, "float32")
        nchw = values.transpose(0, 3, 1, 2)
        with (
            alone(backend, values, layout="NHWC") as first,
            alone(backend, np.zeros_like(nchw), layout="NCHW") as second,
            alone(backend, np.zeros_like(values), layout="NHWC") as third,
            alone(backend, np.zeros(nhwc, np.float16)) as half,
        ):
            second.copy_from(first)
            third.copy_from(second)
            first.fill(1)
            third.accumulate(first)
            first.copy_from(third)
            half.copy_from(first)
            assert_holds(second, nchw)
            assert_holds(half, (values + 1).astype(np.float16))

    @each("shift", [-13, -1, 0, 1, 13])
    @each("operation", ["copy", "convert", "permute", "accumulate"])
    def test_source_may_overlap_the_target(
        self, backend: Backend, operation: str, shift: int
    ) -> None:
        shape, count = (2, 6, 6, 6), 432
        memory = random_values((count + 32,), "float32")
        before, source_values = (memory[at:][:count].reshape(shape) for at in (16 + shift, 16))
        expected = {
            "copy": source_values,
            "convert": source_values.astype(np.float16),
            "permute": source_values.transpose(0, 3, 1, 2),
            "accumulate": before + source_values,
        }[operation]
        with backend.allocate(memory.nbytes) as arena:
            arena.tensor(0, memory.shape, "float32").write(memory)
            source = arena.tensor(64, shape, "float32", layout="NHWC")
            layout = "NCHW" if operation == "permute" else "NHWC"
            target = arena.tensor(64 + 4 * shift, shape, expected.dtype, layout=layout)
            (target.accumulate if operation == "accumulate" else target.copy_from)(source)
            assert_holds(target, expected)
