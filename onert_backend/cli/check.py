"""`onert-backend check`."""

from pathlib import Path
from typing import Annotated

import typer

from onert_backend import api
from onert_backend.cli import summary
from onert_backend.cli.output import say, say_fields
from onert_backend.formats.plans import load_plan
from onert_backend.lifetimes.model_plan import arena_plan
from onert_backend.planning.pooled import PooledPlan


def check(
    path: Annotated[Path, typer.Argument(metavar="PLAN", help="A plan, as CSV or JSON.")],
    backend: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Also replay the plan in this backend's memory."),
    ] = None,
) -> None:
    """Verify a plan, ours or another tool's."""
    plan = load_plan(path)
    say(f"{path}: {len(plan.problem):,} buffers, verified: no two live buffers overlap")
    say_fields(summary.describe(plan))
    if backend is not None:
        whole = arena_plan(plan)
        for arena in whole.plans if isinstance(whole, PooledPlan) else (whole,):
            api.replay(arena.problem, arena.offsets, backend=backend)
        say_fields([("Replay", f"passed on {backend}: every buffer kept its bytes for life")])
