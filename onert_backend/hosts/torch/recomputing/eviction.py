"""Which values stay in memory during one step.

1. While the step matches a schedule, that says what to hold. Otherwise all that is saved is held.
2. Either way, room is made before each call by evicting, so the limit does not rest on a schedule.
3. A saved value is dropped only when it is final: no tensor uses its storage, and NumPy has had no
   way to write it. Its fingerprint is taken then.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass

from onert_backend.hosts.torch.recomputing.history import UNPACK, LiveRange, StepHistory, TapeEntry
from onert_backend.hosts.torch.recomputing.schedule import ReplaySchedule
from onert_backend.hosts.torch.recomputing.values import (
    StorageValue,
    alive,
    is_externally_writable,
)
from onert_backend.hosts.torch.storages import StorageTracker

# Replay time, over that of the forward pass, ...
_CAUTION = 1.0  # past which no more room is left for tensors that the step may never touch
_THRASHING = 4.0  # past which a limit that is broken anyway is raised
_RELIEF = 1 / 16  # of the values' bytes, by which it is raised


@dataclass
class WorkTimes:
    """Seconds, by the estimates."""

    total: float = 0  # of the step's own calls
    forward: float = 0  # of those that can be replayed
    replayed: float = 0


class EvictionPolicy:
    """Holds values, and drops them.

    Args:
        schedules: Those that the step may turn out to match, the best first.
        unseen: The bytes of storages that the step may yet turn out to touch, by their keys.

    Attributes:
        limit: The bytes to stay within. It rises if a call cannot be made within it.
        evictions: How many values were dropped to make room, and not by a schedule.
    """

    def __init__(
        self,
        storages: StorageTracker,
        limit: int,
        schedules: list[ReplaySchedule],
        unseen: dict[int, int],
    ) -> None:
        self.limit = limit
        self.evictions = 0
        self.history = StepHistory()
        self.work = WorkTimes()
        self._storages = storages
        self._matching = schedules
        self._unseen = unseen
        self._is_limit_broken = False
        self._held: set[StorageValue] = set()
        self._shared: set[StorageValue] = set()  # held, and perhaps still used by a tensor
        self._unpacks = 0
        self._position = 0  # the number of the value that the step is working near

    @property
    def schedule(self) -> ReplaySchedule | None:
        """The one that the step has matched so far, if any."""
        return self._matching[0] if self._matching else None

    def note(self, entry: TapeEntry, interval: LiveRange, seconds: float = 0) -> None:
        """Add an entry to the history, and go on with the schedules that expect it."""
        count = len(self.history.entries)
        self._matching = [each for each in self._matching if each.covers(count, entry)]
        self.history.add(entry, interval, seconds)
        self.work.forward += seconds
        if entry.name == UNPACK:
            self._unpacks += 1
            self._position = max(entry.reads)
        else:
            self._position = len(self.history.sizes)

    def wants(self, value: StorageValue) -> bool:
        """Whether a value is worth holding from now on."""
        if (schedule := self.schedule) is None:
            return bool(value.saved)
        return schedule.wants(value.number, self._unpacks)

    def review(self, value: StorageValue) -> None:
        """Hold a value that is in memory if it is wanted, and otherwise drop it when we may."""
        if value.is_root or value.storage is None:
            return
        if self.wants(value) or not _may_drop(value):
            self.hold(value)
        else:
            self._drop(value)

    def review_shared(self) -> None:
        """Review the values that the step's own code has let go of. Our hold hides their death."""
        for value in list(self._shared):
            if value.is_unshared():
                self.history.released.setdefault(value.number, len(self._storages.record.operators))
                self.review(value)
                self._shared.discard(value)

    def hold(self, value: StorageValue) -> None:
        """Keep a value in memory, and review it once no tensor uses it."""
        value.held = value.storage
        self._held.add(value)
        self._shared.add(value)

    def release(self, value: StorageValue) -> None:
        value.held = None
        self._held.discard(value)
        self._shared.discard(value)

    def make_room(self, size: int, in_use: Container[StorageValue] = ()) -> None:
        """Evict until there is room for so many bytes more or, failing that, raise the limit."""
        aim = self._aim() - size
        while self._storages.live_bytes > aim:
            unused = (each for each in list(self._held) if each not in in_use)
            choices = [each for each in unused if each.is_unshared() and _may_drop(each)]
            if not choices:
                break
            self._drop(self._cheapest(choices))
            self.evictions += 1
        needed = self._storages.live_bytes + size
        if needed > self.limit:
            self.limit = needed
            self._is_limit_broken = True

    def close(self) -> None:
        for value in list(self._held):
            self.release(value)

    def _drop(self, value: StorageValue) -> None:
        value.take_fingerprint(turn=self.schedule.steps_served if self.schedule else 0)
        self.release(value)

    def _aim(self) -> int:
        work = self.work
        if self._is_limit_broken and work.replayed > _THRASHING * work.forward:
            return self.limit + int(_RELIEF * sum(self.history.sizes))
        if self.schedule is None and work.replayed <= _CAUTION * work.forward:
            return self.limit - sum(self._unseen.values())
        return self.limit

    def _cheapest(self, choices: list[StorageValue]) -> StorageValue:
        """Return the value that costs least to recompute, for its bytes and the wait until its use.

        A dropped value lengthens every replay that passes through it, so its cost is that of the
        longest run of missing values that it would join.
        """
        above: dict[StorageValue, float] = {}
        below: dict[StorageValue, float] = {}

        def price(value: StorageValue) -> tuple[float, int]:
            seconds = _chain(value, above, _inputs) + _chain(value, below, _outputs)
            wait = 1 + abs(self._position - value.number)
            return seconds / (wait * value.size + 1), value.number

        return min(choices, key=price)


def _may_drop(value: StorageValue) -> bool:
    """Rule 3."""
    return not value.saved or (value.is_unshared() and not is_externally_writable(value.storage))


def _inputs(value: StorageValue) -> list[StorageValue]:
    return value.recipe.reads if value.recipe else []


def _outputs(value: StorageValue) -> list[StorageValue]:
    return [output for recipe in alive(value.readers) for output in alive(recipe.writes)]


def _chain(
    start: StorageValue,
    known: dict[StorageValue, float],
    neighbours: Callable[[StorageValue], list[StorageValue]],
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
