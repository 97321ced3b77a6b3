"""Conformance: arenas, views, reading and writing."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_raises

from onert_backend.backend.interface import Backend
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.ir.data_type import DataType
from onert_backend.ir.operand import OperandInfo
from onert_backend.tensors.tensor import Tensor
from onert_backend.testing.cases import Suite, each
from onert_backend.testing.support import PLAIN_TYPES, SHAPES, assert_holds, guarded, random_values


class MemorySuite(Suite):
    """Arenas, views, reading and writing."""

    @each("size", [4099, 0, 1])
    def test_new_arena_is_zero_filled(self, backend: Backend, size: int) -> None:
        for _ in range(2):  # The second may get the memory that the first has dirtied.
            with backend.allocate(size) as arena:
                tensor = arena.tensor(0, size, "uint8")
                assert_holds(tensor, np.zeros(size, np.uint8))
                tensor.fill(255)

    @each("data_type", PLAIN_TYPES)
    def test_read_gives_what_was_written(self, backend: Backend, data_type: DataType) -> None:
        for shape in SHAPES:
            values = random_values(shape, data_type)
            with guarded(backend, values) as tensor:
                assert_holds(tensor, values)

    def test_neither_read_nor_write_keeps_the_array(self, backend: Backend) -> None:
        with backend.allocate(4096) as arena:
            tensor, values = arena.tensor(0, 1024, "int32"), np.ones(1024, np.int32)
            tensor.write(values)
            values[:] = tensor.read()[:] = 2
            assert_holds(tensor, np.ones(1024, np.int32))

    def test_views_share_the_bytes(self, backend: Backend) -> None:
        with backend.allocate(64) as arena:
            arena.tensor(8, 2, "float32").write([1.5, -2])
            assert_holds(arena.tensor(12, 4, "uint8"), np.array([-2], np.float32).view(np.uint8))

    @each("offset", [-4, 2, 52])
    def test_view_out_of_range_or_misaligned_is_refused(
        self, backend: Backend, offset: int
    ) -> None:
        with backend.allocate(64) as arena, assert_raises(InvalidInputError):
            arena.tensor(offset, 4, "float32")

    def test_closed_arena_refuses_use(self, backend: Backend) -> None:
        with backend.allocate(16) as arena, backend.allocate(16) as other:
            tensor, alive = arena.tensor(0, 4, "float32"), other.tensor(0, 4, "float32")
            tensor.fill(1)
            arena.close()
            for use in (tensor.read, lambda: tensor.fill(0), lambda: alive.copy_from(tensor)):
                with assert_raises(StateError):
                    use()

    def test_tensors_copy_to_and_from_another_backend(self, backend: Backend) -> None:
        values = random_values((2, 3, 5, 4), "float32")
        outside = Tensor(OperandInfo(values.shape, "float32"), layout="NHWC")
        outside.set_buffer(values.copy())
        with guarded(backend, np.zeros((2, 4, 3, 5), np.float16), layout="NCHW") as inside:
            inside.copy_from(outside)
            assert_holds(inside, values.astype(np.float16).transpose(0, 3, 1, 2))
            outside.copy_from(inside)
        assert_holds(outside, values.astype(np.float16).astype(np.float32))

    def test_threads_work_at_once(self, backend: Backend) -> None:
        def work(number: int) -> None:
            count = 257 + number
            with backend.allocate(8 * count) as arena:
                total, term = (arena.tensor(4 * count * k, count, "float32") for k in range(2))
                for _ in range(5):
                    term.fill(number)
                    total.accumulate(term)
                backend.synchronize()
                assert_holds(total, np.full(count, 5 * number, np.float32))

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(8)))
