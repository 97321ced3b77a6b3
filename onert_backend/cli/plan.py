"""`onert-backend plan`."""

import enum
import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from onert_backend._values import format_bytes
from onert_backend.cli import arguments, summary
from onert_backend.cli.arguments import check_output, option
from onert_backend.cli.output import complain
from onert_backend.cli.results import Result
from onert_backend.cli.target import Outcome, Target
from onert_backend.errors import InvalidInputError
from onert_backend.formats.models import MODEL_SUFFIXES, load_model
from onert_backend.formats.plans import save_plan
from onert_backend.formats.trace_csv import read_trace
from onert_backend.ir.optimizers import SGD, Adam
from onert_backend.lifetimes.model_plan import ModelPlan
from onert_backend.lifetimes.model_problem import MODEL_ALIGNMENT, ModelOptions, place_model
from onert_backend.planning.problem import Problem, revised


class OptimizerName(enum.StrEnum):
    ADAM = "adam"
    SGD = "sgd"


def plan(
    source: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="A trace CSV, or a .tflite, .circle or .onnx model."),
    ],
    output: Annotated[
        Path | None, option("Output", "Write the plan: .csv or .json.", "-o", "--output")
    ] = None,
    as_json: arguments.JsonFlag = False,
    html: arguments.Html = None,
    planner: Annotated[
        str, option("Planning", "auto, greedy, bump, first_fit, wic or a plugin's.", metavar="NAME")
    ] = "auto",
    time_limit: Annotated[
        float | None, option("Planning", "How long to search.", metavar="SECONDS")
    ] = None,
    capacity: arguments.Capacity = None,
    reserve: arguments.Reserve = None,
    pool: Annotated[
        list[str] | None,
        option("Memory", 'Add a memory. The last may be "unlimited".', metavar="SIZE"),
    ] = None,
    alignment: Annotated[
        int | None, option("Memory", "Align offsets to N: for models, 16.", metavar="N", min=1)
    ] = None,
    dim: Annotated[
        list[str] | None, option("Models", "Set a named dimension.", metavar="NAME=N")
    ] = None,
    in_place: Annotated[bool, option("Models", "Let outputs reuse inputs.", "--in-place")] = False,
    reorder: Annotated[
        bool, option("Models", "Find an order with a lower peak.", "--reorder")
    ] = False,
    keep_inputs: arguments.KeepInputs = False,
    external_io: Annotated[
        bool, option("Models", "Leave inputs and outputs out.", "--external-io")
    ] = False,
    train: Annotated[bool, option("Training", "Plan a training step.", "--train")] = False,
    optimizer: Annotated[
        OptimizerName | None, option("Training", "By default, adam.", case_sensitive=False)
    ] = None,
    batch: Annotated[
        int | None,
        option(
            "Training", "With --capacity, the largest that fits by default.", metavar="N", min=1
        ),
    ] = None,
    train_last: Annotated[
        int | None, option("Training", "Train only the last N layers.", metavar="N", min=1)
    ] = None,
) -> None:
    """Plan an arena for a trace or a model, and verify the plan."""
    target = Target(capacity, tuple(map(arguments.parse_pool, pool or ())), reserve or 0)
    check_output(output, source, (".json",) if pool or in_place or reorder else (".csv", ".json"))
    check_output(html, source, (".html", ".htm"))
    if (optimizer or train_last) and not train:
        raise InvalidInputError("--optimizer and --train-last are for training. Add --train.")
    options = ModelOptions(
        in_place=in_place,
        reorder=reorder,
        keep_inputs=keep_inputs,
        external_io=external_io,
        optimizer=(SGD() if optimizer is OptimizerName.SGD else Adam()) if train else None,
        batch=batch,
        train_last=train_last,
    )

    levers: list[tuple[str, str]] = []
    if source.suffix.lower() in MODEL_SUFFIXES:
        fill = capacity is not None and train
        graph = load_model(
            source, dims=arguments.parse_dims(dim or []), batch=batch or (1 if fill else None)
        )
        options = replace(options, alignment=alignment or MODEL_ALIGNMENT)
        target = replace(target, state=graph.state_size)
        outcome = target.attempt(
            lambda place: place_model(graph, options, place, fill_capacity=fill),
            planner=planner,
            time_limit=time_limit,
        )
        if isinstance(outcome.plan, ModelPlan) and (html or not as_json):
            levers += summary.levers(graph, options, outcome.plan)
    elif dim or options != ModelOptions():
        raise InvalidInputError(
            f"The options for models do not apply to a trace, such as {source}."
        )
    else:
        problem = _aligned(read_trace(source), alignment)
        outcome = target.attempt(
            lambda place: place(problem), planner=planner, time_limit=time_limit
        )

    written = output if outcome.fits else None
    if written:
        save_plan(outcome.plan, written)
    elif output:
        complain(f"The plan does not fit, so {output} was not written.")
    _result(source, target, outcome, levers).present(as_json=as_json, html=html, written=written)
    raise typer.Exit(0 if outcome.fits else 1)


def _aligned(problem: Problem, alignment: int | None) -> Problem:
    """Add an alignment to those that the buffers already have."""
    if alignment is None:
        return problem
    return revised(
        problem, alignment=[math.lcm(own, alignment) for own in problem.alignment.tolist()]
    )


def _result(
    source: Path, target: Target, outcome: Outcome, levers: list[tuple[str, str]]
) -> Result:
    plan = outcome.plan
    facts: dict[str, object] = {
        "buffers": len(plan.problem),
        "size": plan.size,
        "lower_bound": plan.lower_bound,
        "optimal": plan.optimal,
        "planner": plan.planner,
        "seconds": outcome.seconds,
        **target.facts(outcome),
    }
    if isinstance(plan, ModelPlan):
        facts |= {
            name: getattr(plan, name) for name in ("batch", "state_size", "constant_size", "notes")
        }
    headline = f"{len(plan.problem):,} buffers need {format_bytes(plan.size)}"
    if target.is_set:
        headline += ", which fits" if outcome.fits else ", which does not fit"
    return Result(
        plan=plan,
        source=source,
        headline=headline,
        fits=outcome.fits if target.is_set else None,
        room=target.room and max(target.room, 0),
        fields=[*summary.describe(plan), *levers, *target.fields(outcome)],
        notes=plan.notes if isinstance(plan, ModelPlan) else (),
        facts=facts,
    )
