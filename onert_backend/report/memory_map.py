"""All that the page tells of one plan's layout."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from onert_backend.fitting.verdict import Fit
from onert_backend.report.chart import chart_of
from onert_backend.report.inventory import Inventory, Origin, inventory_of
from onert_backend.report.modules import Modules, modules_of
from onert_backend.report.peak import Peak, find_peak
from onert_backend.report.terms import Kinds, Term, kinds_of

# Past this, a browser takes long to open the page, and soon cannot.
MAX_DRAWN_TENSORS = 1_000_000


class KindTotal(NamedTuple):
    """One entry of the legend. All the copies of a recomputed tensor are one of its `values`."""

    term: Term
    tensors: int
    values: int
    size_at_peak: int


class MemoryMap(NamedTuple):
    """Where the tensors lie. `chart` is None if there are too many to draw."""

    inventory: Inventory
    peak: Peak
    kinds: Kinds
    totals: list[KindTotal]
    modules: Modules | None
    chart: dict[str, Any] | None

    def colour_of(self, tensor: int) -> str:
        """Return the colour of a tensor's kind, given its position in the inventory."""
        return self.kinds.terms[self.kinds.of_tensors[tensor]].colour


def memory_map_of(
    fit: Fit, rooms: Sequence[int | None] = (), origins: Sequence[Origin] = ()
) -> MemoryMap | None:
    """Describe a verdict's plan, or return None if nothing in it takes any room."""
    inventory = inventory_of(fit, origins)
    peak = find_peak(inventory)
    if peak is None:
        return None
    kinds = kinds_of(inventory, fit.details.meanings)
    totals = list(_totals(inventory, kinds, peak))
    is_drawn = len(inventory.names) <= MAX_DRAWN_TENSORS
    chart = chart_of(inventory, kinds, peak, rooms) if is_drawn else None
    return MemoryMap(inventory, peak, kinds, totals, modules_of(inventory, kinds, peak), chart)


def _totals(inventory: Inventory, kinds: Kinds, peak: Peak) -> Iterator[KindTotal]:
    live_sizes = inventory.plan.problem.size[peak.buffers]
    live_kinds = kinds.of_buffers[peak.buffers]
    repeats = kinds.of_tensors[[copy for copies in inventory.recomputed for copy in copies[1:]]]
    for kind, term in enumerate(kinds.terms):
        tensors = int((kinds.of_tensors == kind).sum())
        values = tensors - int((repeats == kind).sum())
        yield KindTotal(term, tensors, values, int(live_sizes[live_kinds == kind].sum()))
