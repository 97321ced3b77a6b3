"""A run as a list of steps, each with the tensors that it reads and writes.

A tensor lives from the first step that names it to the last, both included. So a step's inputs and
outputs are apart unless its rule lets them share.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from onert_backend.ir.graph import Graph, Operand
from onert_backend.ir.kinds import TensorKind
from onert_backend.program.rules import Reuse


class Use(NamedTuple):
    """Names one tensor of a run."""

    kind: TensorKind
    operand: int
    part: str = ""  # tells apart the tensors of one kind and operand, such as Adam's "m" and "v"


class Action(NamedTuple):
    """One step. `ModelPlan.steps` says what each phase means."""

    phase: str
    label: str
    operation: int | None  # its position in the main subgraph
    reads: tuple[Use | None, ...]
    writes: tuple[Use | None, ...]
    reuse: Reuse = Reuse.NONE


@dataclass
class Schedule:
    """The steps of a run, and what is known of its tensors."""

    graph: Graph
    actions: list[Action] = field(default_factory=list)
    tensors: dict[Use, Operand] = field(default_factory=dict)  # only those in the arena
    notes: list[str] = field(default_factory=list)

    def spans(self) -> dict[Use, tuple[int, int]]:
        """Return the first and the last step of each tensor in the arena, by first step."""
        spans: dict[Use, tuple[int, int]] = {}
        for time, action in enumerate(self.actions):
            for use in (*action.reads, *action.writes):
                if use is not None and use in self.tensors:
                    spans[use] = spans.get(use, (time,))[0], time
        return spans
