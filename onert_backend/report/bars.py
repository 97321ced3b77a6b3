"""Sizes split into their parts, as bars."""

from collections.abc import Mapping
from typing import NamedTuple

from onert_backend.fitting.verdict import Fit
from onert_backend.report.memory_map import MemoryMap
from onert_backend.report.terms import GAPS, IN_USE, Term, terms_for


class Segment(NamedTuple):
    """Some of a bar's bytes. Its `inner` parts, if it has any, add up to it."""

    term: Term
    size: int
    inner: tuple["Segment", ...] = ()


class Bar(NamedTuple):
    """Segments end to end, and the capacity that they are held against."""

    parts: list[Segment]
    capacity: int | None = None

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def extent(self) -> int:
        """The bytes that the whole width stands for."""
        return max(self.size, self.capacity or 0, 1)


def bar_of(parts: Mapping[str, int], capacity: int | None, meanings: Mapping[str, str]) -> Bar:
    """Name and colour some parts."""
    terms = terms_for(parts, meanings)
    return Bar([Segment(terms[name], size) for name, size in parts.items()], capacity)


def total_bar(fit: Fit, layout: MemoryMap | None) -> Bar:
    """Return a verdict's parts, with the tensors split up where that explains their size."""
    bar = bar_of(fit.parts, fit.limits.capacity, fit.details.meanings)
    if layout and fit.parts.get("tensors") == fit.plan.size:
        place = list(fit.parts).index("tensors")
        bar.parts[place] = _at_the_peak(bar.parts[place], layout, by_kind=fit.details.is_training)
    return bar


def _at_the_peak(tensors: Segment, layout: MemoryMap, *, by_kind: bool) -> Segment:
    gaps = Segment(GAPS, tensors.size - layout.peak.size)
    if by_kind:
        term = tensors.term._replace(meaning="at the peak, these are:")
        inner = [*(Segment(total.term, total.size_at_peak) for total in layout.totals), gaps]
        return Segment(term, tensors.size, tuple(part for part in inner if part.size))
    if gaps.size:
        return tensors._replace(inner=(Segment(IN_USE, layout.peak.size), gaps))
    return tensors
