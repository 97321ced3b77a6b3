"""The data that the page's scripts draw. assets/js/plan.js reads it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.program.model_plan import ModelPlan
from onert_backend.report.inventory import Inventory
from onert_backend.report.peak import Peak
from onert_backend.report.terms import Kinds

# With more times than this to a tensor, an axis drawn to scale would be mostly idle.
_MAX_TIMES_PER_TENSOR = 4
_MAX_TIMES_OF_A_SHORT_RUN = 1000


def chart_of(
    inventory: Inventory, kinds: Kinds, peak: Peak, rooms: Sequence[int | None] = ()
) -> dict[str, Any]:
    """Return a plan as JSON values, in columns to keep the file small.

    Bytes and times are decimal strings, because JavaScript rounds numbers past 2**53. `start`,
    `end` and `peak` are positions in `times`. `rooms` is what each pool has left for tensors.
    """
    plan = inventory.plan
    times = _time_axis(inventory)

    def slots(moments: Int64Array | list[int]) -> list[int]:
        return np.searchsorted(times, moments).tolist()

    def lives(kind: Int64Array, size: Int64Array, lower: Int64Array, upper: Int64Array) -> Any:
        columns = {"kind": kind.tolist(), "size": _exact(size)}
        return columns | {"start": slots(lower), "end": slots(upper)}

    tensors = lives(kinds.of_tensors, inventory.size, inventory.lower, inventory.upper)
    tensors["offset"] = _exact(inventory.offset)
    tensors["pool"] = plan.pools[inventory.buffer].tolist() if plan.is_pooled else []
    tensors["pieces"] = {
        position: [(piece.start, piece.end, *slots([piece.last + 1])) for piece in pieces]
        for position, pieces in inventory.pieces.items()
    }
    # Where tensors share bytes, only the buffers add up to what is live.
    problem = plan.problem
    buffers = None
    if isinstance(plan, ModelPlan):
        buffers = lives(kinds.of_buffers, problem.size, problem.lower, problem.upper)
    return {
        "isLabelled": bool(inventory.labels),
        "times": _exact(times),
        "toScale": len(times) == int(times[-1]) - int(times[0]) + 1,
        "steps": {"name": list(inventory.steps.values()), "start": slots(list(inventory.steps))},
        "peak": slots([peak.time])[0],
        "poolSizes": plan.sizes,
        "rooms": rooms,
        "kinds": [term._asdict() for term in kinds.terms],
        "tensors": tensors | _texts(inventory),
        "buffers": buffers,
    }


def _texts(inventory: Inventory) -> dict[str, Sequence[str]]:
    """Return the columns of text. One that says nothing new is empty."""
    return {
        "name": inventory.names,
        "shortName": () if inventory.short_names is inventory.names else inventory.short_names,
        "shape": list(map(inventory.shape, range(len(inventory.labels)))),
        "operator": [label.operator for label in inventory.labels],
        "module": inventory.modules,
    }


def _exact(numbers: Int64Array) -> str:
    return " ".join(map(str, numbers.tolist()))


def _time_axis(inventory: Inventory) -> Int64Array:
    """Return the times to space evenly: all of them or, if sparse, those at which things happen."""
    problem = inventory.plan.problem
    steps = np.array(list(inventory.steps), np.int64)
    lives = problem.lower, problem.upper, inventory.lower, inventory.upper
    events = np.concatenate([*lives, steps, steps[-1:] + 1])
    first, last = int(events.min()), int(events.max())
    if last - first <= max(_MAX_TIMES_OF_A_SHORT_RUN, _MAX_TIMES_PER_TENSOR * len(inventory.names)):
        return first + np.arange(last - first + 1, dtype=np.int64)
    return np.unique(events)
