"""Which tensors make the peak."""

from typing import NamedTuple

import numpy as np

from onert_backend._values import Int64Array
from onert_backend.planning.sections import timeline_of
from onert_backend.report.inventory import Inventory


class Peak(NamedTuple):
    """The first moment at which the most bytes are live."""

    time: int
    step: str | None  # the name of the step that runs then
    size: int
    buffers: Int64Array  # the positions in the problem of those that are live
    tensors: Int64Array  # and in the inventory, the largest first
    is_shared: bool  # whether the tensors' sizes add up to more than `size`

    @property
    def moment(self) -> str:
        """When it is, in words."""
        return f"step {self.time} ({self.step})" if self.step else f"time {self.time}"


def find_peak(inventory: Inventory) -> Peak | None:
    """Return the peak, or None if no buffer takes any room."""
    problem = inventory.plan.problem
    timeline, positions, *_ = timeline_of(problem)
    if not timeline.sections:
        return None
    section = timeline.load(timeline.size).argmax()
    buffers = positions[(timeline.start <= section) & (section < timeline.end)]
    time = int(problem.lower[buffers].max())
    size = int(problem.size[buffers].sum())

    is_live = (inventory.lower <= time) & (time < inventory.upper) & (inventory.size > 0)
    tensors = np.flatnonzero(is_live)
    sizes = inventory.size[tensors]
    begun = [name for start, name in inventory.steps.items() if start <= time]
    return Peak(
        time=time,
        step=begun[-1] if begun else None,
        size=size,
        buffers=buffers,
        tensors=tensors[np.argsort(-sizes, kind="stable")],
        is_shared=sum(sizes.tolist()) > size,
    )
