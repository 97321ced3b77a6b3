"""The arena of a training step: when to record, to plan and to plan again."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from onert_backend._files import StrPath
from onert_backend._values import Int64Array
from onert_backend.errors import CapacityError, InvalidInputError, OnertBackendError
from onert_backend.hosts.torch.session import Log, Session
from onert_backend.hosts.torch.step_plan import StepPlan, load_step_plan, plan_step
from onert_backend.planning.problem import Problem

_logger = logging.getLogger(__name__)

_NO_TABLE = np.empty((0, 2), np.int64)
_POOR_SHARE = 0.02  # of a step's bytes missed, beyond those that the plan leaves to the heap
_GIVE_WAY_SHARE = 0.125  # of the arena's size missed, past which its idle pages are dropped


@dataclass(frozen=True, kw_only=True)
class ArenaStats:
    """The arena's part of `StepStats`, which describes the fields."""

    arena_bytes: int = 0
    planned: int = 0
    fallbacks: int = 0
    plans: int = 0


class StepArena:
    """Serves the CPU allocations of steps from a planned arena. Use it from one thread at a time.

    Raises:
        BackendUnavailableError: If there is no torch, or no C++ compiler that works with it.
    """

    def __init__(self, plan_file: StrPath | None) -> None:
        self._session = Session()
        self._file = None if plan_file is None else Path(plan_file).absolute()
        self._stats = ArenaStats()
        self._plan: StepPlan | None = None
        self._first: Log | None = None
        self._steps = self._whole_steps = 0  # the second counts only since the last exception
        self._poor_steps, self._patience, self._attempts = 0, 2, 0
        self._load()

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
        table, whole_steps = self._table(), self._whole_steps
        self._steps, self._whole_steps = self._steps + 1, 0
        with self._session.step(table):
            yield
        self._whole_steps = whole_steps + 1
        self._review(table)

    def close(self) -> None:
        """Give the arena up. Tensors in it stay valid."""
        self._session.close()

    def _table(self) -> Int64Array:
        if self._plan is None:
            return _NO_TABLE
        return self._plan.steady if self._steps else self._plan.first

    def _review(self, table: Int64Array) -> None:
        """Count the step that has just ended, and plan if there is cause."""
        tally, stats = self._session.tally, self._stats
        if self._plan is not None:
            counts = stats.planned + tally.served, stats.fallbacks + tally.missed
            self._stats = replace(stats, planned=counts[0], fallbacks=counts[1])
        if self._first is None and self._whole_steps == 2:
            self._first = self._session.logs()[0]

        unexpected = tally.missed_bytes - _left_to_the_heap(table)
        is_poor = unexpected > _POOR_SHARE * (tally.served_bytes + tally.missed_bytes)
        self._poor_steps = self._poor_steps + 1 if is_poor else 0
        if is_poor and self._plan is not None:
            self._session.trim_heap()  # The next step may well be in the arena again.
        if self._first is None or self._whole_steps < 2 or self._poor_steps < self._patience:
            return
        # One odd step, such as a smaller last batch, is no change for good.
        before, last = self._session.logs()
        if self._plan is None or np.array_equal(before.sizes, last.sizes):
            self._plan_again(self._first, before, last)

    def _plan_again(self, first: Log, before: Log, last: Log) -> None:
        """Plan, and save the plan. Training goes on whatever fails."""
        # Backing off keeps a pattern that swings to and fro from planning all the time.
        self._poor_steps, self._patience = 0, 2 + 2 * self._attempts**2
        self._attempts += 1
        try:
            plan = plan_step(first, before, last)
            self._adopt(plan)
            self._stats = replace(self._stats, plans=self._stats.plans + 1)
            if self._file:
                plan.save(self._file)
        except (OnertBackendError, OSError) as error:
            _logger.warning("The step could not be planned, or its plan not saved: %s", error)

    def _adopt(self, plan: StepPlan) -> None:
        size, expected = plan.plan.size, max(map(_left_to_the_heap, (plan.first, plan.steady)))
        if not self._session.set_arena(size, give_way_after=expected + int(_GIVE_WAY_SHARE * size)):
            raise CapacityError(f"There is no memory for an arena of {size:,} bytes.")
        self._session.trim_heap()
        self._plan, self._stats = plan, replace(self._stats, arena_bytes=size)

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


def _left_to_the_heap(table: Int64Array) -> int:
    """Return the bytes that a table gives no offset."""
    return int(table[table[:, 1] < 0, 0].sum())
