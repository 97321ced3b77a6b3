"""`onert-backend plan`."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from onert_backend.cli import summary
from onert_backend.cli.arguments import JsonFlag, check_output, parse_pool, size_option
from onert_backend.cli.output import complain, say, say_fields
from onert_backend.cli.target import Target
from onert_backend.formats.plans import save_plan
from onert_backend.formats.trace_csv import read_trace
from onert_backend.planning.problem import Problem, revised


def plan(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A trace CSV.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="Write the plan: .csv or .json.", rich_help_panel="Output"
        ),
    ] = None,
    as_json: JsonFlag = False,
    planner: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="auto, greedy, onert's bump, first_fit or wic, or a plugin's.",
            rich_help_panel="Planning",
        ),
    ] = "auto",
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long to search.", rich_help_panel="Planning"),
    ] = None,
    capacity: Annotated[
        int | None, size_option(help="Stop at the first plan that fits, such as 256KiB.")
    ] = None,
    reserve: Annotated[
        int | None, size_option(help="Set this much of the capacity aside for the runtime.")
    ] = None,
    pool: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIZE",
            help='Add a memory. They are filled in order, and the last may be "unlimited".',
            rich_help_panel="Memory",
        ),
    ] = None,
    alignment: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Make every offset a multiple of N.", rich_help_panel="Memory"
        ),
    ] = None,
) -> None:
    """Plan an arena for a trace, and verify the plan."""
    target = Target(capacity, tuple(map(parse_pool, pool or ())), reserve or 0)
    check_output(output, source, (".json",) if pool else (".csv", ".json"))
    problem = _aligned(read_trace(source), alignment)
    outcome = target.plan(problem, planner=planner, time_limit=time_limit)
    result = outcome.plan

    fields = summary.describe(result) + target.fields(outcome)
    if output and outcome.fits:
        save_plan(result, output)
        fields.append(("Written to", str(output)))
    elif output:
        complain(f"The plan does not fit, so {output} was not written.")

    if as_json:
        facts = {
            "buffers": len(problem),
            "size": result.size,
            "lower_bound": result.lower_bound,
            "optimal": result.optimal,
            "planner": result.planner,
            "seconds": outcome.seconds,
        }
        print(json.dumps(facts | target.facts(outcome)))
    else:
        say(f"{source}: {len(problem):,} buffers, planned and verified in {outcome.seconds:.2f} s")
        say_fields(fields)
    raise typer.Exit(0 if outcome.fits else 1)


def _aligned(problem: Problem, alignment: int | None) -> Problem:
    """Add an alignment to those that the buffers already have."""
    if alignment is None:
        return problem
    both = [math.lcm(own, alignment) for own in problem.alignment.tolist()]
    return revised(problem, alignment=both)
