"""Which values stay in memory during one step.

While the step matches a schedule, that decides. Otherwise all that autograd saves is held. Either
way, room is made before each call by evicting, so the limit does not rest on the schedule.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass

from onert_backend.hosts.torch.ledger import Ledger
from onert_backend.hosts.torch.recomputing.history import NEED, History, Moment, Span
from onert_backend.hosts.torch.recomputing.schedule import Schedule
from onert_backend.hosts.torch.recomputing.values import Recipe, Value, alive, is_exposed

# Replay time, over that of the forward pass, ...
_CAUTION = 1.0  # past which no more room is left for tensors that the step may never touch
_THRASHING = 4.0  # past which a limit that is broken anyway is raised
_RELIEF = 1 / 16  # of the values' bytes, by which it is raised


@dataclass
class Work:
    """Seconds, by the estimates."""

    total: float = 0  # of the step's own calls
    forward: float = 0  # of those that can be replayed
    replayed: float = 0


class Holder:
    """Holds values, and lets them go.

    Attributes:
        limit: The bytes to stay within. It rises if a call cannot be made within it.
        unseen: The bytes of storages that the step may yet turn out to touch, by their keys.
        schedule: The one that the step has matched so far, if any.
        evictions: How many values were dropped to make room, and not by a schedule.
    """

    def __init__(
        self, ledger: Ledger, limit: int, schedules: list[Schedule], unseen: dict[int, int]
    ) -> None:
        self.limit, self.history, self.work = limit, History(), Work()
        self.unseen = unseen
        self.schedule = schedules[0] if schedules else None
        self.evictions = 0
        self._ledger, self._matching, self._is_broken = ledger, schedules, False
        self._held: set[Value] = set()
        self._shared: set[Value] = set()  # held, and perhaps still by the step's own code too
        self._needs_met = self._position = 0

    def note(self, moment: Moment, span: Span, seconds: float = 0) -> None:
        """Add a moment to the history, and go on with the schedules that expect it."""
        count = len(self.history.moments)
        self._matching = [each for each in self._matching if each.covers(count, moment)]
        self.schedule = self._matching[0] if self._matching else None
        self.history.add(moment, span, seconds)
        self.work.forward += seconds
        self._needs_met += moment.name == NEED
        self._position = max(moment.reads) if moment.name == NEED else len(self.history.sizes)

    def wants(self, value: Value) -> bool:
        """Whether a value is worth holding from now on."""
        if self.schedule is None:
            return bool(value.handles)
        return self.schedule.wants(value.number, self._needs_met)

    def review(self, value: Value) -> None:
        """Hold a value that is in memory if it is wanted, and otherwise drop it when we can."""
        if value.recipe is None or value.storage is None:
            return
        if self.wants(value) or not _may_drop(value):
            self.hold(value)
        else:
            self.drop(value)

    def hold(self, value: Value) -> None:
        """Keep a value in memory, and review it once no tensor uses it."""
        value.held = value.storage
        self._held.add(value)
        self._shared.add(value)

    def drop(self, value: Value) -> None:
        """Let go of a value that may have to be remade."""
        value.take_fingerprint(self.schedule.steps_served if self.schedule else 0)
        self.release(value)

    def release(self, value: Value) -> None:
        value.held = None
        self._held.discard(value)
        self._shared.discard(value)

    def watch(self) -> None:
        """Review the values that the step's own code has let go of. Our hold hides their death."""
        for value in list(self._shared):
            if value.is_unshared():
                self.history.let_go.setdefault(value.number, len(self._ledger.record.operators))
                self.review(value)
                self._shared.discard(value)

    def make_room(self, size: int, in_use: Container[Value] = ()) -> bool:
        """Evict until there is room for so many bytes more. Return whether there is."""
        aim = self._aim() - size
        while self._ledger.live_bytes > aim:
            unused = (each for each in list(self._held) if each not in in_use)
            choices = [each for each in unused if each.is_unshared() and _may_drop(each)]
            if not choices:
                break
            self.drop(self._cheapest(choices))
            self.evictions += 1
        return self._ledger.live_bytes + size <= self.limit

    def give_in(self, size: int) -> None:
        """Raise the limit for a call that cannot be made within it."""
        self.limit, self._is_broken = self._ledger.live_bytes + size, True

    def close(self) -> None:
        for value in list(self._held):
            self.release(value)

    def _aim(self) -> int:
        work = self.work
        if self._is_broken and work.replayed > _THRASHING * work.forward:
            return self.limit + int(_RELIEF * sum(self.history.sizes))
        if self.schedule is None and work.replayed <= _CAUTION * work.forward:
            return self.limit - sum(self.unseen.values())
        return self.limit

    def _cheapest(self, choices: list[Value]) -> Value:
        """Return the value that costs least to remake, for its bytes and the wait until its use.

        A dropped value lengthens every replay that passes through it, so its cost is that of the
        longest run of missing values that it would join.
        """
        above, below = dict[Value, float](), dict[Value, float]()

        def price(value: Value) -> tuple[float, int]:
            seconds = _chain(value, above, _inputs) + _chain(value, below, _outputs)
            wait = 1 + abs(self._position - value.number)
            return seconds / (wait * value.size + 1), value.number

        return min(choices, key=price)


def _may_drop(value: Value) -> bool:
    """A saved value must be final: no tensor uses it, and NumPy has had no way to write it."""
    return not value.handles or (value.is_unshared() and not is_exposed(value.storage))


def _inputs(value: Value) -> list[Value]:
    return value.recipe.reads if value.recipe else []


def _outputs(value: Value) -> list[Value]:
    readers: list[Recipe] = alive(value.readers)
    return [output for recipe in readers for output in alive(recipe.writes)]


def _chain(
    start: Value, known: dict[Value, float], neighbours: Callable[[Value], list[Value]]
) -> float:
    """Return the seconds of the longest run of missing values that goes on from one."""
    stack = [start]
    while stack:
        value = stack[-1]
        missing = [each for each in neighbours(value) if each.storage is None]
        if waiting := [each for each in missing if each not in known]:
            stack += waiting
            continue
        own = value.recipe.estimate.seconds if value.recipe else 0
        known[stack.pop()] = own + max((known[each] for each in missing), default=0)
    return known[start]
