"""What to say of a capacity that cannot be met: the least that can, and how to go lower."""

import math
from dataclasses import dataclass
from typing import Self

from onert_backend._values import format_bytes
from onert_backend.fitting.verdict import Advice
from onert_backend.hosts.torch.record import Block, StepRecord, StorageKind


@dataclass(frozen=True, kw_only=True)
class Miss:
    """A step that needs more than its capacity.

    Attributes:
        least: The smallest capacity that has been found to hold it.
        totals: What fills that, by kind.
        largest: The name of the largest tensor in it.
        lasting: The bytes of the weights, their gradients and their state, and of any reserve.
        at_any_batch: Those, with the most that the optimizer's update adds to them.
        of_the_batch: The bytes in the least that are none of those.
    """

    capacity: int
    least: int
    totals: dict[StorageKind, int]
    largest: str
    lasting: int
    at_any_batch: int
    of_the_batch: int

    @classmethod
    def of(cls, record: StepRecord, time: int, *, capacity: int, least: int) -> Self:
        """Describe a step that, with no more activations than `least` allows, is fullest then."""
        totals = record.totals(time)
        others = sum(totals.values()) - totals[StorageKind.ACTIVATIONS]
        least = max(least, others)
        totals[StorageKind.ACTIVATIONS] = least - others
        largest = max(record.live_at(time), key=lambda block: block.size, default=None)

        end = len(record.operators)
        fixed = [block for block in record.blocks if _is_of_the_model(block, end)]
        lasting = sum(block.size for block in fixed if block.died >= end)
        fixed_load = StepRecord(record.operators, fixed).load()
        return cls(
            capacity=capacity,
            least=least,
            totals=totals,
            largest=largest.name if largest else "unknown",
            lasting=lasting,
            at_any_batch=int(fixed_load.max()),
            of_the_batch=least - int(fixed_load[time]),
        )

    @property
    def warning(self) -> str:
        sizes = ((kind, size) for kind, size in self.totals.items() if size)
        parts = ", ".join(f"{kind} {format_bytes(size)}" for kind, size in sizes)
        return (
            f"The step does not fit its capacity of {format_bytes(self.capacity)}. The least that "
            f"was found for it is {format_bytes(self.least)}, and it goes on within that: {parts}. "
            f"The largest tensor is {self.largest}. {self.way_lower}"
        )

    @property
    def advice(self) -> Advice:
        return Advice(
            option=f"capacity={self.least}",
            size=self.least,
            fits=None,
            price="the least that was found is also the slowest, and more room saves recomputing",
        )

    @property
    def way_lower(self) -> str:
        """Say whether a smaller batch can meet the capacity, and how much smaller."""
        size = format_bytes(self.at_any_batch)
        opening = f"Weights, their gradients and the optimizer take {size}"
        if self.at_any_batch >= self.capacity:
            return f"{opening} at any batch, so no smaller one will fit."
        parts = max(2, math.ceil(self.of_the_batch / (self.capacity - self.lasting)))
        estimate = max(self.at_any_batch, self.lasting + self.of_the_batch // parts)
        return (
            f"{opening} at any batch. If the rest shrinks with the batch, accumulating gradients "
            f"over {parts:,} parts of it takes about {format_bytes(estimate)}."
        )


def _is_of_the_model(block: Block, end: int) -> bool:
    """Whether a block's size is the same at any batch. A gradient that lasts is a weight's."""
    if block.kind is StorageKind.GRADIENTS:
        return block.died >= end
    return block.kind not in (StorageKind.ACTIVATIONS, StorageKind.INPUTS)
