"""A training step, wrapped."""

import functools
import importlib.util
import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar

from onert_backend._files import StrPath
from onert_backend._values import size_in_bytes
from onert_backend.errors import BackendUnavailableError, InvalidInputError, StateError
from onert_backend.formats.trace_csv import write_trace
from onert_backend.hosts.torch.arena import StepArena
from onert_backend.hosts.torch.child import call_in_child

if TYPE_CHECKING:
    from onert_backend.hosts.torch.describing import StepDescription
    from onert_backend.hosts.torch.watching import StepObserver

_logger = logging.getLogger(__name__)

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True, kw_only=True)
class StepStats:
    """How the steps have gone. The arena counts nothing until it has a plan.

    Attributes:
        arena_bytes: The planned size of the arena, or 0 while there is none.
        planned: The allocations served from the arena.
        fallbacks: The allocations served from the heap.
        plans: How many plans have been made, not counting one that was loaded.
        planned_bytes: The bytes of the allocations served from the arena.
        fallback_bytes: The bytes of those served from the heap.
        improvised_bytes: The bytes, of either kind, that did not go where the plan had them.
        stepped_aside: Whether the arena was given up because it did not help.
        fits: Whether every step has stayed within the capacity, if there are both.
        peak_bytes: The most that tensors have taken in any step. With no capacity, in the first.
        extra_work: The time that the last step spent recomputing, over that of its own operators.
    """

    arena_bytes: int = 0
    planned: int = 0
    fallbacks: int = 0
    plans: int = 0
    planned_bytes: int = 0
    fallback_bytes: int = 0
    improvised_bytes: int = 0
    stepped_aside: bool = False
    fits: bool | None = None
    peak_bytes: int = 0
    extra_work: float = 0


class PlannedStep(Generic[_Arguments, _Result]):
    """A training step that keeps to a capacity and a planned arena. Get one from `planned`."""

    def __init__(
        self,
        step: Callable[_Arguments, _Result],
        plan_file: StrPath | None,
        capacity: int | str | None = None,
    ) -> None:
        if not callable(step):
            raise InvalidInputError(f"planned takes a function that runs one step, not {step!r}.")
        functools.update_wrapper(self, step, updated=())
        self._step = step
        self._capacity = None if capacity is None else _checked(capacity)
        self._arena = _open_arena(plan_file, self._capacity)
        self._observer: StepObserver | None = None
        self._closed = False
        self._busy = threading.Lock()
        self._turn = nullcontext() if capacity is None else threading.RLock()

    @property
    def stats(self) -> StepStats:
        """How the steps have gone so far."""
        arena = vars(self._arena.stats) if self._arena else {}
        capacity = vars(self._observer.stats) if self._observer else {}
        return StepStats(**arena, **capacity)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Bind like a function, so that `@planned` works on a method. Instances share the plan."""
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        from onert_backend.hosts.torch.compiling import run_untraced  # It imports torch.

        with self._turn:  # Under a capacity a second thread waits, or its step would go uncounted.
            return run_untraced(lambda: self._run(*arguments, **options))

    def _run(self, /, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        # A call from inside the step, or from a second thread that did not wait, is not
        # a step of its own.
        if not self._busy.acquire(blocking=False):
            return self._step(*arguments, **options)
        try:
            if self._closed:
                return self._step(*arguments, **options)
            if self._observer is None:
                from onert_backend.hosts.torch.watching import StepObserver  # It imports torch.

                self._observer = StepObserver(self._capacity)
            with self._arena.step() if self._arena else nullcontext():
                step = functools.partial(self._step, *arguments, **options)
                return self._observer.run(step, (arguments, options))
        finally:
            self._busy.release()
            if self._closed:
                self.close()

    def write_report(self, path: StrPath) -> None:
        """Write an HTML report of a step's tensors by name, weights and state included."""
        call_in_child(
            "onert_backend.hosts.torch.describing:write_step_report", self._describe(), path
        )

    def write_trace(self, path: StrPath) -> None:
        """Write a step's tensors by name, weights and optimizer state included, as a trace."""
        try:
            problem = self._describe().problem()
        except StateError as error:
            if self._arena is None or self._arena.problem is None:
                raise
            problem = self._arena.problem
            _logger.warning(
                "%s So this trace has only the arena's allocations, by number, and neither the "
                "weights nor the optimizer's state.",
                error,
            )
        write_trace(problem, path)

    def _describe(self) -> "StepDescription":
        if self._observer is None:
            raise StateError("No step has been recorded yet. Run two steps first.")
        return self._observer.describe(getattr(self._step, "__name__", "The step"))

    def close(self) -> None:
        """Give the arena up. Tensors in it stay valid, and later calls run the plain step."""
        self._closed = True
        if self._busy.acquire(blocking=False):  # Otherwise the step that is running will do it.
            if self._arena:
                self._arena.close()
            self._busy.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _checked(capacity: int | str) -> int:
    is_whole_number = hasattr(capacity, "__index__") and not isinstance(capacity, bool)
    if not (is_whole_number or isinstance(capacity, str)):
        raise InvalidInputError(
            f'The capacity is a whole number of bytes or text such as "2GiB", not {capacity!r}.'
        )
    return size_in_bytes(capacity, "The capacity")


def _open_arena(plan_file: StrPath | None, capacity: int | None) -> StepArena | None:
    try:
        return StepArena(plan_file, capacity)
    except BackendUnavailableError as error:
        if capacity is None or importlib.util.find_spec("torch") is None:
            raise
        _logger.warning(
            "There is no arena. Tensors stay within the capacity, but on the CPU the heap may "
            "waste memory beside them. %s",
            error,
        )
        return None
