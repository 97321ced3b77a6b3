"""One step as integers: what it made, what its backward pass unpacked, and what else was live.

1. Values are numbered in the order in which they were made. Roots have no number.
2. Time is as a `StepRecord` counts it. The tasks cover all of it, in order, with no gap.
3. The bytes that are live beside the numbered values are each task's *background*.
"""

import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.hosts.torch.record import StepRecord, load_of
from onert_backend.planning.recomputing.tasks import Task

UNPACK = "unpack"


class TapeEntry(NamedTuple):
    """A call that can be replayed, or an autograd node that unpacks its saved tensors."""

    name: str
    reads: tuple[int, ...]
    sizes: tuple[int, ...] = ()  # of the values that it makes, which take the next numbers
    reuses: int | None = None
    scratch: int = 0

    def covers(self, other: "TapeEntry") -> bool:
        """Whether the other is the same, on tensors that are no larger."""
        is_same_call = self.name == other.name and self.reads == other.reads
        if not is_same_call or len(self.sizes) != len(other.sizes):
            return False
        return all(ours >= theirs for ours, theirs in zip(self.sizes, other.sizes, strict=True))


@dataclass(slots=True)
class LiveRange:
    """Some bytes over the times from `start` up to `end`, as a `StepRecord` counts time."""

    start: int
    end: int = INT64_MAX
    size: int = 0


class StepProblem(NamedTuple):
    """The planner's input, with the entries that it came from and each task's time."""

    entries: list[TapeEntry]
    tasks: list[Task]
    sizes: list[int]
    times: list[int]

    def is_like(self, other: Self) -> bool:
        """Whether the two differ in nothing but what else is live."""
        return self.entries == other.entries

    def widened(self, other: Self) -> Self:
        """Return the problem whose plan also holds for another that is like this one."""
        tasks = [
            ours._replace(
                background=max(ours.background, theirs.background),
                background_before=max(ours.background_before, theirs.background_before),
                holds=sorted({*ours.holds, *theirs.holds}),
            )
            for ours, theirs in zip(self.tasks, other.tasks, strict=True)
        ]
        return self._replace(tasks=tasks)

    def asks_more_than(self, other: Self) -> bool:
        """Whether more is live at some time than in another that is like this one."""
        return other.widened(self).tasks != other.tasks


@dataclass
class StepHistory:
    """What the tape notes as a step runs.

    Attributes:
        intervals: For each entry, when it began. An unpack lasts while its node has the tensors.
        seconds: For each entry, what it takes to replay.
        residences: Each stretch for which a storage had a value that could be dropped.
        scratch: What the step's own calls took beside their results, as far as that is known.
        released: By value, when the step's own code let go of it.
    """

    entries: list[TapeEntry] = field(default_factory=list)
    intervals: list[LiveRange] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    residences: list[LiveRange] = field(default_factory=list)
    scratch: list[LiveRange] = field(default_factory=list)
    released: dict[int, int] = field(default_factory=dict)
    sizes: list[int] = field(default_factory=list)

    def add(self, entry: TapeEntry, interval: LiveRange, seconds: float = 0) -> None:
        self.entries.append(entry)
        self.intervals.append(interval)
        self.seconds.append(seconds)
        self.sizes += entry.sizes

    def problem(self, record: StepRecord) -> StepProblem:
        """Return a task for each entry, and one more for what follows each unpack and the last."""
        during = self._background(record, delay=0)
        for each in self.scratch:
            during[each.start] += each.size
        before = self._background(record, delay=1)
        end = len(record.operators)
        tasks: list[Task] = []
        starts: list[int] = []

        def add(task: Task, start: int, stop: int) -> int:
            background = int(during[start:stop].max(initial=0))
            tasks.append(task._replace(background=background, background_before=int(before[start])))
            starts.append(start)
            return stop

        now = 0
        values = 0
        next_starts = [interval.start for interval in self.intervals[1:]] + [end]
        for entry, interval, seconds, next_start in zip(
            self.entries, self.intervals, self.seconds, next_starts, strict=False
        ):
            if entry.name == UNPACK:
                unpack = Task(0, entry.reads, (), may_recompute=True)
                now = add(unpack, interval.start, min(interval.end, next_start))
                now = add(Task(0, (), ()), now, next_start)
            else:
                writes = range(values, values + len(entry.sizes))
                values = writes.stop
                task = Task(
                    cost=int(1e9 * seconds),
                    reads=entry.reads,
                    writes=writes,
                    replayable=True,
                    reuses=entry.reuses,
                    scratch=entry.scratch,
                )
                now = add(task, now, interval.end)
        add(Task(0, (), ()), now, end)

        holds = defaultdict(list)
        for value in range(values):
            last_task = bisect.bisect_left(starts, self.released.get(value, end)) - 1
            holds[last_task].append(value)
        tasks = [task._replace(holds=holds[number]) for number, task in enumerate(tasks)]
        return StepProblem(self.entries, tasks, self.sizes, starts)

    def _background(self, record: StepRecord, delay: int) -> Int64Array:
        """Return the bytes beside the values at each time. A delay leaves out the newly made."""
        length = len(record.operators)
        blocks = [(block.born + delay, block.died, block.size) for block in record.blocks]
        residences = [(each.start + delay, each.end, each.size) for each in self.residences]
        return np.maximum(load_of(blocks, length) - load_of(residences, length), 0)
