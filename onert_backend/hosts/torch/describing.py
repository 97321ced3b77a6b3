"""A recorded step as a trace with names, and as a verdict."""

from collections import Counter
from dataclasses import dataclass

from onert_backend._files import StrPath
from onert_backend._values import format_bytes
from onert_backend.api import plan
from onert_backend.fitting.facts import training_facts
from onert_backend.fitting.limits import Limits
from onert_backend.fitting.verdict import Details, Fit, Label
from onert_backend.hosts.torch.lifetimes import ALIGNMENT
from onert_backend.hosts.torch.recomputing.miss import Miss
from onert_backend.hosts.torch.record import STRIPS_NAME, Block, StepRecord, StorageKind
from onert_backend.planning.problem import Problem
from onert_backend.report.inventory import Origin
from onert_backend.report.page import write_report

_NOT_COUNTED = (
    "Every tensor that the step touches is counted. Python, the libraries, and the scratch memory "
    "inside an operator are not."
)
_GIVE_A_CAPACITY = (
    "Give the step a capacity. Activations are then dropped and computed again, to stay within it."
)
_NOT_PROVEN = "no way to take less was found, though one may exist"
_MEANINGS = {
    StorageKind.WEIGHTS.value: "the parameters and buffers of the modules",
    StorageKind.STATE.value: "what the optimizer keeps, and its temporary tensors",
    StorageKind.INPUTS.value: "the batch, and other tensors from before the step",
    StorageKind.GRADIENTS.value: "all that the backward pass makes",
    StorageKind.ACTIVATIONS.value: "all that the forward pass makes",
    StorageKind.RESERVE.value: "the segments that CUDA's allocator has only partly filled",
}


@dataclass(frozen=True, kw_only=True)
class StepDescription:
    """A recorded step, and what to say of it."""

    record: StepRecord
    name: str
    capacity: int | None
    optimizer: str | None
    extra_work: float
    notes: tuple[str, ...]
    miss: Miss | None = None

    @property
    def blocks(self) -> list[Block]:
        return [block for block in self.record.blocks if block.size and block.born < block.died]

    def problem(self) -> Problem:
        """Return the step's tensors. An id is like "activations: mlp.0 addmm float32[64, 512]"."""
        blocks = self.blocks
        seen = Counter[str]()
        ids = []
        for block in blocks:
            name = f"{block.kind}: {block.name}"
            seen[name] += 1
            ids.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
        lower = [block.born for block in blocks]
        upper = [block.died for block in blocks]
        return Problem(lower, upper, [block.size for block in blocks], ids=ids, alignment=ALIGNMENT)

    def verdict(self) -> Fit:
        """Return the bytes at the step's peak, with its tensors placed. This loads Numba."""
        time, peak = self.record.peak()
        operators = self.record.operators
        labels = [_label(block) for block in self.blocks]
        steps = {k: f"{each.phase} {each.module} {each.name}" for k, each in enumerate(operators)}
        recomputed = self._recomputed_modules()
        if any(each.name == STRIPS_NAME for each in operators):
            recomputed.insert(0, "the loss in strips")
        facts = training_facts(self.optimizer or "unknown", recomputed, self.extra_work)
        notes = [_NOT_COUNTED, *self.notes]
        if self.capacity is None:
            notes.append(_GIVE_A_CAPACITY)
        if self.miss:
            notes.append(self.miss.way_lower)
        is_miss = self.capacity is not None and peak > self.capacity
        return Fit(
            parts={kind.value: size for kind, size in self.record.totals(time).items()},
            plan=plan(self.problem(), planner="greedy"),
            notes=tuple(notes),
            advice=[self.miss.advice] if self.miss else [],
            proven=not is_miss,
            name=self.name,
            limits=Limits(capacity=self.capacity),
            details=Details(
                need=f"a step needs {format_bytes(peak)}",
                place="in PyTorch",
                is_training=True,
                caveat=_NOT_PROVEN if is_miss else "",
                facts=list(facts),
                meanings=_MEANINGS,
                labels=labels,
                steps=steps,
            ),
        )

    def origins(self) -> list[Origin]:
        """Return where each of the problem's buffers comes from."""
        positions = {block: position for position, block in enumerate(self.blocks)}
        return [
            Origin(block.remakes.module, positions.get(block.remakes))
            if block.remakes
            else Origin(block.module)
            for block in positions
        ]

    def _recomputed_modules(self) -> list[str]:
        """Return each module that recomputes, once, from the one with the most bytes to remake."""
        sizes = Counter[str]()
        for first in dict.fromkeys(block.remakes for block in self.blocks if block.remakes):
            sizes[first.module or first.operator] += first.size
        return [module for module, _ in sizes.most_common()]


def _label(block: Block) -> Label:
    kind = block.kind.value
    return Label(block.origin or kind, kind, block.shape, block.dtype, block.operator)


def write_step_report(description: StepDescription, path: StrPath) -> None:
    """Write a step's report."""
    write_report(description.verdict(), path, origins=description.origins())
