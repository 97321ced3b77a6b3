"""Which buffers make the peak."""

from typing import NamedTuple

import numpy as np

from onert_backend.lifetimes.model_plan import AnyPlan, ModelPlan, Step
from onert_backend.planning.sections import timeline_of


class Peak(NamedTuple):
    """The first moment at which the most bytes are live."""

    time: int
    moment: str  # that time, in words
    buffers: list[int]  # the positions of those that are live, the largest first


def describe_step(step: Step) -> str:
    """Name a step, with the position of its operator in the model."""
    return step.label if step.operation is None else f"{step.label}, operator {step.operation}"


def find_peak(plan: AnyPlan) -> Peak | None:
    """Return the peak, or None if no buffer takes any room."""
    problem = plan.problem
    buffers, positions, *_ = timeline_of(problem)
    if not buffers.sections:
        return None
    section = buffers.load(buffers.size).argmax()
    live = positions[(buffers.start <= section) & (section < buffers.end)]
    time = int(problem.lower[live].max())
    moment = f"time {time}"
    if isinstance(plan, ModelPlan):
        moment = f"step {time} ({describe_step(plan.steps[time])})"
    return Peak(time, moment, live[np.argsort(-problem.size[live], kind="stable")].tolist())
