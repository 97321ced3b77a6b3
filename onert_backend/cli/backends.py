"""`onert-backend backends`."""

import json
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from onert_backend.backend.catalog import BackendStatus, get_backend, list_backends
from onert_backend.cli.arguments import JsonFlag
from onert_backend.cli.output import say, say_facts
from onert_backend.fitting.verdict import Fact

if TYPE_CHECKING:
    from onert_backend.testing.check import Findings

_LONGEST_ERROR = 200  # NumPy's messages go on to list whole arrays. The JSON has them in full.


def backends(
    check: Annotated[
        bool,
        typer.Option("--check", help="Test each one that can run, and measure its bandwidth."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the installed backends, and say which can run here."""
    entries = []
    has_failed = False
    for status in list_backends():
        if not as_json:  # First, so that it shows which backend is being checked.
            say_facts([_availability(status)])
        findings = _check(status.name) if check and status.available else None
        entries.append(status._asdict() | ({"check": _to_json(findings)} if check else {}))
        if findings is None:
            continue
        has_failed |= bool(findings.failures)
        if not as_json:
            say_facts(Fact("", line) for line in _lines(findings))
    if as_json:
        say(json.dumps(entries))
    if has_failed:
        raise typer.Exit(1)


def _check(name: str) -> "Findings":
    from onert_backend.testing.check import check_backend  # No other command waits for the suite.

    return check_backend(get_backend(name))


def _availability(status: BackendStatus) -> Fact:
    text = "available" if status.available else f"unavailable. {status.reason}"
    return Fact(f"{status.name} ", text)


def _lines(findings: "Findings") -> Iterator[str]:
    passed, failures, bandwidth = findings
    if failures:
        yield f"FAILED {len(failures)} of {passed + len(failures)} checks. Do not rely on it."
        for check, error in failures:
            yield f"  {check}: {textwrap.shorten(error, _LONGEST_ERROR)}"
    else:
        yield f"passed all {passed} checks"
    rates = [f"{operation} {rate / 1e9:,.1f} GB/s" for operation, rate in bandwidth.items()]
    if rates or not failures:
        yield ", ".join(rates) or "too little of its memory is free to measure the bandwidth"


def _to_json(findings: "Findings | None") -> dict[str, Any] | None:
    if findings is None:
        return None
    return findings._asdict() | {"failures": [each._asdict() for each in findings.failures]}
