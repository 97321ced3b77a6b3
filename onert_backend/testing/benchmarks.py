"""Every installed backend beside NumPy and PyTorch, timed by pytest-benchmark.

    pytest --pyargs onert_backend.testing.benchmarks -k "fill and 1MiB"

Each table is one operation at one size. Each time is that of one call and the wait for its end.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import pytest

from onert_backend.backend.catalog import backend_names, get_backend
from onert_backend.errors import BackendUnavailableError, CapacityError
from onert_backend.testing.peers import OnNumPy, OnTorch
from onert_backend.testing.workloads import (
    OPERATIONS,
    SIZES,
    WEIGHT_SHAPES,
    Contestant,
    Job,
    OnBackend,
    forward_pass,
    step_all,
)


def _on_backend(name: str) -> Contestant:
    return OnBackend(get_backend(name))


def _contestants() -> dict[str, Callable[[], Contestant]]:
    contestants: dict[str, Callable[[], Contestant]] = {"NumPy": OnNumPy}
    contestants |= {name: partial(_on_backend, name) for name in backend_names()}
    if find_spec("torch"):  # Last, as its threads go on spinning for a moment after their work.
        contestants |= {f"PyTorch-{each}": partial(OnTorch, each) for each in ("cpu", "cuda")}
    return contestants


_CONTESTANTS = _contestants()
_each_contestant = pytest.mark.parametrize("contestant", _CONTESTANTS)


@_each_contestant
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_tensor(benchmark: Any, operation: str, size: str, contestant: str) -> None:
    benchmark.group = f"{operation} {size}"
    _time(benchmark, contestant, lambda on: OPERATIONS[operation](on, SIZES[size]))


@_each_contestant
@pytest.mark.parametrize("weights", WEIGHT_SHAPES)
def test_apply_all(benchmark: Any, weights: str, contestant: str) -> None:
    benchmark.group = f"apply_all {weights}"
    _time(benchmark, contestant, lambda on: step_all(on, WEIGHT_SHAPES[weights]))


@_each_contestant
@pytest.mark.parametrize("tensors", [100, 10_000])
def test_plan_and_allocate(benchmark: Any, tensors: int, contestant: str) -> None:
    benchmark.group = f"plan_and_allocate {tensors} tensors"
    _time(benchmark, contestant, lambda on: on.allocate(list(forward_pass(tensors))))


def _time(benchmark: Any, contestant: str, prepare: Callable[[Contestant], Job]) -> None:
    try:
        on = _CONTESTANTS[contestant]()
    except BackendUnavailableError as error:
        pytest.skip(str(error))
    try:
        job = prepare(on)
        job.run()  # The first call compiles, and touches new memory.
    except CapacityError as error:
        pytest.skip(str(error))
    benchmark(job.run)
