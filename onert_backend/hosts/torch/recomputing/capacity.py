"""Holding steps within a capacity: when to plan, and what to tell the user.

1. The limit that steps keep to is the capacity, until a step shows that it cannot be met.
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
from onert_backend.hosts.torch.recomputing.schedule import ReplaySchedule, plan_schedule
from onert_backend.hosts.torch.recomputing.tape import Tape
from onert_backend.hosts.torch.record import StepRecord, StorageKind
from onert_backend.hosts.torch.recorder import Recorder

_logger = logging.getLogger(__name__)

_MAX_SCHEDULES = 8
_PROMPT_PLANS = 4  # After so many, each plan doubles the steps to wait for the next.
_LOOSE_FIT = 0.8  # A step below this share of its schedule's bytes deserves one of its own.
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
    """

    def __init__(self, capacity: int, recorder: Recorder) -> None:
        self.stats = CapacityStats()
        self.fullest: tuple[StepRecord, float] | None = None
        self._peak_to_beat = 0
        self._capacity = capacity
        self._limit = capacity
        self._recorder = recorder
        self._estimates = CallEstimates()
        self._schedules: list[ReplaySchedule] = []  # the oldest first
        self._plans = 0
        self._steps_to_wait = 0

    @contextmanager
    def step(self, inputs: Any) -> Iterator[None]:
        """Run one step on this thread, and afterwards plan if there is cause."""
        storages = self._recorder.storages
        tightest_first = sorted(self._schedules, key=lambda schedule: schedule.size)
        policy = EvictionPolicy(storages, self._limit, tightest_first, self._recorder.unseen)
        tape = Tape(storages, policy, self._estimates)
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
        time, peak = record.peak()
        did_fit = self.stats.fits is not False
        self._count(policy, record, peak)
        needs_plan = peak > self._limit or _is_ill_served(policy)
        self._limit = policy.limit
        self._steps_to_wait -= 1
        schedule = None
        if needs_plan and self._steps_to_wait <= 0:
            schedule = self._plan(policy, record.repeated())
        if peak <= self._capacity:
            return
        # With the capacity lost anyway, do not thrash to get below what a schedule reaches.
        if schedule and schedule.peak > self._capacity:
            self._limit = max(self._limit, schedule.peak)
            time = schedule.peak_time
        if did_fit:
            _logger.warning("%s", self._explain_miss(record.repeated(), time, peak))

    def _count(self, policy: EvictionPolicy, record: StepRecord, peak: int) -> None:
        work = policy.work
        most = max(peak, self.stats.peak_bytes)
        self.stats = CapacityStats(
            fits=most <= self._capacity,
            peak_bytes=most,
            extra_work=work.replayed / work.total if work.total else 0,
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

    def _explain_miss(self, record: StepRecord, time: int, peak: int) -> str:
        opening = f"The step does not fit its capacity of {format_bytes(self._capacity)}."
        if self._limit <= self._capacity:
            return (
                f"{opening} It took {format_bytes(peak)}, since it came late to tensors that had "
                "been there all along. Later steps allow for them."
            )
        totals = record.totals(time)
        others = sum(size for kind, size in totals.items() if kind is not StorageKind.ACTIVATIONS)
        least = max(self._limit, others)
        totals[StorageKind.ACTIVATIONS] = least - others
        parts = ", ".join(f"{kind} {format_bytes(size)}" for kind, size in totals.items() if size)
        largest = max(record.live_at(time), key=lambda block: block.size, default=None)
        culprit = f"The largest tensor is {largest.name}. " if largest else ""
        return (
            f"{opening} The least that was found for it is {format_bytes(least)}, and it goes on "
            f"at that: {parts}. {culprit}"
            "A smaller batch with accumulated gradients would take less."
        )


def _is_ill_served(policy: EvictionPolicy) -> bool:
    """Whether a step had to evict, or recomputed for the sake of a much larger one."""
    if policy.evictions:
        return True
    if not policy.work.replayed:
        return False
    return policy.schedule is None or sum(policy.history.sizes) < _LOOSE_FIT * policy.schedule.size
