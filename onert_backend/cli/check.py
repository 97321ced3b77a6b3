"""`onert-backend check`."""

from pathlib import Path
from typing import Annotated

import typer

from onert_backend import api
from onert_backend.cli import arguments
from onert_backend.cli.output import say, say_fields
from onert_backend.errors import InvalidInputError
from onert_backend.fitting import wording
from onert_backend.fitting.firmware import check_model
from onert_backend.formats.models import MODEL_SUFFIXES, load_model
from onert_backend.formats.plans import load_plan
from onert_backend.program.model_plan import AnyPlan
from onert_backend.targets.tflm import find_target


def check(
    path: Annotated[
        Path,
        typer.Argument(metavar="PLAN", help="A plan as CSV or JSON, or a .tflite model with one."),
    ],
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Also replay the plan in this backend's memory."),
    ] = None,
    target: arguments.TargetName = None,
    keep_inputs: Annotated[
        bool, typer.Option("--keep-inputs", help="A model's inputs must survive a run, too.")
    ] = False,
) -> None:
    """Verify a plan, ours or another tool's."""
    plan: AnyPlan
    if path.suffix.lower() in MODEL_SUFFIXES:
        chosen = None if target is None else find_target(target)
        plan, finding = check_model(load_model(path), chosen, keep_inputs=keep_inputs)
        say(f"{path}: {finding}")
    elif target or keep_inputs:
        raise InvalidInputError(f"--target and --keep-inputs are for a model, and {path} is none.")
    else:
        plan = load_plan(path)
        reads = ", and every step finds the tensors meant for it" if plan.steps else ""
        say(f"{path}: {len(plan.problem):,} buffers, verified: no two live buffers overlap{reads}")
        say_fields(wording.describe(plan))
    if backend is not None:
        for arena in plan.plans:
            api.replay(arena.problem, arena.offsets, backend=backend)
        say_fields([("Replay", f"passed on {backend}: every buffer kept its bytes for life")])
