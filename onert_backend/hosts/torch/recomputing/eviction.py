"""Which values stay in memory during one step.

1. While the step matches a schedule, that says what to hold. Otherwise all that is saved is held.
2. Either way, room is made before each call by evicting, so the limit does not rest on a schedule.
3. A saved value is dropped only when it is final: no tensor uses its storage, and NumPy has had no
   way to write it. Its fingerprint is taken then.
"""

from collections.abc import Container
from dataclasses import dataclass

from onert_backend.hosts.torch.recomputing.history import UNPACK, LiveRange, StepHistory, TapeEntry
from onert_backend.hosts.torch.recomputing.polling import PolledDict
from onert_backend.hosts.torch.recomputing.pricing import EvictionPrices
from onert_backend.hosts.torch.recomputing.schedule import ReplaySchedule
from onert_backend.hosts.torch.recomputing.values import (
    StorageValue,
    is_externally_writable,
)
from onert_backend.hosts.torch.storages import StorageTracker

# Past this much replay time, over that of the forward pass, no more room is left for tensors that
# the step may never touch.
_CAUTION = 1.0

# A limit that is broken anyway is raised after each so many replays, ...
_THRASHING_REPLAYS = 10_000
_THRASHING_PER_VALUE = 4  # or so many for each value, if that is more, ...
_RELIEF = 1 / 16  # by this share of the values' bytes.

_MUCH_LARGER = 8  # times


@dataclass
class WorkTimes:
    """Seconds, by the estimates."""

    total: float = 0  # of the step's own calls
    forward: float = 0  # of those that can be replayed
    replayed: float = 0
    repeated_in_strips: float = 0  # by the loss's backward pass, and so a part of the total

    @property
    def extra(self) -> float:
        """The time spent computing again, over that of the plain step."""
        plain = self.total - self.repeated_in_strips
        return (self.replayed + self.repeated_in_strips) / plain if plain > 0 else 0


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
        self._replays = 0  # since the limit was last relieved
        self._held: set[StorageValue] = set()
        self._shared = PolledDict[StorageValue, None]()  # held, and perhaps still used by a tensor
        self._prices = EvictionPrices()
        self._unpacks = 0
        self._position = 0  # the number of the value that the step is working near

    @property
    def schedule(self) -> ReplaySchedule | None:
        """The one that the step has matched so far, if any."""
        return self._matching[0] if self._matching else None

    @property
    def turn(self) -> int:
        """That in which fingerprints are taken."""
        return self.schedule.steps_served if self.schedule else 0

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
        for value in self._shared.due():
            if value.is_unshared():
                self.history.released.setdefault(value.number, len(self._storages.record.operators))
                self.review(value)
                self._shared.pop(value, None)

    def hold(self, value: StorageValue) -> None:
        """Keep a value in memory, and review it once no tensor uses it."""
        value.held = value.storage
        self._held.add(value)
        self._shared[value] = None

    def release(self, value: StorageValue) -> None:
        value.held = None
        self._held.discard(value)
        self._shared.pop(value, None)

    def is_short_of(self, size: int) -> bool:
        """Whether values are being dropped, or would be for so many bytes more."""
        is_dropping = self.schedule is not None or self.evictions > 0
        return is_dropping or self._storages.live_bytes + size > self._aim()

    def make_room(self, size: int, in_use: Container[StorageValue] = ()) -> None:
        """Evict until there is room for so many bytes more, or nothing is left to evict."""
        self._relieve()
        aim = self._aim() - size
        while self._storages.live_bytes > aim:
            unused = (each for each in list(self._held) if each not in in_use)
            choices = [each for each in unused if each.is_unshared() and _may_drop(each)]
            if self._is_limit_broken:
                choices = [each for each in choices if not _feeds_much_larger(each)]
            if not choices:
                break
            for value in self._prices.cheapest(choices, self._position):
                self._drop(value)
                self.evictions += 1

    def note_replay(self, seconds: float) -> None:
        self.work.replayed += seconds
        self._replays += 1
        self.note_load()

    def note_load(self) -> None:
        """Raise the limit to what is live after a call, for which all the room has been made."""
        if self._storages.live_bytes > self.limit:
            self.limit = self._storages.live_bytes
            self._is_limit_broken = True

    def close(self) -> None:
        for value in list(self._held):
            self.release(value)

    def _drop(self, value: StorageValue) -> None:
        value.take_fingerprint(self.turn)
        self.release(value)

    def _relieve(self) -> None:
        """At its least, a long chain takes time that grows with the square of its length."""
        patience = max(_THRASHING_REPLAYS, _THRASHING_PER_VALUE * len(self.history.sizes))
        if self._is_limit_broken and self._replays > patience:
            self._replays = 0
            self.limit += int(_RELIEF * sum(self.history.sizes))

    def _aim(self) -> int:
        work = self.work
        if self.schedule is None and work.replayed <= _CAUTION * work.forward:
            return self.limit - sum(self._unseen.values())
        return self.limit


def _feeds_much_larger(value: StorageValue) -> bool:
    """Dropping it saves little, and its replays would have to run beside a far larger gradient."""
    return any(
        result.storage is not None and result.size >= _MUCH_LARGER * value.size
        for result in value.results()
    )


def _may_drop(value: StorageValue) -> bool:
    """Rule 3."""
    return not value.saved or (value.is_unshared() and not is_externally_writable(value.storage))
