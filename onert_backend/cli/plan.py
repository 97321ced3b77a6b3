"""`onert-backend plan`."""

import json
import math
import time
from pathlib import Path
from typing import Annotated

import typer

from onert_backend import api
from onert_backend._values import format_bytes
from onert_backend.cli import summary
from onert_backend.cli.arguments import JsonFlag, check_output, size_option
from onert_backend.cli.output import complain, say, say_fields
from onert_backend.errors import CapacityError, InvalidInputError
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
    alignment: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Make every offset a multiple of N.", rich_help_panel="Memory"
        ),
    ] = None,
) -> None:
    """Plan an arena for a trace, and verify the plan."""
    check_output(output, source, (".csv", ".json"))
    if reserve is not None and (capacity is None or reserve > capacity):
        raise InvalidInputError("--reserve is a part of --capacity: give a capacity as large.")
    room = None if capacity is None else capacity - (reserve or 0)
    problem = _aligned(read_trace(source), alignment)

    started = time.perf_counter()
    try:
        result = api.plan(problem, planner=planner, capacity=room, time_limit=time_limit)
        fits, proven = True, True
    except CapacityError as error:
        result, fits, proven = error.best, False, error.proven
    seconds = time.perf_counter() - started

    if output and fits:
        save_plan(result, output)
    elif output:
        complain(f"The plan does not fit, so {output} was not written.")

    if as_json:
        facts = {
            "buffers": len(problem),
            "size": result.size,
            "lower_bound": result.lower_bound,
            "optimal": result.optimal,
            "planner": result.planner,
            "seconds": seconds,
        }
        if capacity is not None:
            facts |= {"capacity": capacity, "reserve": reserve or 0, "fits": fits, "proven": proven}
        print(json.dumps(facts))
    else:
        say(f"{source}: {len(problem):,} buffers, planned and verified in {seconds:.2f} s")
        fields = summary.describe(result)
        if reserve:
            fields.append(("Reserved", format_bytes(reserve)))
        if capacity is not None:
            fields.append(
                ("Fits", summary.verdict(result.size + (reserve or 0), capacity, proven=proven))
            )
        if output and fits:
            fields.append(("Written to", str(output)))
        say_fields(fields)
    raise typer.Exit(0 if fits else 1)


def _aligned(problem: Problem, alignment: int | None) -> Problem:
    """Add an alignment to those that the buffers already have."""
    if alignment is None:
        return problem
    both = [math.lcm(own, alignment) for own in problem.alignment.tolist()]
    return revised(problem, alignment=both)
