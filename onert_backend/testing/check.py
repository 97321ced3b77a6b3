"""A quick pass of the conformance suite, and a backend's bandwidth. Neither needs pytest."""

import inspect
import timeit
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from onert_backend.backend.interface import Backend
from onert_backend.errors import CapacityError
from onert_backend.testing import BackendSuite
from onert_backend.testing.cases import parameters_of
from onert_backend.testing.peers import OnNumPy
from onert_backend.testing.workloads import OPERATIONS, OnBackend

TENSOR_BYTES = 128 << 20
"""Bandwidth is measured on tensors of this size, which few caches can hold."""

_PASSES = {"fill": 1, "copy": 2, "accumulate": 3}  # over a tensor's bytes, reading or writing
_ROUNDS = 5


class Failure(NamedTuple):
    check: str
    error: str


class Findings(NamedTuple):
    """What checking one backend found.

    Attributes:
        bandwidth: The bytes read and written in a second, by operation. One that failed, or that
            the device has no room for, is left out.
    """

    passed: int
    failures: list[Failure]
    bandwidth: dict[str, int]


def check_backend(backend: Backend) -> Findings:
    """Run the first case of each test in the suite, and then time operations on large tensors."""
    checks = _first_cases(backend)
    failures = []
    for name, check in checks.items():
        try:
            check()
        except Exception as error:
            failures.append(_failure(name, error))
    passed = len(checks) - len(failures)

    bandwidth = {}
    for operation in _PASSES:
        try:
            bandwidth[operation] = _bandwidth(backend, operation)
        except CapacityError:
            continue
        except Exception as error:
            failures.append(_failure(f"large_{operation}", error))
        else:
            passed += 1
    return Findings(passed, failures, bandwidth)


def _first_cases(backend: Backend) -> dict[str, Callable[[], None]]:
    return {
        name.removeprefix("test_"): partial(
            test, backend, **{each.name: each.values[0] for each in parameters_of(test)}
        )
        for name, test in inspect.getmembers(BackendSuite())
        if name.startswith("test_")
    }


def _bandwidth(backend: Backend, operation: str) -> int:
    """Time an operation, once it has given NumPy's result: the suite's tensors are all small."""
    size = min(TENSOR_BYTES, backend.max_allocation or TENSOR_BYTES)
    job, reference = (OPERATIONS[operation](on, size) for on in (OnBackend(backend), OnNumPy()))
    job.run()
    reference.run()
    if wrong := np.count_nonzero(job.result() != reference.result()):
        raise AssertionError(f"{wrong:,} values differ from NumPy's.")
    seconds = min(timeit.repeat(job.run, number=1, repeat=_ROUNDS))
    return round(_PASSES[operation] * size / seconds)


def _failure(check: str, error: Exception) -> Failure:
    return Failure(check, " ".join((f"{type(error).__name__}:", *str(error).split())))
