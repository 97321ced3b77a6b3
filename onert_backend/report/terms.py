"""The names of parts and of kinds of tensor, each with its colour and its meaning."""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.report.inventory import Inventory


class Term(NamedTuple):
    """A name, as the page shows it."""

    label: str
    colour: str  # a custom property of assets/css/theme.css
    meaning: str = ""


class Kinds(NamedTuple):
    """What gives each tensor, and each buffer, its colour. Both hold positions in `terms`."""

    terms: list[Term]
    of_tensors: Int64Array
    of_buffers: Int64Array


# The live bytes are stacked in this order. With the long-lived at the bottom, the bands stay level.
_TERMS = {
    term.label.lower(): term
    for term in (
        Term("Tensors", "sky", "they take turns in the same bytes, so far as they can"),
        Term("State", "brown", "variables that last from one run to the next"),
        Term("Runtime", "violet", "what the runtime needs for itself"),
        Term("Reserve", "slate", "what you set aside"),
        Term("Weights", "blue", "the parameters that are trained"),
        Term("Optimizer state", "green", "the optimizer's running averages for each weight"),
        Term("Inputs", "grey", "the data that a run is given"),
        Term("Activations", "sky", "the values that operators read and write"),
        Term("Recomputed", "violet", "activations that were dropped, and are made again"),
        Term("Back-prop", "orange", "the loss's derivative for each activation"),
        Term("Gradients", "red", "the loss's derivative for each weight"),
        Term("Disposable", "yellow", "a term of a derivative, until it is added to the sum"),
        Term("Scratch", "pink", "working memory that one operator needs while it runs"),
        Term("Other", "yellow", "whatever is of no other kind"),
    )
}
IN_USE = Term("In use", "sky", "what they hold at the peak")
GAPS = Term("Gaps", "mist", "bytes between them that are idle even at the peak")

_COLOURS = ("orange", "pink", "violet", "yellow", "grey", "green", "red", "blue", "brown", "sky")

# By the least share of the run that a buffer lives for.
_LIFETIMES = {
    0.5: Term("Long-lived", "blue", "live for half of the run or more"),
    0.1: Term("Medium-lived", "sky", "live for 10% to 50% of the run"),
    0.01: Term("Short-lived", "orange", "live for 1% to 10% of the run"),
    0.0: Term("Brief", "red", "live for under 1% of the run"),
}


def terms_for(names: Iterable[str], meanings: Mapping[str, str]) -> dict[str, Term]:
    """Look names up. One of a host's own takes a colour that is free, while any is."""
    known = {name: _TERMS.get(name) for name in names}
    taken = {term.colour for term in known.values() if term}
    colours = itertools.cycle(sorted(_COLOURS, key=lambda colour: colour in taken))
    terms = {}
    for name, usual in known.items():
        term = usual or Term(name[:1].upper() + name[1:], next(colours))
        terms[name] = term._replace(meaning=meanings.get(name, term.meaning))
    return terms


def kinds_of(inventory: Inventory, meanings: Mapping[str, str]) -> Kinds:
    """Group tensors by their kinds or, in a bare trace, by how long they live."""
    if not inventory.labels:
        return _by_lifetime(inventory)
    in_use = dict.fromkeys(label.kind for label in inventory.labels)
    stacked = dict.fromkeys([*(name for name in _TERMS if name in in_use), *in_use])
    numbers = {name: number for number, name in enumerate(stacked)}
    of_tensors = np.array([numbers[label.kind] for label in inventory.labels])
    # A buffer is of its first tensor's kind. One that has none is the rest of an activation.
    of_buffers = np.full(len(inventory.plan.problem), numbers.get("activations", 0))
    buffers, first_tensors = np.unique(inventory.buffer, return_index=True)
    of_buffers[buffers] = of_tensors[first_tensors]
    return Kinds(list(terms_for(stacked, meanings).values()), of_tensors, of_buffers)


def _by_lifetime(inventory: Inventory) -> Kinds:
    # Unsigned, since the difference of two times may not fit 63 bits.
    lifetimes = inventory.upper.astype(np.uint64) - inventory.lower.astype(np.uint64)
    run = int(inventory.upper.max()) - int(inventory.lower.min())
    groups = sum(lifetimes / float(run) < least for least in _LIFETIMES)
    in_use, numbers = np.unique(groups, return_inverse=True)
    terms = list(_LIFETIMES.values())
    return Kinds([terms[group] for group in in_use], numbers, numbers)
