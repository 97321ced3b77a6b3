"""Plans as versioned JSON. `docs/formats.md` describes the fields."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np

from onert_backend._files import StrPath, replacing
from onert_backend.errors import InvalidInputError
from onert_backend.ir.kinds import TensorKind
from onert_backend.ir.optimizers import optimizer_from_json, optimizer_to_json
from onert_backend.planning.plan import Bounds, Plan, bounded_plan
from onert_backend.planning.problem import Problem
from onert_backend.program.model_plan import ModelPlan, PlacedTensor
from onert_backend.program.program import Constant
from onert_backend.program.steps import Step

FORMAT = "onert-backend-plan"
VERSIONS = (1, 2, 3)

# What each version adds to a model and its steps, with the value that means "not in use". Such a
# field is left out, and a plan is written in the earliest version that can hold it.
_ADDED_FIELDS: dict[int, dict[str, object]] = {
    2: {
        "optimizer": None,
        "accumulate": None,
        "extra_work": 0,
        "scratch": (),
        "lead": None,
        "view_start": None,
    },
    3: {"constants": ()},
}
_UNUSED = {name: value for added in _ADDED_FIELDS.values() for name, value in added.items()}


def write_plan_json(plan: Plan, path: StrPath, *, extra: dict[str, Any] | None = None) -> None:
    """Write a plan with its problem, and any fields of a host's, whole or not at all."""
    problem = plan.problem
    model = _model_fields(plan) if isinstance(plan, ModelPlan) else {}
    in_use = set(model).union(*model.get("steps", ()))
    needed = (version for version, added in _ADDED_FIELDS.items() if added.keys() & in_use)
    document = {
        "format": FORMAT,
        "version": max(needed, default=1),
        "planner": plan.planner,
        "size": plan.size,
        "lower_bound": plan.lower_bound,
        "optimal": plan.optimal,
        "digest": _digest(plan) if plan.optimal else None,
        "problem": {
            "ids": problem.ids,
            "lower": problem.lower.tolist(),
            "upper": problem.upper.tolist(),
            "size": problem.size.tolist(),
            "alignment": problem.alignment.tolist(),
            "fixed": sorted(problem.fixed.items()),
        },
        "offsets": plan.offsets.tolist(),
        **(extra or {}),
    }
    if plan.is_pooled:
        document |= {"capacities": plan.capacities, "pools": plan.pools.tolist()}
    if model:
        document["model"] = model
    fields = (
        f" {json.dumps(key)}: {json.dumps(value, default=_in_use)}"
        for key, value in document.items()
    )
    with replacing(path) as draft:
        draft.write_text("{\n" + ",\n".join(fields) + "\n}\n", encoding="utf-8")


def _model_fields(plan: ModelPlan) -> dict[str, Any]:
    fields = _in_use(plan)
    fields["steps"] = list(map(_in_use, plan.steps))
    del fields["plan"]
    if "optimizer" in fields:
        fields["optimizer"] = optimizer_to_json(fields["optimizer"])
    return fields


def _in_use(record: Any) -> dict[str, Any]:
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    unused = {name for name, default in _UNUSED.items() if fields.get(name) == default}
    return {name: value for name, value in fields.items() if name not in unused}


def is_plan_json(data: bytes) -> bool:
    """Return whether some bytes are meant as a plan, sound or not."""
    return data[:100].lstrip().startswith(b"{") and f'"{FORMAT}"'.encode() in data


def parse_plan_json(data: bytes, path: StrPath) -> Plan:
    """Parse and verify the bytes of a plan. `path` names it in messages."""
    document = _parse_document(data, path)
    try:
        stored = document["problem"]
        problem = Problem(
            stored["lower"],
            stored["upper"],
            stored["size"],
            ids=stored["ids"],
            alignment=stored["alignment"],
            fixed=dict(stored["fixed"]),
        )
        plan = Plan(
            problem,
            document["offsets"],
            pools=document.get("pools"),
            capacities=document["capacities"] if "pools" in document else [None],
            planner=str(document["planner"]),
        )
        if document["size"] != plan.size:
            raise ValueError(f"it states a size of {document['size']}, but needs {plan.size}")
        proof_holds = document["optimal"] is True and document["digest"] == _digest(plan)
        if proof_holds and not (plan.is_pooled or plan.optimal):
            bounds = Bounds(plan.lower_bound, plan.size)
            plan = bounded_plan(problem, plan.offsets, plan.planner, bounds)
        return _model_plan(plan, document["model"]) if "model" in document else plan
    except KeyError as error:
        raise InvalidInputError(f"{path} is a damaged plan: it lacks {error}.") from None
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise InvalidInputError(f"{path} is a damaged plan: {error}") from None


def _model_plan(plan: Plan, stored: dict[str, Any]) -> ModelPlan:
    def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
        return {
            key: tuple(value) if type(value) is list else value
            for key, value in dict(fields).items()
        }

    tensors: Any = (
        with_tuples(fields) | {"kind": TensorKind(fields["kind"])} for fields in stored["tensors"]
    )
    nested: dict[str, Any] = {
        "tensors": tuple(PlacedTensor(**fields) for fields in tensors),
        "steps": tuple(Step(**with_tuples(fields)) for fields in stored["steps"]),
        "constants": tuple(Constant(**fields) for fields in stored.get("constants", ())),
    }
    if "optimizer" in stored:
        nested["optimizer"] = optimizer_from_json(stored["optimizer"])
    return ModelPlan(plan=plan, **with_tuples(stored) | nested)


def _parse_document(data: bytes, path: StrPath) -> dict[str, Any]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidInputError(f'{path} is not a plan: its "format" is not "{FORMAT}".')
    version = document.get("version")
    if type(version) is not int:
        kind = "text" if isinstance(version, str) else "something else"
        raise InvalidInputError(
            f'{path} is a damaged plan: its "version" must be a whole number, as in 1, and is '
            f"{kind}: {json.dumps(version)[:40]}."
        )
    if version not in VERSIONS:
        raise InvalidInputError(
            f"{path} is a plan of version {version}, and this release reads "
            f"up to version {VERSIONS[-1]}. Upgrade onert-backend."
        )
    return document


def _digest(plan: Plan) -> str:
    """Tie a claim of optimality, which only a search could check, to its numbers."""
    problem = plan.problem
    pins = np.array(sorted(problem.fixed.items()), np.int64)
    digest = hashlib.sha256()
    for numbers in (
        problem.lower,
        problem.upper,
        problem.size,
        problem.alignment,
        pins,
        plan.offsets,
    ):
        digest.update(numbers.astype("<i8").tobytes())
    return digest.hexdigest()
