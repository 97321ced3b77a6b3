"""Saving and loading a plan, in the format that its file name asks for."""

from pathlib import Path

from onert_backend._files import StrPath, read_bytes
from onert_backend.errors import InvalidInputError
from onert_backend.formats.plan_json import parse_plan_json, write_plan_json
from onert_backend.formats.trace_csv import parse_plan_csv, write_plan_csv
from onert_backend.planning.plan import Plan
from onert_backend.planning.problem import Problem, first_difference, revised
from onert_backend.program.model_plan import ModelPlan


def save_plan(plan: Plan, path: StrPath) -> None:
    """Write a plan, whole or not at all: as CSV if the name ends in `.csv`, otherwise as JSON."""
    if Path(path).suffix.lower() != ".csv":
        write_plan_json(plan, path)
    elif plan.is_pooled:
        raise InvalidInputError(f"A CSV cannot hold pools, so save {path} as .json.")
    elif isinstance(plan, ModelPlan) and not plan.is_plain:
        raise InvalidInputError(f"A CSV cannot hold aliases or an order, so save {path} as .json.")
    else:
        write_plan_csv(plan, path)


def load_plan(path: StrPath, *, problem: Problem | None = None) -> Plan:
    """Read and verify a plan in either format, without importing Numba.

    Raises:
        PlanError: If its offsets are not safe.
        InvalidInputError: If it is malformed, or is not for `problem`.
    """
    data = read_bytes(path)
    if Path(path).suffix.lower() == ".json" or data[:100].lstrip().startswith(b"{"):
        plan = parse_plan_json(data, path)
        _check_same(plan.problem, problem, path)
        return plan

    stored, offsets = parse_plan_csv(data, path)
    if problem is None:
        return Plan(stored, offsets)
    # A CSV does not say which offsets were pins, so verifying against `problem` checks those.
    _check_same(stored, revised(problem, fixed=None), path)
    return Plan(problem, offsets)


def _check_same(stored: Problem, expected: Problem | None, path: StrPath) -> None:
    if expected is not None and (difference := first_difference(stored, expected)):
        raise InvalidInputError(f"{path} is a plan for another problem: {difference}. Plan again.")
