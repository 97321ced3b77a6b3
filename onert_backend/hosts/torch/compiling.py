"""Living beside `torch.compile`: noticing it, and keeping our own code out of its way."""

import gc
import logging
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import TypeVar

import torch

from onert_backend.hosts.torch.live_objects import instances_of

_logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")


def has_compiled() -> bool:
    """Whether the process has a function or a module from `torch.compile`."""
    if not any(map(_is_compiled, instances_of(FunctionType))):
        return False
    gc.collect()  # It may be garbage.
    return any(map(_is_compiled, instances_of(FunctionType)))


def run_untraced(job: Callable[[], _Result]) -> _Result:
    """Run a job that no caller's `torch.compile` may trace. One inside the job still works."""
    return _run_untraced(job, is_caller_compiled=torch.compiler.is_compiling())


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _run_untraced(job: Callable[[], _Result], *, is_caller_compiled: bool) -> _Result:
    if is_caller_compiled:
        _warn_of_the_order()
    return job()


@cache
def _warn_of_the_order() -> None:
    _logger.warning(
        "torch.compile does not reach into a planned step, which therefore runs eagerly. "
        "Compile first, as in planned(torch.compile(step))."
    )


def _is_compiled(function: FunctionType) -> bool:
    return hasattr(function, "get_compiler_config")
