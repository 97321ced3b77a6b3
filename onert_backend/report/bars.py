"""Sizes split into their parts, as bars."""

from collections.abc import Mapping
from typing import NamedTuple

from onert_backend.fitting.verdict import Fit
from onert_backend.report.layout import Layout
from onert_backend.report.terms import GAPS, TFLM_MEANINGS, Term, terms_for


class Part(NamedTuple):
    """Some of a bar's bytes. Its `inner` parts, if it has any, add up to it."""

    term: Term
    size: int
    inner: tuple["Part", ...] = ()


class Bar(NamedTuple):
    """Parts end to end, and the capacity that they are held against."""

    parts: list[Part]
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
    return Bar([Part(terms[name], size) for name, size in parts.items()], capacity)


def total_bar(fit: Fit, layout: Layout | None) -> Bar:
    """Return a verdict's parts. In training, the tensors are split by kind as at the peak."""
    meanings = fit.recording.meanings if fit.recording else TFLM_MEANINGS if fit.firmware else {}
    bar = bar_of(fit.parts, fit.limits.capacity, meanings)
    if not (fit.training and layout and fit.parts.get("tensors") == fit.plan.size):
        return bar
    kinds = [Part(total.term, total.size_at_peak) for total in layout.totals]
    kinds.append(Part(GAPS, fit.plan.size - layout.peak.size))
    place = list(fit.parts).index("tensors")
    tensors = bar.parts[place]
    bar.parts[place] = Part(
        tensors.term._replace(meaning="at the peak, these are:"),
        tensors.size,
        tuple(kind for kind in kinds if kind.size),
    )
    return bar
