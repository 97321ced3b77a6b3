"""Which values to evict: those that cost least to recompute, for their bytes and the wait for use.

1. A dropped value lengthens every replay that passes through it, so its cost is that of the longest
   run of missing values that it would join.
2. A recurrent layer has thousands of values. Pricing them all afresh for each eviction would take
   quadratic time, so then several are evicted at once, and the runs are measured less often.
"""

import heapq
from collections.abc import Callable

from onert_backend.hosts.torch.recomputing.values import StorageValue

_CHOICES_PER_EVICTION = 64
_RUNS_PER_REUSE = 128


class EvictionPrices:
    """Those of one step."""

    def __init__(self) -> None:
        # The seconds of the run that leads to each value, and of that from it, by its number.
        self._above: dict[int, float] = {}
        self._below: dict[int, float] = {}
        self._reuses = 0

    def cheapest(self, choices: list[StorageValue], position: int) -> list[StorageValue]:
        """Return one or a few values, given the number of the one that the step is working near."""
        self._reuses += 1
        if self._reuses * _RUNS_PER_REUSE > max(len(self._above), len(self._below)):  # (2)
            self._above.clear()
            self._below.clear()
            self._reuses = 0

        def price(value: StorageValue) -> tuple[float, int]:
            seconds = _chain(value, self._above, _inputs)
            seconds += _chain(value, self._below, StorageValue.results)
            wait = 1 + abs(position - value.number)
            return seconds / (wait * value.size + 1), value.number

        return heapq.nsmallest(1 + len(choices) // _CHOICES_PER_EVICTION, choices, key=price)


def _inputs(value: StorageValue) -> list[StorageValue]:
    return value.recipe.reads if value.recipe else []


def _chain(
    start: StorageValue,
    known: dict[int, float],
    neighbours: Callable[[StorageValue], list[StorageValue]],
) -> float:
    """Return the seconds of the longest run of missing values that goes on from one."""
    stack = [start]
    while stack:
        value = stack[-1]
        missing = [each for each in neighbours(value) if each.storage is None]
        if waiting := [each for each in missing if each.number not in known]:
            stack += waiting
            continue
        own = value.recipe.estimate.seconds if value.recipe else 0
        known[stack.pop().number] = own + max((known[each.number] for each in missing), default=0)
    return known[start.number]
