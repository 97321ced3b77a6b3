"""A training step, wrapped."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any, Generic, ParamSpec, Self, TypeVar

from onert_backend._files import StrPath
from onert_backend.errors import InvalidInputError, StateError
from onert_backend.formats.trace_csv import write_trace
from onert_backend.hosts.torch.arena import StepArena

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True, kw_only=True)
class StepStats:
    """How the steps have gone. Those that only recorded, with no plan yet, are not counted.

    Attributes:
        arena_bytes: The planned size of the arena, or 0 while there is none.
        planned: The allocations served from the arena.
        fallbacks: The allocations served from the heap.
        plans: How many plans have been made, not counting one that was loaded.
        planned_bytes: The bytes of the allocations served from the arena.
        fallback_bytes: The bytes of those served from the heap.
        improvised_bytes: The bytes, of either kind, that did not go where the plan had them.
        stepped_aside: Whether the arena was given up because it did not help.
    """

    arena_bytes: int = 0
    planned: int = 0
    fallbacks: int = 0
    plans: int = 0
    planned_bytes: int = 0
    fallback_bytes: int = 0
    improvised_bytes: int = 0
    stepped_aside: bool = False


class PlannedStep(Generic[_Arguments, _Result]):
    """A training step that allocates from a planned arena. Get one from `planned`."""

    def __init__(self, step: Callable[_Arguments, _Result], plan_file: StrPath | None) -> None:
        if not callable(step):
            raise InvalidInputError(f"planned takes a function that runs one step, not {step!r}.")
        functools.update_wrapper(self, step, updated=())
        self._step, self._arena = step, StepArena(plan_file)
        self._busy, self._closed = threading.Lock(), False

    @property
    def stats(self) -> StepStats:
        """How the steps have gone so far."""
        return StepStats(**vars(self._arena.stats))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Bind like a function, so that `@planned` works on a method. Instances share the plan."""
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        # A call from inside the step, or from a second thread, is not a step of its own.
        if not self._busy.acquire(blocking=False):
            return self._step(*arguments, **options)
        try:
            if self._closed:
                return self._step(*arguments, **options)
            with self._arena.step():
                return self._step(*arguments, **options)
        finally:
            self._busy.release()
            if self._closed:
                self.close()

    def write_trace(self, path: StrPath) -> None:
        """Write the planned step as a trace, for `onert-backend plan --html`."""
        if self._arena.problem is None:
            raise StateError("No step has been recorded yet. Run two steps first.")
        write_trace(self._arena.problem, path)

    def close(self) -> None:
        """Give the arena up. Tensors in it stay valid, and later calls run the plain step."""
        self._closed = True
        if self._busy.acquire(blocking=False):  # Otherwise the step that is running will do it.
            self._arena.close()
            self._busy.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
