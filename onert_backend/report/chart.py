"""The data that the page's scripts draw. assets/plan.js reads it."""

from typing import Any

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.problem import Problem
from onert_backend.program.model_plan import AnyPlan
from onert_backend.report.catalog import Catalog
from onert_backend.report.peak import Peak

# With more times than this to a buffer, an axis drawn to scale would be mostly idle.
_MAX_TIMES_PER_BUFFER = 4
_MAX_TIMES_OF_A_SHORT_RUN = 1000


def chart_of(plan: AnyPlan, catalog: Catalog, peak: Peak, capacity: int | None) -> dict[str, Any]:
    """Return the plan as JSON values, with the buffers in columns to keep the file small.

    Bytes and times are decimal strings, because JavaScript rounds numbers past 2**53. `start`,
    `end` and `peak` are positions in `times`.
    """
    problem, entries = plan.problem, catalog.entries
    times = _time_axis(problem)
    return {
        "times": [str(time) for time in times.tolist()],
        "toScale": len(times) == int(times[-1]) - int(times[0]) + 1,
        "steps": [str(step) for step in plan.steps],
        "peak": int(np.searchsorted(times, peak.time)),
        "bound": str(plan.lower_bound),
        "capacity": None if capacity is None else str(capacity),
        "poolSizes": [str(size) for size in catalog.pool_sizes],
        "groups": [group._asdict() for group in catalog.groups],
        "buffers": {
            "occupants": [entry.occupants for entry in entries],
            "group": [catalog.groups.index(entry.group) for entry in entries],
            "pool": [entry.pool for entry in entries],
            "size": [str(entry.size) for entry in entries],
            "offset": [str(entry.offset) for entry in entries],
            "start": np.searchsorted(times, problem.lower).tolist(),
            "end": np.searchsorted(times, problem.upper).tolist(),
        },
    }


def _time_axis(problem: Problem) -> Int64Array:
    """Return the times to space evenly: all of them or, if sparse, the births and deaths."""
    first, last = int(problem.lower.min()), int(problem.upper.max())
    if last - first <= max(_MAX_TIMES_OF_A_SHORT_RUN, _MAX_TIMES_PER_BUFFER * len(problem)):
        return first + np.arange(last - first + 1, dtype=np.int64)
    return np.union1d(problem.lower, problem.upper)
