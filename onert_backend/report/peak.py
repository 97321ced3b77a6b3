"""Which buffers make the peak."""

from typing import NamedTuple

import numpy as np

from onert_backend.planning.sections import timeline_of
from onert_backend.program.model_plan import AnyPlan


class Peak(NamedTuple):
    """The first moment at which the most bytes are live."""

    time: int
    moment: str  # that time, in words
    buffers: list[int]  # the positions of those that are live, the largest first


def find_peak(plan: AnyPlan) -> Peak | None:
    """Return the peak, or None if no buffer takes any room."""
    problem = plan.problem
    buffers, positions, *_ = timeline_of(problem)
    if not buffers.sections:
        return None
    section = buffers.load(buffers.size).argmax()
    live = positions[(buffers.start <= section) & (section < buffers.end)]
    time = int(problem.lower[live].max())
    moment = f"step {time} ({plan.steps[time]})" if 0 <= time < len(plan.steps) else f"time {time}"
    return Peak(time, moment, live[np.argsort(-problem.size[live], kind="stable")].tolist())
