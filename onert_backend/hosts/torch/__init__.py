"""PyTorch on the CPU, whose allocator we replace while a training step runs."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from onert_backend._files import StrPath
from onert_backend.hosts.torch.wrapper import PlannedStep, StepStats

__all__ = ["PlannedStep", "StepStats", "planned"]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def planned(
    step: Callable[_Arguments, _Result], *, plan_file: StrPath | None = None
) -> PlannedStep[_Arguments, _Result]:
    """Wrap a training step, so that it allocates from one planned arena.

    The first two calls are recorded, and later ones are served from the arena. Whatever departs
    from the recording goes to the heap, so results never change.

    Args:
        step: Runs one whole step: forward, backward and the optimizer.
        plan_file: Where to save the plan. If it is there already, it is used from the first call.

    Raises:
        BackendUnavailableError: If there is no torch, or no C++ compiler that works with it.
    """
    return PlannedStep(step, plan_file)
