"""Holding steps within a capacity: when to plan, and what to tell the user.

1. The limit that steps keep to is the capacity, until a call cannot be made within it. Then it
   is what that call took, with all else dropped.
2. Once a step has gone over, the statistics and the report both say so for good.
3. Training goes on whatever fails in planning, since evicting needs no schedule.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from onert_backend._values import format_bytes
from onert_backend.errors import OnertBackendError
from onert_backend.hosts.torch.compiling import has_compiled
from onert_backend.hosts.torch.recomputing.estimates import CallEstimates
from onert_backend.hosts.torch.recomputing.eviction import EvictionPolicy
from onert_backend.hosts.torch.recomputing.miss import Miss
from onert_backend.hosts.torch.recomputing.schedule import ReplaySchedule, plan_schedule
from onert_backend.hosts.torch.recomputing.tape import Tape
from onert_backend.hosts.torch.record import StepRecord
from onert_backend.hosts.torch.recorder import Recorder

_logger = logging.getLogger(__name__)

_MAX_SCHEDULES = 8
_PROMPT_PLANS = 4  # After so many, each plan doubles the steps to wait for the next.
_LOOSE_FIT = 0.8  # A step below this share of its schedule's bytes deserves one of its own.
_WORTH_TELLING = 1.1  # times the size in the last warning
_CAME_LATE = (
    "The step does not fit its capacity of %s. It took %s, since it came late to tensors that had "
    "been there all along. Later steps allow for them."
)
_RUNS_EAGERLY = (
    "Under a capacity, what torch.compile wraps runs eagerly: its fused kernels can be neither "
    "counted nor replayed. To keep it compiled, give no capacity, and set "
    "torch._functorch.config.activation_memory_budget."
)


@dataclass(frozen=True, kw_only=True)
class CapacityStats:
    """The capacity's part of `StepStats`, which describes the fields."""

    fits: bool | None = None
    peak_bytes: int = 0
    extra_work: float = 0


class CapacityManager:
    """Runs steps within a capacity, or within the least that they allow.

    Attributes:
        fullest: A step and its extra work: the one with the highest peak. While all steps fit,
            those up to the last that evicted give way to the planned ones after it.
        miss: What is known of the least capacity, once a call has had no room.
    """

    def __init__(self, capacity: int, recorder: Recorder) -> None:
        self.stats = CapacityStats()
        self.fullest: tuple[StepRecord, float] | None = None
        self.miss: Miss | None = None
        self._size_told = 0
        self._peak_to_beat = 0
        self._capacity = capacity
        self._limit = capacity
        self._recorder = recorder
        self._estimates = CallEstimates(recorder.storages)
        self._schedules: list[ReplaySchedule] = []  # the oldest first
        self._plans = 0
        self._steps_to_wait = 0

    @contextmanager
    def step(self, inputs: Any) -> Iterator[None]:
        """Run one step on this thread, and afterwards plan if there is cause."""
        storages = self._recorder.storages
        tightest_first = sorted(self._schedules, key=lambda schedule: schedule.size)
        policy = EvictionPolicy(storages, self._limit, tightest_first, self._recorder.unseen)
        tape = Tape(self._recorder, policy, self._estimates)
        with (
            torch.autograd.set_multithreading_enabled(False),  # A GPU's backward pass stays here.
            self._recorder.step(inputs, tape),
            tape.running(),
        ):
            yield
        if policy.schedule:
            policy.schedule.steps_served += 1
        is_first = self.stats.fits is None
        if is_first and has_compiled():  # Only now, since the step itself may call `torch.compile`.
            _logger.warning("%s", _RUNS_EAGERLY)
        self._review(policy, storages.record)

    def _review(self, policy: EvictionPolicy, record: StepRecord) -> None:
        _, peak = record.peak()
        self._count(policy, record, peak)
        needs_plan = peak > self._limit or _is_ill_served(policy)
        self._limit = policy.limit
        self._steps_to_wait -= 1
        schedule = None
        if needs_plan and self._steps_to_wait <= 0:
            schedule = self._plan(policy, record.repeated())
        if peak > self._capacity and peak == self.stats.peak_bytes:
            self._note_miss(record, schedule)

    def _note_miss(self, record: StepRecord, schedule: ReplaySchedule | None) -> None:
        """Find the least capacity that will do, and say so unless much the same has been said."""
        if self._limit <= self._capacity:
            if not self._size_told:
                self._size_told = self._capacity
                _logger.warning(_CAME_LATE, *map(format_bytes, (self._capacity, record.peak()[1])))
            return
        repeated = record.repeated()  # A first step has less than later ones.
        time, peak = repeated.peak()
        if schedule and schedule.peak < peak:
            time = schedule.peak_time
            peak = schedule.peak
        least = max(peak, self._limit)
        self.miss = Miss.of(repeated, time, capacity=self._capacity, least=least)
        if least > _WORTH_TELLING * self._size_told:
            self._size_told = least
            _logger.warning("%s", self.miss.warning)

    def _count(self, policy: EvictionPolicy, record: StepRecord, peak: int) -> None:
        most = max(peak, self.stats.peak_bytes)
        self.stats = CapacityStats(
            fits=most <= self._capacity,
            peak_bytes=most,
            extra_work=policy.work.extra,
        )
        is_unplanned_fit = self.stats.fits and policy.evictions
        if is_unplanned_fit or peak >= self._peak_to_beat:
            self.fullest = record, self.stats.extra_work
            self._peak_to_beat = 0 if is_unplanned_fit else peak

    def _plan(self, policy: EvictionPolicy, record: StepRecord) -> ReplaySchedule | None:
        """Plan for a step, and for the like ones before it."""
        problem = policy.history.problem(record)
        older = next((each for each in self._schedules if each.problem.is_like(problem)), None)
        if older and not problem.asks_more_than(older.problem):
            return older
        self._plans += 1
        self._steps_to_wait = 1 << max(0, self._plans - _PROMPT_PLANS)
        try:
            schedule = plan_schedule(
                problem.widened(older.problem) if older else problem, self._limit
            )
        except (OnertBackendError, OSError) as error:
            cause = str(error)  # A log that kept the error would keep the step's tensors.
            _logger.warning("Recomputing could not be planned, so steps take longer: %s", cause)
            return None
        others = [each for each in self._schedules if each is not older]
        self._schedules = [*others, schedule][-_MAX_SCHEDULES:]
        return schedule


def _is_ill_served(policy: EvictionPolicy) -> bool:
    """Whether a step had to evict, or recomputed for the sake of a much larger one."""
    if policy.evictions:
        return True
    if not policy.work.replayed:
        return False
    return policy.schedule is None or sum(policy.history.sizes) < _LOOSE_FIT * policy.schedule.size
