"""Holding a training plan that was stored before version 3 to today's choice of weights.

Such a plan took any constant of several values for a weight, and no other. It binds, so that its
checkpoints load. A constant that is no weight stays as it is, and a plan with no room for all that
must train does not run.
"""

from typing import NamedTuple

from onert_backend.ir.graph import Graph
from onert_backend.program.lineage import unfolded
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.weights import Survey, some_of


class Review(NamedTuple):
    """The operands that a plan may update, and why it must not run, if it must not."""

    weights: set[int]
    obstacle: str | None = None


def review(plan: ModelPlan, graph: Graph) -> Review:
    """Review any plan, whose graph has been through `as_planned`."""
    planned = {weight.operand for weight in plan.weights}
    if plan.constants or not planned:
        return Review(planned)
    survey = Survey(graph)
    layers = survey.layers
    first = next((k for k, layer in enumerate(layers) if planned.intersection(layer)), 0)
    wanted = dict.fromkeys(weight for layer in layers[first:] for weight in layer)
    if missing := [survey.constants[index].name for index in wanted if index not in planned]:
        fault = f"does not train {some_of(missing)}"
    elif tied := _computed_from(list(wanted), graph):
        fault = f"parts {some_of(tied)} from the weights that it is computed from"
    elif not wanted:
        fault = "trains only constants that are no weights"
    else:
        return Review(set(wanted))
    return Review(
        planned, f"This plan is from an earlier release, and {fault}. Plan the model again."
    )


def _computed_from(weights: list[int], graph: Graph) -> list[str]:
    pairs = zip(graph.operands, unfolded(graph, weights).operands, strict=True)
    return [before.name for before, after in pairs if before.role is not after.role]
