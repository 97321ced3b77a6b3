"""The planner's answer for a step: which values to hold, from which unpack to which."""

from collections import defaultdict
from dataclasses import dataclass

from onert_backend.hosts.torch.child import call_in_child
from onert_backend.hosts.torch.recomputing.history import StepProblem, TapeEntry
from onert_backend.planning.budget import Deadline
from onert_backend.planning.recomputing.tasks import Recomputation


@dataclass(eq=False)
class ReplaySchedule:
    """It suits any step with the same entries, on tensors that are no larger.

    Attributes:
        peak_time: When the planned step, run by this schedule, would hold the most.
        holds: By value, the counts of unpacks so far at which it is worth holding.
        steps_served: How many steps have followed it to their end.
    """

    problem: StepProblem
    peak: int
    peak_time: int
    holds: dict[int, list[range]]
    steps_served: int = 0

    @property
    def size(self) -> int:
        """The bytes of all the values that it was planned for."""
        return sum(self.problem.sizes)

    def covers(self, position: int, entry: TapeEntry) -> bool:
        entries = self.problem.entries
        return position < len(entries) and entries[position].covers(entry)

    def wants(self, value: int, unpacks: int) -> bool:
        return any(unpacks in stretch for stretch in self.holds.get(value, ()))


def plan_schedule(problem: StepProblem, capacity: int) -> ReplaySchedule:
    """Plan the least extra time within a capacity or, failing that, at the lowest peak."""
    found: Recomputation = call_in_child(
        "onert_backend.planning.recomputing.search:plan_recomputation",
        *(problem.tasks, problem.sizes, capacity, Deadline()),
    )
    # The planner numbers each computing of a value as an instance of its own.
    born: dict[int, tuple[int, int]] = {}  # each instance's value, and the unpacks until then
    last: dict[int, int] = {}  # the unpacks until its last use
    unpacks = 0
    for event in found.events:
        task = problem.tasks[event.task]
        serves_unpack = event.is_replay or task.may_recompute
        if serves_unpack:
            last |= dict.fromkeys(event.reads, unpacks + 1)
        for instance, value in zip(event.writes, task.writes, strict=True):
            born[instance] = value, unpacks + serves_unpack
        unpacks += task.may_recompute

    holds = defaultdict(list)
    for instance, last_unpack in last.items():
        value, first_unpack = born[instance]
        holds[value].append(range(first_unpack, last_unpack))
    served = next(event for event in found.events[found.peak_event :] if not event.is_replay)
    return ReplaySchedule(problem, found.peak, problem.times[served.task], dict(holds))
