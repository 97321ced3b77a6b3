"""The whole arena of a model on a target, and why the runtime cannot run it, if it cannot."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onert_backend import Graph, InvalidInputError, Operation
from onert_backend.targets import Storage
from onert_backend_tflm.arena.head import Head, Placement, ScratchId, plan_head
from onert_backend_tflm.arena.offline_plan import (
    MAX_OFFSET,
    UNPLANNED,
    checked_offsets,
    listed_tensors,
    read_offline_plan,
)
from onert_backend_tflm.arena.tail import build_tail, variables_in_tail
from onert_backend_tflm.arena.timeline import Lifetimes, timeline_of
from onert_backend_tflm.builds import Build, aligned
from onert_backend_tflm.kernels.kernel import ITEM_SIZES, bytes_of
from onert_backend_tflm.kernels.needs import Needs, needs_of

_COMPRESSION = "COMPRESSION_METADATA"
_STALE_CODE = (
    "its results would be wrong, as the file gives its code only in the older field, and the "
    "planner then overlooks its subgraphs. optimize sets both fields"
)


class Refusal(NamedTuple):
    """One reason why the runtime cannot run a model."""

    subject: str  # such as 'CONV_2D (operator 3)' or 'the tensor "x"'
    reason: str  # a clause
    depends_on_plan: bool = False  # Another plan may leave room for the kernel's overrun.

    def __str__(self) -> str:
        return f"TFLite Micro cannot run {self.subject}: {self.reason}."


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What a model needs on a target, in bytes. With refusals or unknowns, it is a lower limit.

    Attributes:
        head: With any room above it that a kernel writes to without asking.
        tail: As the runtime counts it, with the state.
        state: The part of the tail that holds variable tensors and resource variables.
        setup_peak: What the runtime needs while it sets up. The head does not change it.
        tensors: Where the head holds each operand that it holds.
        refusals: Empty if the runtime can run the model, and gets it right.
        unknown: The names of the custom operators whose needs we do not know.
    """

    build: Build
    head: int
    tail: int
    state: int
    setup_peak: int
    tensors: Mapping[int, Placement] = field(repr=False)
    scratch: Mapping[ScratchId, Placement] = field(repr=False)
    refusals: tuple[Refusal, ...]
    unknown: tuple[str, ...]

    @property
    def size(self) -> int:
        """The smallest arena that works, if both its ends are aligned. Any larger one works too."""
        return aligned(max(self.head + self.tail, self.setup_peak))


class _Scheduled(NamedTuple):
    subgraph: int
    position: int
    operation: Operation
    needs: Needs

    def scratch_id(self, number: int) -> ScratchId:
        return ScratchId(self.subgraph, self.position, number)

    @property
    def name(self) -> str:
        inside = f" of subgraph {self.subgraph}" if self.subgraph else ""
        return f"{self.operation.type} (operator {self.position}{inside})"


def predict(graph: Graph, build: Build, offsets: Sequence[int | None] | None = None) -> Prediction:
    """Work out what the runtime does with a model. Like the runtime, this verifies no offset.

    Args:
        graph: Read from a TFLite file. After a rewrite, it must have been `compacted`.
        offsets: An offline plan: each operand's offset, or UNPLANNED or None for those left to
            the runtime. By default, the plan in the graph's metadata, if there is one.

    Raises:
        InvalidInputError: If it is not a TFLite model, or it or its plan is damaged.
    """
    if graph.format not in ("tflite", None):
        raise InvalidInputError(
            f"A target runs .tflite models, and this is {graph.format}. Convert it first."
        )
    if offsets is None:
        offsets = read_offline_plan(graph) or [UNPLANNED] * len(graph.operands)
    plan = checked_offsets(graph, offsets)
    timeline = timeline_of(graph)
    if unlisted := timeline.tensors.keys() - listed_tensors(graph):
        raise InvalidInputError(f'No subgraph lists "{graph.operands[min(unlisted)].name}".')

    steps = [
        _Scheduled(index, position, operation, needs_of(graph, operation, build))
        for index, subgraph in enumerate(graph.subgraphs)
        for position, operation in enumerate(subgraph.operations)
    ]
    head, steps = _head_with_overruns(graph, timeline, plan, steps)
    planned = len(head.tensors) + len(head.scratch)
    tail = build_tail(graph, build, [step.needs for step in steps], plan, planned)

    refusals = [*_refused_operations(graph, steps, timeline), *_refused_tensors(graph, plan)]
    if head.size > MAX_OFFSET:
        refusals.append(Refusal("the model", "its tensors need over 2 GiB"))
    if _COMPRESSION in graph.metadata:
        refusals.append(Refusal("the model", "its compressed weights need a special build"))
    return Prediction(
        build=build,
        head=head.size,
        tail=tail.size,
        state=tail.state,
        setup_peak=tail.setup_peak,
        tensors=head.tensors,
        scratch=head.scratch,
        refusals=tuple(refusals),
        unknown=tuple(sorted({step.operation.type for step in steps if step.needs.unknown})),
    )


def _head_with_overruns(
    graph: Graph, timeline: Lifetimes, offsets: Sequence[int], steps: list[_Scheduled]
) -> tuple[Head, list[_Scheduled]]:
    """Plan the head, and lift the refusal of each step whose overrun meets nothing."""
    asked = {}
    needed = {}
    for step in steps:
        for number, size in enumerate(step.needs.asked_scratch):
            asked[step.scratch_id(number)] = size
            needed[step.scratch_id(number)] = step.needs.scratch[number]
    head = plan_head(graph, timeline, offsets, asked).with_scratch_sizes(needed)

    def judged(step: _Scheduled) -> _Scheduled:
        if not step.needs.overrun or head.collides(step.scratch_id(len(step.needs.scratch) - 1)):
            return step
        return step._replace(needs=step.needs._replace(overrun=0, refusal=None))

    steps = list(map(judged, steps))
    if any(step.needs.overrun for step in steps):
        # The model is refused. Its figures are those of kernels that ask for what they write.
        head = plan_head(graph, timeline, offsets, needed)
    return head, steps


def _refused_operations(
    graph: Graph, steps: list[_Scheduled], timeline: Lifetimes
) -> Iterator[Refusal]:
    for step in steps:
        if step.needs.refusal:
            yield Refusal(step.name, step.needs.refusal, depends_on_plan=step.needs.overrun > 0)
        elif step.operation.has_stale_code:
            yield Refusal(step.name, _STALE_CODE)
        elif any(bytes_of(graph.operands[index]) for index in step.operation.intermediates):
            yield Refusal(step.name, "its intermediate tensors must be empty")
        elif step.needs.scratch and (step.subgraph, step.position) not in timeline.operations:
            yield Refusal(
                step.name, "it needs scratch, which is not set up in a subgraph never called"
            )


def _refused_tensors(graph: Graph, offsets: Sequence[int]) -> Iterator[Refusal]:
    in_tail = set(variables_in_tail(graph, offsets))
    for index in listed_tensors(graph):
        operand = graph.operands[index]
        if operand.data_type not in ITEM_SIZES:
            reason = f"it has no type {operand.data_type}"
        elif operand.storage in (Storage.APPENDED, Storage.EXTERNAL):
            reason = "it reads no weights from outside the flatbuffer"
        elif operand.is_variable and offsets[index] == UNPLANNED and index not in in_tail:
            reason = "with this offline plan, it leaves that state with no memory"
        else:
            continue
        yield Refusal(f'a model with the tensor "{operand.name}"', reason)
