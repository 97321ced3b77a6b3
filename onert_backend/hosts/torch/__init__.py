"""PyTorch training in less memory: within a capacity, and on the CPU in a planned arena."""

from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from onert_backend._files import StrPath
from onert_backend.hosts.torch.wrapper import PlannedStep, StepStats

__all__ = ["PlannedStep", "StepStats", "planned"]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@overload
def planned(
    step: Callable[_Arguments, _Result],
    *,
    capacity: int | str | None = None,
    plan_file: StrPath | None = None,
) -> PlannedStep[_Arguments, _Result]: ...
@overload
def planned(
    *, capacity: int | str | None = None, plan_file: StrPath | None = None
) -> Callable[[Callable[_Arguments, _Result]], PlannedStep[_Arguments, _Result]]: ...
def planned(
    step: Any = ..., *, capacity: int | str | None = None, plan_file: StrPath | None = None
) -> Any:
    """Wrap a training step, so that it takes less memory and gives the same bits.

    On the CPU, the first two calls are recorded, and later ones are served from one planned arena.

    Args:
        step: Runs one whole step: forward, backward and the optimizer. Without it, this returns a
            decorator.
        capacity: What all the tensors that a step touches may take at once, in bytes or as text
            such as "2GiB". Activations are dropped and recomputed to stay within it. If that
            cannot be done, there is one warning, and steps take the least that they can.
        plan_file: Where to save the arena's plan. If it is there already, it is used at once.

    Raises:
        InvalidInputError: If the capacity is not a size.
        BackendUnavailableError: If there is no torch or, with no capacity, no C++ compiler for it.
    """
    if step is ...:
        return partial(PlannedStep, plan_file=plan_file, capacity=capacity)
    return PlannedStep(step, plan_file, capacity)
