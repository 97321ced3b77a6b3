"""Handing a verdict over: as text or JSON, as a report, and as the exit status."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

import typer

from onert_backend._values import format_bytes
from onert_backend.cli.output import complain, say, say_facts
from onert_backend.fitting.verdict import Fact, Fit, Pool
from onert_backend.planning.plan import Plan
from onert_backend.report.inventory import inventory_of
from onert_backend.report.page import write_report
from onert_backend.report.peak import find_peak

_PEAK_ROWS = 5


def conclude(fit: Fit, *, as_json: bool, html: Path | None, started: float) -> NoReturn:
    """Print a verdict, write its report, and exit. `started` is by `time.perf_counter`."""
    seconds = time.perf_counter() - started
    if html:
        write_report(fit, html)
    if fit.output and not fit.ok:
        cause = fit.obstacle or fit.unknown or "It does not fit."
        complain(f"{cause} {fit.output} was not written.")
    if as_json:
        say(json.dumps(_figures(fit) | {"seconds": seconds}))
    else:
        say(f"{fit.name}: {_headline(fit)}")
        say_facts(_rows(fit))
        written = fit.output if fit.ok else None
        say_facts(Fact("Written to", str(path)) for path in (written, html) if path)
    raise typer.Exit(0 if fit.ok else 1)


def pool_facts(plan: Plan, pools: Sequence[Pool]) -> Iterator[Fact]:
    """Yield how full each pool is."""
    for number, pool in enumerate(pools):
        text = format_bytes(pool.size)
        if pool.capacity is not None:
            text += f" of {format_bytes(pool.capacity)}"
        text += f", for {(plan.pools == number).sum():,} buffers"
        text += "".join(f" and the {name}" for name in pool.parts if name != "tensors")
        if pool.overflow:
            text += f": {format_bytes(pool.overflow)} over"
        yield Fact(f"Pool {number}", text)


def _figures(fit: Fit) -> dict[str, object]:
    plan = fit.plan
    limits = fit.limits
    figures: dict[str, object] = {"buffers": len(plan.problem)}
    figures |= {name: getattr(plan, name) for name in ("size", "lower_bound", "optimal", "planner")}
    if limits.pools:
        figures |= {"capacities": limits.pools, "sizes": plan.sizes}
    elif limits.is_set:
        figures["capacity"] = limits.capacity
    if limits.is_set or fit.details.place:
        figures |= {"reserve": limits.reserve, "fits": fit.fits, "proven": fit.proven}
    notes = [*filter(None, (fit.obstacle, fit.unknown)), *fit.notes]
    if limits.is_set or fit.details.figures or fit.advice or notes:
        figures |= {"total": fit.size, "parts": fit.parts, "notes": notes}
        figures["advice"] = list(map(asdict, fit.advice))
    return figures | dict(fit.details.figures)


def _headline(fit: Fit) -> str:
    if fit.obstacle:
        return f"it does not fit: it cannot run {fit.details.place} as it is"
    verdict = {True: ", which fits", False: ", which does not fit", None: ""}[fit.fits]
    if fit.unknown and fit.fits is None:
        verdict = ", and an unknown amount more"
    scope = "" if fit.details.place else ", counting tensors only"
    return fit.details.need + verdict + scope


def _rows(fit: Fit) -> Iterator[Fact]:
    if fit.limits.pools:
        yield from pool_facts(fit.plan, fit.pools)
    yield from fit.details.facts
    if fit.limits.reserve:
        yield Fact("Reserved", format_bytes(fit.limits.reserve))
    if fit.limits.is_set or not fit.ok:
        yield Fact("Fits", _answer(fit))
    for each in fit.advice:
        verdict = {True: ", which fits", False: ", still too much", None: ""}[each.fits]
        yield Fact("Try", f"{each.option}: {format_bytes(each.size)}{verdict}; {each.price}")
    yield from _peak(fit)
    yield from (Fact("Note", note) for note in fit.notes)


def _answer(fit: Fit) -> str:
    answer = {True: "yes", False: "no", None: "unknown"}[fit.fits]
    if fit.obstacle or fit.fits is None:
        return f"{answer}: {fit.obstacle or fit.unknown}"
    if fit.limits.capacity is not None and fit.margin is not None:
        relation = "to spare in" if fit.fits else "over"
        answer += f": {format_bytes(fit.margin)} {relation} {format_bytes(fit.limits.capacity)}"
    return "; ".join(filter(None, (answer, fit.details.caveat, fit.unknown)))


def _peak(fit: Fit) -> Iterator[Fact]:
    """Yield when the peak is, and its largest tensors, each with its own size and shape."""
    inventory = inventory_of(fit)
    peak = find_peak(inventory)
    if peak is None:
        return
    sharing = f", which share {peak.size:,} bytes" if peak.is_shared else ""
    yield Fact("Peak", f"at {peak.moment}, with {len(peak.tensors):,} live{sharing}")
    largest = peak.tensors[:_PEAK_ROWS].tolist()
    sizes = [f"{inventory.size[tensor]:,}" for tensor in largest]
    names = [inventory.short_names[tensor] for tensor in largest]
    name_width = max(map(len, names), default=0)
    for tensor, size, name in zip(largest, sizes, names, strict=True):
        row = f"{size:>{len(sizes[0])}}  {name:<{name_width}}  {inventory.shape(tensor)}"
        yield Fact("", row.rstrip())
