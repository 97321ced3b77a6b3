"""All that the page tells of one plan's layout."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from onert_backend.fitting.verdict import Fit
from onert_backend.report.chart import chart_of
from onert_backend.report.inventory import Inventory, inventory_of
from onert_backend.report.peak import Peak, find_peak
from onert_backend.report.terms import Kinds, Term, kinds_of

# Past this, a browser takes long to open the page, and soon cannot.
MAX_DRAWN_TENSORS = 1_000_000


class KindTotal(NamedTuple):
    """One entry of the legend."""

    term: Term
    tensors: int
    size_at_peak: int


class MemoryMap(NamedTuple):
    """Where the tensors lie. `chart` is None if there are too many to draw."""

    inventory: Inventory
    peak: Peak
    kinds: Kinds
    totals: list[KindTotal]
    chart: dict[str, Any] | None

    def colour_of(self, tensor: int) -> str:
        """Return the colour of a tensor's kind, given its position in the inventory."""
        return self.kinds.terms[self.kinds.of_tensors[tensor]].colour


def memory_map_of(fit: Fit, rooms: Sequence[int | None] = ()) -> MemoryMap | None:
    """Describe a verdict's plan, or return None if nothing in it takes any room."""
    inventory = inventory_of(fit)
    peak = find_peak(inventory)
    if peak is None:
        return None
    kinds = kinds_of(inventory, fit.details.meanings)
    live_sizes = fit.plan.problem.size[peak.buffers]
    live_kinds = kinds.of_buffers[peak.buffers]
    totals = [
        KindTotal(term, int((kinds.of_tensors == k).sum()), int(live_sizes[live_kinds == k].sum()))
        for k, term in enumerate(kinds.terms)
    ]
    is_drawn = len(inventory.names) <= MAX_DRAWN_TENSORS
    chart = chart_of(inventory, kinds, peak, rooms) if is_drawn else None
    return MemoryMap(inventory, peak, kinds, totals, chart)
