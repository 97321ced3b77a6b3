"""Which steps are watched, and which of them is the one to describe."""

from collections.abc import Callable
from typing import Any, TypeVar

from onert_backend.errors import StateError
from onert_backend.hosts.torch.compiling import has_compiled
from onert_backend.hosts.torch.describing import StepDescription
from onert_backend.hosts.torch.recomputing.capacity import CapacityManager, CapacityStats
from onert_backend.hosts.torch.recorder import Recorder

_Result = TypeVar("_Result")

_FIRST_STEP = "This is the first step, with the optimizer's state counted from its start."
_FULLEST_STEP = "This is the fullest of the steps since the last one that had no plan."
_STEP_OVER = "This is the step that went furthest over the capacity."


class StepObserver:
    """Watches every step if there is a capacity, and otherwise only the first."""

    def __init__(self, capacity: int | None) -> None:
        self._capacity = capacity
        self._recorder = Recorder()
        self._manager = None if capacity is None else CapacityManager(capacity, self._recorder)
        self._is_compiled = capacity is None and has_compiled()
        self._first_peak = 0

    @property
    def stats(self) -> CapacityStats:
        """How the watched steps have gone."""
        if self._manager:
            return self._manager.stats
        return CapacityStats(peak_bytes=self._first_peak)

    def run(self, step: Callable[[], _Result], inputs: Any) -> _Result:
        """Run one step on this thread."""
        if self._manager:
            with self._manager.step(inputs):
                return step()
        if self._recorder.record is not None or self._is_compiled:
            return step()
        with self._recorder.step(inputs):
            result = step()
        self._first_peak = self._recorder.storages.record.repeated().peak()[1]
        return result

    def describe(self, name: str) -> StepDescription:
        """Return a step that has run.

        Raises:
            StateError: If none has been watched.
        """
        if self._manager and self._manager.fullest:
            record, extra_work = self._manager.fullest
            note = _FULLEST_STEP if self._manager.stats.fits else _STEP_OVER
        elif self._recorder.record:
            self._recorder.count_new_state()
            record = self._recorder.record.repeated()
            extra_work = 0
            note = _FIRST_STEP
        elif self._is_compiled:
            raise StateError(
                "The step was not watched, since that would change what torch.compile makes of it. "
                "For its tensors' names, run it once without torch.compile, or with a capacity."
            )
        else:
            raise StateError("No step has run to its end yet.")
        return StepDescription(
            record=record,
            name=name,
            capacity=self._capacity,
            optimizer=self._recorder.optimizer_names,
            extra_work=extra_work,
            notes=(note,),
            miss=self._manager.miss if self._manager else None,
        )
