"""What a step did: its operators in order, and the life of every storage that it touched."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from onert_backend._values import INT64_MAX, Int64Array

STRIPS_NAME = "log_softmax_in_strips"  # of the operator that stands for a loss's own


class StorageKind(StrEnum):
    """What a storage is for. A module's buffers count as weights."""

    WEIGHTS = "weights"
    STATE = "optimizer state"
    INPUTS = "inputs"
    GRADIENTS = "gradients"
    ACTIVATIONS = "activations"
    RESERVE = "allocator's reserve"


class StepPhase(StrEnum):
    """The part of a step in which an operator ran."""

    FORWARD = "forward"
    BACKWARD = "backward"
    REPLAY = "replay"
    OPTIMIZER = "optimizer"


class RecordedOperator(NamedTuple):
    """One call. A backward operator has the module of the forward one that it differentiates."""

    name: str
    module: str
    phase: StepPhase


@dataclass(slots=True, eq=False, kw_only=True)
class Block:
    """One storage, with the shape and type of the first tensor that was seen in it.

    Attributes:
        size: Its bytes, with what a GPU's allocator adds. Of a storage from before the step, only
            the part that the step touched.
        module: Where it was made. For a weight, its gradient or its state, where the weight is.
        weight: For those three, the weight's name.
        remakes: If a replay made it, the block in which the forward pass had the same value.
        operator: What made it, or "" if no operator of this step did.
        born: The first operator during which it is live.
        died: One past the last.
    """

    size: int
    shape: tuple[int, ...]
    dtype: str
    device: str
    kind: StorageKind
    module: str = ""
    weight: str = ""
    remakes: "Block | None" = None
    operator: str = ""
    born: int = 0
    died: int = INT64_MAX

    @property
    def origin(self) -> str:
        """Its module and operator, such as "layers.0.mlp addmm". Empty if it has neither."""
        return f"{self.weight or self.module} {self.operator}".strip()

    @property
    def name(self) -> str:
        """A description such as "layers.0.mlp addmm float32[64, 512]"."""
        return f"{self.origin} {self.dtype}{list(self.shape)}".lstrip()


@dataclass
class StepRecord:
    """One step. Time is a position in `operators`, which leaves out those that only make views."""

    operators: list[RecordedOperator] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    def load(self) -> Int64Array:
        """Return the live bytes at each time."""
        spans = [(block.born, block.died, block.size) for block in self.blocks]
        return load_of(spans, len(self.operators))

    def repeated(self) -> "StepRecord":
        """Return the step as it would go again: with the optimizer's state there from the start."""
        end = len(self.operators)
        blocks = [
            replace(block, born=0)
            if block.kind is StorageKind.STATE and block.died >= end
            else block
            for block in self.blocks
        ]
        return StepRecord(self.operators, blocks)

    def peak(self) -> tuple[int, int]:
        """Return the time at which the most bytes are live, and those bytes."""
        load = self.load()
        return int(load.argmax()), int(load.max())

    def totals(self, time: int) -> dict[StorageKind, int]:
        """Return the bytes of each kind that are live at a time. A CPU has no reserve."""
        totals = dict.fromkeys(StorageKind, 0)
        for block in self.live_at(time):
            totals[block.kind] += block.size
        if not totals[StorageKind.RESERVE]:
            del totals[StorageKind.RESERVE]
        return totals

    def live_at(self, time: int) -> list[Block]:
        return [block for block in self.blocks if block.born <= time < block.died]


def load_of(spans: Sequence[tuple[int, int, int]], length: int) -> Int64Array:
    """Return the bytes of some (start, end, size) rows at each time from 0 to `length`."""
    starts, ends, sizes = np.array(spans, np.int64).reshape(-1, 3).T
    change = np.zeros(length + 2, np.int64)
    np.add.at(change, starts, sizes)
    np.subtract.at(change, ends.clip(starts, np.maximum(starts, length)), sizes)
    return change.cumsum()[:-1]
