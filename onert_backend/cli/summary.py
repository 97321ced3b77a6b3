"""Handing a verdict over: as text or JSON, as a report, and as the exit status."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import typer

from onert_backend.cli.output import complain, say, say_fields
from onert_backend.cli.progress import SearchWatcher
from onert_backend.fitting import wording
from onert_backend.fitting.verdict import Fit
from onert_backend.fitting.wording import Field
from onert_backend.program.model_plan import AnyPlan
from onert_backend.report.page import write_report
from onert_backend.report.peak import find_peak

_PEAK_ROWS = 5
_NAME_WIDTH = 60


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
        say_fields((*wording.fields(fit), *wording.advice(fit), *_peak(fit.plan)))
        remarks = (note for note in fit.notes if note != fit.obstacle)
        say_fields(("Warning" if note in fit.warnings else "Note", note) for note in remarks)
        written = output if fit.ok else None
        say_fields(("Written to", str(path)) for path in (written, html) if path)
    raise typer.Exit(0 if fit.ok else 1)


def _peak(plan: AnyPlan) -> Iterator[Field]:
    """Yield when the peak is, and its largest tensors."""
    if found := find_peak(plan):
        yield Field("Peak", f"at {found.moment}, with {len(found.buffers):,} live")
        sizes = [f"{plan.problem.size[buffer]:,}" for buffer in found.buffers[:_PEAK_ROWS]]
        for buffer, size in zip(found.buffers, sizes, strict=False):
            name = plan.problem.ids[buffer]
            short = name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}"
            yield Field("", f"{size:>{len(sizes[0])}}  {short}")
