"""The planner's answer for a step: which values to hold, from which need to which."""

from collections import defaultdict
from dataclasses import dataclass

from onert_backend.hosts.torch.child import call_in_child
from onert_backend.hosts.torch.recomputing.history import Moment, StepProblem
from onert_backend.planning.budget import Deadline
from onert_backend.planning.recomputing.tasks import Recomputation


@dataclass(eq=False)
class Schedule:
    """It suits any step with the same moments, on tensors that are no larger.

    Attributes:
        peak_time: When the planned step, run by this schedule, would hold the most.
        holds: By value, the counts of needs met so far at which it is worth holding.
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

    def covers(self, position: int, moment: Moment) -> bool:
        moments = self.problem.moments
        return position < len(moments) and moments[position].covers(moment)

    def wants(self, value: int, needs_met: int) -> bool:
        return any(needs_met in stretch for stretch in self.holds.get(value, ()))


def plan_schedule(problem: StepProblem, capacity: int) -> Schedule:
    """Plan the least extra time within a capacity or, failing that, at the lowest peak."""
    found: Recomputation = call_in_child(
        "onert_backend.planning.recomputing.search:plan_recomputation",
        *(problem.tasks, problem.sizes, capacity, Deadline()),
    )
    born, last, needs_met = dict[int, tuple[int, int]](), dict[int, int](), 0
    for event in found.events:
        task = problem.tasks[event.task]
        serves_need = event.is_replay or task.may_remake
        if serves_need:
            last |= dict.fromkeys(event.reads, needs_met + 1)
        for instance, value in zip(event.writes, task.writes, strict=True):
            born[instance] = value, needs_met + serves_need
        needs_met += task.may_remake

    holds = defaultdict(list)
    for instance, last_need in last.items():
        value, first_need = born[instance]
        holds[value].append(range(first_need, last_need))
    served = next(event for event in found.events[found.peak_event :] if not event.is_replay)
    return Schedule(problem, found.peak, problem.times[served.task], dict(holds))
