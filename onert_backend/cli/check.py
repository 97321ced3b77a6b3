"""`onert-backend check`."""

from pathlib import Path
from typing import Annotated

import typer

from onert_backend import api
from onert_backend.cli import arguments
from onert_backend.cli.output import say, say_facts
from onert_backend.cli.summary import pool_facts
from onert_backend.errors import InvalidInputError
from onert_backend.fitting.facts import model_facts, plan_facts
from onert_backend.fitting.verdict import Fact, Pool, parts_of
from onert_backend.formats.models import MODEL_SUFFIXES, load_model
from onert_backend.formats.plans import load_plan
from onert_backend.planning.plan import Plan
from onert_backend.program.model_plan import ModelPlan
from onert_backend.targets.interface import get_target


def check(
    path: Annotated[
        Path,
        typer.Argument(metavar="PLAN", help="A plan as CSV or JSON, or a model with one in it."),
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
    plan: Plan
    if path.suffix.lower() in MODEL_SUFFIXES:
        graph = load_model(path)
        plan, finding = get_target(target, graph.format).check(graph, keep_inputs=keep_inputs)
        say(f"{path}: {finding}")
    elif target or keep_inputs:
        raise InvalidInputError(f"--target and --keep-inputs are for a model, and {path} is none.")
    else:
        plan = load_plan(path)
        _describe(path, plan)
    if backend is not None:
        for arena in plan.plans:
            api.replay(arena.problem, arena.offsets, backend=backend)
        say_facts([Fact("Replay", f"passed on {backend}: every buffer kept its bytes for life")])


def _describe(path: Path, plan: Plan) -> None:
    finding = f"{len(plan.problem):,} buffers, verified: no two live buffers overlap"
    facts = list(plan_facts(plan))
    if isinstance(plan, ModelPlan):
        finding += ", and every step finds the tensors meant for it"
        facts += model_facts(plan)
    say(f"{path}: {finding}")
    if plan.is_pooled:
        say_facts(pool_facts(plan, list(map(Pool, plan.capacities, map(parts_of, plan.sizes)))))
    say_facts(facts)
