"""Steps over a run of neighbouring values, of any length."""

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.loops.lanes import (
    LANES,
    Lanes,
    between,
    load,
    load_some,
    splat,
    store,
    store_some,
    total,
    where,
)


@step
def load_first(source: Floats, count: int) -> Lanes:
    """Return up to eight values, and zeros for any beyond the count."""
    return load(source) if count >= LANES else load_some(source, between(0, count))


@step
def store_first(target: Floats, values: Lanes, count: int) -> None:
    if count >= LANES:
        store(target, values)
    else:
        store_some(target, values, between(0, count))


@step
def clamped(values: Lanes, low: float, high: float) -> Lanes:
    """Bound some values. NaN stays NaN, so that a run which diverges shows it."""
    raised = where(values < low, low, values)
    return where(raised > high, high, raised)


@step
def unless_clamped(derivatives: Lanes, values: Lanes, low: float, high: float) -> Lanes:
    """Return the derivatives of a clamp's input, given that input or the clamp's output."""
    return where((values > low) & (values < high), derivatives, 0)


@step
def fill_run(target: Floats, value: float, length: int) -> None:
    for i in range(0, length, LANES):
        store_first(target + i, splat(value), length - i)


@step
def copy_run(target: Floats, source: Floats, length: int) -> None:
    for i in range(0, length, LANES):
        store_first(target + i, load_first(source + i, length - i), length - i)


@step
def add_run(target: Floats, source: Floats, length: int) -> None:
    for i in range(0, length, LANES):
        left = length - i
        store_first(target + i, load_first(target + i, left) + load_first(source + i, left), left)


@step
def sum_of_run(source: Floats, length: int) -> float:
    even = splat(0)
    odd = splat(0)
    for i in range(0, length, 2 * LANES):
        even += load_first(source + i, length - i)
        odd += load_first(source + i + LANES, length - i - LANES)
    return total(even + odd)


@step
def clamp_run(values: Floats, low: float, high: float, length: int) -> None:
    for i in range(0, length, LANES):
        store_first(values + i, clamped(load_first(values + i, length - i), low, high), length - i)


@step
def unclamp_run(derivatives: Floats, outputs: Floats, low: float, high: float, length: int) -> None:
    """Turn the derivatives of a clamp's outputs into those of its inputs."""
    for i in range(0, length, LANES):
        left = length - i
        given = load_first(derivatives + i, left)
        passed = unless_clamped(given, load_first(outputs + i, left), low, high)
        store_first(derivatives + i, passed, left)
