"""The arena of a training step: when to record, to plan, to plan again and to step aside.

1. No table here bears on results, since the allocator checks each range before it hands it out.
2. A plan is made only from two steps in a row that both ran to their end.
3. Under a capacity, steps are never left to the heap, whose waste has no bound.
4. Training goes on whatever fails in planning.
"""

import logging
import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from onert_backend._files import StrPath
from onert_backend.errors import CapacityError, InvalidInputError, OnertBackendError
from onert_backend.hosts.torch.lifetimes import NOWHERE
from onert_backend.hosts.torch.session import AllocationCounts, AllocationLog, AllocatorSession
from onert_backend.hosts.torch.step_plan import StepPlan, load_step_plan, plan_step
from onert_backend.planning.problem import Problem

_logger = logging.getLogger(__name__)

_NO_TABLE = np.empty((0, 2), np.int64)
_SPARE_ROOM = -2  # in place of an offset: anywhere in the arena that the plan does not use
_LEAST_SPARE_BYTES = 1 << 20
_POOR_SHARE = 0.02  # of a step's bytes improvised
_TRIAL_STEPS = 16  # in a row, by which the arena is judged
_USELESS_SHARE = 0.75  # of a step's bytes on fresh pages


@dataclass(frozen=True, kw_only=True)
class ArenaStats:
    """The arena's part of `StepStats`, which describes the fields."""

    arena_bytes: int = 0
    planned: int = 0
    fallbacks: int = 0
    plans: int = 0
    planned_bytes: int = 0
    fallback_bytes: int = 0
    improvised_bytes: int = 0
    stepped_aside: bool = False


class StepArena:
    """Serves the CPU allocations of steps from a planned arena. Use it from one thread at a time.

    Args:
        plan_file: Where the plan is kept between runs.
        capacity: That of the steps, if any.

    Raises:
        BackendUnavailableError: If there is no torch, or no C++ compiler that works with it.
    """

    def __init__(self, plan_file: StrPath | None, capacity: int | None = None) -> None:
        self._session = AllocatorSession()
        self._file = None if plan_file is None else Path(plan_file).absolute()
        self._may_step_aside = capacity is None
        self._stats = ArenaStats()
        self._plan: StepPlan | None = None
        self._steady = _NO_TABLE  # the plan's table, as amended by what later steps have shown
        self._steps_on_table = 0
        self._span = 0  # the arena's addresses: the plan's, and the spare room
        self._first: AllocationLog | None = None
        self._steps = 0
        self._whole_steps = 0  # since the last exception
        self._poor_steps = 0
        self._useless_steps = 0
        self._attempts = 0
        self._load()
        if capacity is not None and self._plan is None:
            self._move(_span(capacity))

    @property
    def stats(self) -> ArenaStats:
        """How the steps have gone so far."""
        return self._stats

    @property
    def problem(self) -> Problem | None:
        """The planned step's buffers, once there is a plan. Each id numbers an allocation."""
        return None if self._plan is None else self._plan.plan.problem

    @contextmanager
    def step(self) -> Iterator[None]:
        """Run one step on this thread, and afterwards plan if there is cause."""
        if self._stats.stepped_aside:
            yield
            return
        table = self._plan.first if self._plan and not self._steps else self._steady
        whole_steps = self._whole_steps
        self._whole_steps = 0  # unless this one ends too
        self._steps += 1
        self._steps_on_table += table is self._steady
        with self._session.step(table):
            yield
        self._whole_steps = whole_steps + 1
        self._review(self._session.counts)

    def close(self) -> None:
        """Give the arena up. Tensors in it stay valid."""
        self._session.close()

    def _review(self, counts: AllocationCounts) -> None:
        """Count the step that has just ended, and do what it calls for."""
        if self._plan is not None:
            self._count(counts)
        if self._first is None and self._whole_steps == 2:
            self._first = self._session.logs()[0]

        is_useless = counts.fresh_bytes >= _USELESS_SHARE * counts.total_bytes
        self._useless_steps = self._useless_steps + 1 if is_useless else 0
        if self._may_step_aside and self._useless_steps >= _TRIAL_STEPS:
            self._step_aside(counts)
            return

        if counts.overflow_bytes:
            self._move(max(2 * self._span, _span(counts.peak_bytes)))
        off_plan = counts.total_bytes if self._plan is None else counts.improvised_bytes
        if off_plan > _POOR_SHARE * counts.total_bytes:
            self._mend()
        else:
            self._poor_steps = 0

    def _count(self, counts: AllocationCounts) -> None:
        stats = self._stats
        self._stats = replace(
            stats,
            planned=stats.planned + counts.served,
            fallbacks=stats.fallbacks + counts.missed,
            planned_bytes=stats.planned_bytes + counts.served_bytes,
            fallback_bytes=stats.fallback_bytes + counts.missed_bytes,
            improvised_bytes=stats.improvised_bytes + counts.improvised_bytes,
        )

    def _mend(self) -> None:
        """After a step that the plan served poorly, amend the plan or make another if it pays."""
        self._poor_steps += 1
        if self._first is None or self._whole_steps < 2:
            return
        before, last = self._session.logs()
        if self._move_long_lived(before):
            self._poor_steps = 0
        elif self._plan is not None and not np.array_equal(before.sizes, last.sizes):
            self._poor_steps = 1  # No one plan suits steps that differ. They use the gaps.
        elif self._poor_steps >= 2 + 2 * self._attempts**2:  # Back off, if steps swing to and fro.
            self._plan_again(self._first, before, last)

    def _move_long_lived(self, before: AllocationLog) -> bool:
        """Give spare room to the rows whose blocks lived for over a step, if there are any.

        Accumulated gradients do so: one step makes them, and the next ones need their ranges.
        """
        if self._steps_on_table < 2:  # The rows are those of another table.
            return False
        life = before.died - np.arange(len(before.died))
        rows = before.rows[(before.rows != NOWHERE) & (life > len(before.died))]
        rows = rows[self._steady[rows, 1] >= 0]
        if len(rows):
            self._steady[rows, 1] = _SPARE_ROOM
            self._move(self._span)
        return len(rows) > 0

    def _move(self, span: int) -> None:
        """Go on with the same plan in an empty arena, if there is room for one."""
        if self._session.set_arena(self._stats.arena_bytes, span=span):
            self._span = span

    def _step_aside(self, counts: AllocationCounts) -> None:
        if not counts.total_bytes:
            cause = "its steps allocate nothing on the CPU"
        elif self._plan is None:
            cause = "its steps could not be planned"
        else:
            cause = "its steps hardly reuse any memory"
        _logger.warning(
            "The arena does not help this loop, since %s. PyTorch allocates as usual from now on.",
            cause,
        )
        self._stats = replace(self._stats, arena_bytes=0, stepped_aside=True)
        self.close()

    def _plan_again(self, first: AllocationLog, before: AllocationLog, last: AllocationLog) -> None:
        """Plan, and save the plan."""
        self._poor_steps = 0
        self._attempts += 1
        self._session.rest()  # The planner's process needs memory too.
        try:
            plan = plan_step(first, before, last)
            self._adopt(plan)
            self._stats = replace(self._stats, plans=self._stats.plans + 1)
            if self._file:
                plan.save(self._file)
        except (OnertBackendError, OSError) as error:
            _logger.warning("The step could not be planned, or its plan not saved: %s", error)

    def _adopt(self, plan: StepPlan) -> None:
        size = plan.plan.size
        if not self._session.set_arena(size, span=_span(size)):
            raise CapacityError(f"There is no memory for an arena of {size:,} bytes.")
        self._session.rest()
        self._span = _span(size)
        self._plan = plan
        self._stats = replace(self._stats, arena_bytes=size)
        # What outlives a step has no offset. The heap suits a loss that is kept, but not gradients.
        self._steady = plan.steady.copy()
        self._steps_on_table = 0
        sizes, offsets = self._steady.T
        offsets[(offsets == NOWHERE) & (sizes >= mmap.PAGESIZE)] = _SPARE_ROOM

    def _load(self) -> None:
        if self._file is None or not self._file.exists():
            return
        if not self._file.is_file():
            raise InvalidInputError(f"The plan file {self._file} is not a file.")
        try:
            self._adopt(load_step_plan(self._file))
        except OnertBackendError as error:
            aside = self._file.with_name(f"{self._file.name}.unusable")
            _logger.warning(
                "%s It is kept as %s, and the step will be planned again.", error, aside
            )
            with suppress(OSError):  # Another rank may have moved it.
                self._file.replace(aside)


def _span(size: int) -> int:
    """Return the addresses to set aside for steps that hold so many bytes at once."""
    return size + max(size, _LEAST_SPARE_BYTES)
