"""What the planner of recomputation takes and gives. Importing this does not load Numba."""

from collections.abc import Sequence
from typing import NamedTuple


class Task(NamedTuple):
    """One operation of a step. It names values by number, and each value has one writer.

    Attributes:
        cost: Of running it, in any unit.
        replayable: Whether running it again, any time later, gives the same outputs.
        may_recompute: Whether its inputs may be recomputed for it, as a backward operation's may.
        reuses: An input whose bytes its first output takes, if nothing reads that input later.
        holds: Values whose first instance lives at least through this task, read or not.
        background: The bytes that are live beside the values while it runs.
        background_before: The same, while its inputs are being recomputed.
        scratch: The bytes that it takes beside its outputs when it is replayed.
    """

    cost: int
    reads: Sequence[int]
    writes: Sequence[int]
    replayable: bool = False
    may_recompute: bool = False
    reuses: int | None = None
    holds: Sequence[int] = ()
    background: int = 0
    background_before: int = 0
    scratch: int = 0


class Event(NamedTuple):
    """One running of a task. Each writing of a value is an instance, with a number of its own."""

    task: int
    is_replay: bool
    reads: list[int]
    writes: list[int]


class Recomputation(NamedTuple):
    """The tasks in the order to run them, the most bytes that are live, and the replays' cost."""

    events: list[Event]
    peak: int
    cost: float
    peak_event: int
