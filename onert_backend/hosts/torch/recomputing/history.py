"""One step as integers: what it made, what its backward pass needed, and what else was live."""

import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array
from onert_backend.hosts.torch.record import StepRecord, load_of
from onert_backend.planning.recomputing.tasks import Task

NEED = "need"


class Moment(NamedTuple):
    """A call that can be replayed, or a *need*: an autograd node asking for its saved tensors."""

    name: str
    reads: tuple[int, ...]
    sizes: tuple[int, ...] = ()  # of the values that it makes, which take the next numbers
    reuses: int | None = None

    def covers(self, other: "Moment") -> bool:
        """Whether the other is the same, on tensors that are no larger."""
        is_alike = self[:2] == other[:2] and len(self.sizes) == len(other.sizes)
        return is_alike and all(map(int.__ge__, self.sizes, other.sizes))


@dataclass(slots=True)
class Span:
    """Some bytes over the times from `start` up to `end`, as a `StepRecord` counts time."""

    start: int
    end: int = INT64_MAX
    size: int = 0


class StepProblem(NamedTuple):
    """The planner's input, with the moments that it came from and each task's time."""

    moments: list[Moment]
    tasks: list[Task]
    sizes: list[int]
    times: list[int]

    def is_like(self, other: Self) -> bool:
        """Whether the two differ in nothing but what else is live."""
        return self.moments == other.moments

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
class History:
    """What the tape notes as a step runs.

    Attributes:
        spans: For each moment, when it began. A need ends when its node lets go of the tensors.
        seconds: For each moment, what it takes to replay.
        stays: Each stretch for which a storage had a value that could be dropped.
        let_go: By value, when the step's own code let go of it.
    """

    moments: list[Moment] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    stays: list[Span] = field(default_factory=list)
    let_go: dict[int, int] = field(default_factory=dict)
    sizes: list[int] = field(default_factory=list)

    def add(self, moment: Moment, span: Span, seconds: float = 0) -> None:
        self.moments.append(moment)
        self.spans.append(span)
        self.seconds.append(seconds)
        self.sizes += moment.sizes

    def problem(self, record: StepRecord) -> StepProblem:
        """Return a task for each moment, and one more for what follows each need and the last."""
        during, before = (self._background(record, delay) for delay in (0, 1))
        end = len(record.operators)
        tasks, starts = list[Task](), list[int]()

        def add(task: Task, start: int, stop: int) -> int:
            background = int(during[start:stop].max(initial=0))
            tasks.append(task._replace(background=background, background_before=int(before[start])))
            starts.append(start)
            return stop

        now = values = 0
        next_starts = [span.start for span in self.spans[1:]] + [end]
        for moment, span, seconds, next_start in zip(
            self.moments, self.spans, self.seconds, next_starts, strict=False
        ):
            if moment.name == NEED:
                need = Task(0, moment.reads, (), may_remake=True)
                now = add(need, span.start, min(span.end, next_start))
                now = add(Task(0, (), ()), now, next_start)
            else:
                writes = range(values, values := values + len(moment.sizes))
                task = Task(int(1e9 * seconds), moment.reads, writes, True, reuses=moment.reuses)
                now = add(task, now, span.end)
        add(Task(0, (), ()), now, end)

        holds = defaultdict(list)
        for value in range(values):
            holds[bisect.bisect_left(starts, self.let_go.get(value, end)) - 1].append(value)
        tasks = [task._replace(holds=holds[number]) for number, task in enumerate(tasks)]
        return StepProblem(self.moments, tasks, self.sizes, starts)

    def _background(self, record: StepRecord, delay: int) -> Int64Array:
        """Return the bytes beside the values at each time. A delay leaves out the newly made."""
        length = len(record.operators)
        blocks = [(block.born + delay, block.died, block.size) for block in record.blocks]
        stays = [(stay.start + delay, stay.end, stay.size) for stay in self.stays]
        return np.maximum(load_of(blocks, length) - load_of(stays, length), 0)
