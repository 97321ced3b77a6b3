"""How the one-pass packers hear of the time limit, and of a request to stop."""

from onert_backend.planning.budget import Budget, Deadline, Progress

# Work is counted in steps of a few nanoseconds. This much, a fraction of a second, is always
# allowed, so that a problem of ordinary size gets the same plan however little time is left.
_GRACE = 40_000_000


class Watch:
    """Counts the packers' work, and says when they must finish with what they have.

    Attributes:
        size: That of the best plan so far. The packers keep it up to date, for `progress`.
        floor: No plan is smaller than this.
        work: All that has been counted.
    """

    def __init__(self, budget: Budget) -> None:
        self.deadline = Deadline(budget.time_limit, budget.progress)
        self.size = 0
        self.floor = 0
        self.work = 0
        self.is_stopped = False

    def spend(self, work: int) -> bool:
        """Count work, and return whether to go on."""
        self.work += work
        if self.work > _GRACE and not self.is_stopped:
            progress = Progress(size=self.size, floor=self.floor, used=0)
            self.is_stopped = self.deadline.is_over(progress)
        return not self.is_stopped
