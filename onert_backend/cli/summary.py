"""Handing a verdict over: as text or JSON, as a report, and as the exit status."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import typer

from onert_backend.cli.output import complain, say, say_fields
from onert_backend.cli.progress import SearchWatcher
from onert_backend.fitting import wording
from onert_backend.fitting.verdict import Fit
from onert_backend.fitting.wording import Field
from onert_backend.program.weights import some_of
from onert_backend.report.inventory import inventory_of
from onert_backend.report.names import short_names
from onert_backend.report.page import write_report
from onert_backend.report.peak import find_peak

_PEAK_ROWS = 5


def report(fit: Fit, html: Path | None, time_limit: float | None, watcher: SearchWatcher) -> None:
    """Write the report, if one was asked for, in what is left of the time."""
    if html:
        left = None if time_limit is None else max(0, time_limit - fit.seconds)
        write_report(fit, html, time_limit=left, progress=watcher)


def conclude(fit: Fit, *, as_json: bool, html: Path | None, output: Path | None) -> NoReturn:
    """Print, and exit. `html` has been written, and so has `output` if the verdict is ok."""
    if output and not fit.ok:
        complain(f"{fit.obstacle or 'It does not fit.'} {output} was not written.")
    if as_json:
        say(json.dumps(wording.facts(fit)))
    else:
        say(f"{fit.name}: {wording.headline(fit)}")
        say_fields((*wording.fields(fit), *_constants(fit), *wording.advice(fit), *_peak(fit)))
        remarks = (note for note in fit.notes if note != fit.obstacle)
        say_fields(("Warning" if note in fit.warnings else "Note", note) for note in remarks)
        written = output if fit.ok else None
        say_fields(("Written to", str(path)) for path in (written, html) if path)
    raise typer.Exit(0 if fit.ok else 1)


def _constants(fit: Fit) -> Iterator[Field]:
    """Yield what trains and what does not, a row for each reason."""
    constants = fit.plan.constants
    names = short_names([constant.name for constant in constants])
    trained = [name for name, each in zip(names, constants, strict=True) if each.trains]
    frozen: dict[str, list[str]] = defaultdict(list)
    for name, constant in zip(names, constants, strict=True):
        if not constant.trains:
            frozen[constant.reason if constant.is_sure else "unsure"].append(name)
    if trained:
        yield Field("Trains", some_of(trained))
    for row, (reason, listed) in enumerate(frozen.items()):
        yield Field("" if row else "Frozen", f"{some_of(listed)}: {reason}")


def _peak(fit: Fit) -> Iterator[Field]:
    """Yield when the peak is, and its largest tensors, each with its own size and shape."""
    inventory = inventory_of(fit.plan, fit.recording)
    peak = find_peak(inventory)
    if peak is None:
        return
    moment = f"step {peak.time} ({peak.step})" if peak.step else f"time {peak.time}"
    sharing = f", which share {peak.size:,} bytes" if peak.is_shared else ""
    yield Field("Peak", f"at {moment}, with {len(peak.tensors):,} live{sharing}")
    largest = peak.tensors[:_PEAK_ROWS].tolist()
    sizes = [f"{inventory.size[tensor]:,}" for tensor in largest]
    names = [inventory.short_names[tensor] for tensor in largest]
    name_width = max(map(len, names), default=0)
    for tensor, size, name in zip(largest, sizes, names, strict=True):
        row = f"{size:>{len(sizes[0])}}  {name:<{name_width}}  {inventory.shape(tensor)}"
        yield Field("", row.rstrip())
