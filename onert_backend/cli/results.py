"""Handing a result over: as text, as JSON and as a report."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from onert_backend.cli import summary
from onert_backend.cli.output import say, say_fields
from onert_backend.lifetimes.model_plan import AnyPlan


class Result(NamedTuple):
    """All that a command has to say of a plan."""

    plan: AnyPlan
    source: Path
    headline: str
    fits: bool | None  # None if there was nothing to fit
    room: int | None
    fields: Sequence[tuple[str, str]]
    notes: Sequence[str]
    facts: Mapping[str, object]

    def present(self, *, as_json: bool, html: Path | None, written: Path | None) -> None:
        """Write the report if asked, and print."""
        if html:
            from onert_backend.report.page import write_report

            write_report(
                self.plan,
                html,
                title=self.source.name,
                verdict=self.headline,
                fits=self.fits,
                fields=self.fields,
                notes=self.notes,
                capacity=self.room,
            )
        if as_json:
            print(json.dumps(self.facts))
            return
        say(f"{self.source}: {self.headline}")
        say_fields((*self.fields, *summary.peak(self.plan)))
        say_fields(("Note", note) for note in self.notes)
        say_fields(("Written to", str(path)) for path in (written, html) if path)
