"""Shrinking a model's arena in TFLite Micro."""

from dataclasses import dataclass, replace
from pathlib import Path

from onert_backend._files import StrPath, read_bytes, replacing
from onert_backend._values import format_bytes, whole_number
from onert_backend.errors import CapacityError, InvalidInputError, PlanError
from onert_backend.formats.models import check_identifier
from onert_backend.formats.tflite import parse_flatbuffer
from onert_backend.hosts.tflm import probe
from onert_backend.hosts.tflm.head import as_the_runtime_sees, best_head, obstacle, stock_head
from onert_backend.hosts.tflm.rewrite import offline_plan, with_plan
from onert_backend.ir.graph import Graph
from onert_backend.lifetimes.model_problem import ModelOptions
from onert_backend.planning.plan import Plan

_MEASURING_ROOM = 8 << 20  # for the tail and unknown scratch
_MAX_MEASURED_ARENA = 2**30

_OVERLAP_WARNING = (
    "Overlap is safe with the reference kernels only. With CMSIS-NN or any other tuned kernels it "
    "can silently corrupt results."
)
_TAIL_NOTE = "The tail comes on top of the head. On the device the tail, and the scratch, differ."


@dataclass(frozen=True, kw_only=True)
class Optimization:
    """What `optimize` did.

    Attributes:
        changed: Whether the model written differs from the one read. If not, `notes` says why.
        head_before: The bytes of tensors and scratch in the model read. Unless it was measured,
            this is with the runtime's own planner.
        head_after: The same for the model written.
        tail: The runtime's own bytes on this machine, if `tflite-micro` could measure them. It
            then also measured both heads, and found that the outputs are the same.
        arena: The smallest arena in which it could then set the model up. That takes temporary
            memory, so this can be more than the head and the tail.
        fits: None if there was no capacity, or if only the head is known.
        plan: The layout of the head.
    """

    changed: bool
    head_before: int
    head_after: int
    tail: int | None = None
    arena: int | None = None
    fits: bool | None = None
    notes: tuple[str, ...]
    plan: Plan


def optimize(
    source: StrPath,
    target: StrPath,
    *,
    overlap: bool = False,
    in_place: bool = True,
    reorder: bool = True,
    keep_inputs: bool = False,
    capacity: int | None = None,
    reserve: int = 0,
) -> Optimization:
    """Write a copy of a `.tflite` model with an offline memory plan, whole or not at all.

    Args:
        overlap: Let a convolution, a pool or a pad write over the input that it has finished with.
            This is safe with the reference kernels only.
        in_place: Let reshapes and elementwise operators reuse their input.
        reorder: Change the order of the operators, if that lowers the peak.
        keep_inputs: Leave the inputs intact after an invocation, even if that takes more room.
        capacity: The bytes for the whole arena and the reserve together.
        reserve: Bytes to set aside. Without `tflite-micro` to measure the tail, it stands for that.

    Raises:
        CapacityError: If it is not shown to fit. Its `best` is the Optimization.
    """
    reserve = whole_number(reserve, "The reserve")
    capacity = None if capacity is None else whole_number(capacity, "The capacity")
    data = read_bytes(source)
    if Path(target).exists() and Path(target).samefile(source):
        raise InvalidInputError(f"Writing {target} would destroy the input. Choose another name.")
    options = ModelOptions(in_place=in_place, reorder=reorder, keep_inputs=keep_inputs)
    try:
        check_identifier(data[:8], "tflite")
        graph = as_the_runtime_sees(parse_flatbuffer(data, "tflite"))
        result, optimized = _rewritten(data, graph, options, overlap)
    except InvalidInputError as error:
        raise InvalidInputError(f"{source}: {error}") from None
    result, optimized = _measured(result, graph, data, optimized, may_grow=keep_inputs)
    result = _judged(replace(result, notes=(*result.notes, _TAIL_NOTE)), capacity, reserve)
    with replacing(target) as draft:
        draft.write_bytes(optimized)
    return result


def _rewritten(
    data: bytes, graph: Graph, options: ModelOptions, overlap: bool
) -> tuple[Optimization, bytes]:
    stored, old_plan = parse_flatbuffer(data, "tflite"), offline_plan(graph)
    operations = (operation for subgraph in graph.subgraphs for operation in subgraph.operations)
    if "vela_version" in graph.metadata or any(op.type == "ethos-u" for op in operations):
        raise InvalidInputError(
            "Vela has compiled this model for an NPU, whose commands depend on the plan that it "
            "has. It must not be planned again."
        )
    stock = stock_head(graph)
    same = Optimization(
        changed=False, head_before=stock.size, head_after=stock.size, notes=(), plan=stock
    )
    compressed = "COMPRESSION_METADATA" in graph.metadata
    if reason := "we do not model the scratch of decompression" if compressed else obstacle(graph):
        if options.keep_inputs:
            raise InvalidInputError(f"The inputs cannot be kept, as that takes a plan: {reason}.")
        return _unchanged(same, reason), data

    if "model_control_dependencies" in graph.metadata:  # They name operators by position.
        options = replace(options, reorder=False)
    head = best_head(graph, options, overlap=overlap)
    if head.plan.size >= stock.size and old_plan is None and not options.keep_inputs:
        return _unchanged(same, "the runtime's own planner does as well"), data

    offsets = list(head.offsets[: sum(len(sub.operands) for sub in stored.subgraphs)])
    notes = (_OVERLAP_WARNING,) * overlap
    result = replace(same, head_after=head.plan.size, plan=head.plan, notes=notes)
    if old_plan == offsets and list(head.order) == sorted(head.order):
        return _unchanged(
            replace(result, head_before=head.plan.size), "it already has this plan"
        ), data
    if old_plan is not None:
        result = replace(result, notes=(*notes, "The model's older offline plan is replaced."))
        if head.plan.size > stock.size and not options.keep_inputs:
            result = replace(result, head_after=stock.size, plan=stock)
            head, offsets = replace(head, order=tuple(sorted(head.order))), [-1] * len(offsets)
    main, *bodies = stored.subgraphs
    main = replace(main, operations=tuple(main.operations[k] for k in head.order))
    reordered = replace(stored, subgraphs=(main, *bodies))
    return replace(result, changed=True), with_plan(data, reordered, offsets)


def _unchanged(result: Optimization, reason: str) -> Optimization:
    notes = (f"The model is unchanged: {reason}.", *result.notes)
    return replace(result, changed=False, head_after=result.head_before, notes=notes)


def _measured(
    result: Optimization, graph: Graph, data: bytes, optimized: bytes, *, may_grow: bool
) -> tuple[Optimization, bytes]:
    """Replace predictions by measurements, and compare the outputs, if the interpreter is here."""
    main = graph.subgraphs[0]
    room = (
        2 * (max(result.head_before, result.head_after) + graph.state_size + len(data))
        + _MEASURING_ROOM
    )
    arguments = room, len(main.inputs), len(main.outputs)
    before = (
        probe.measure(data, *arguments)
        if probe.is_available() and room < _MAX_MEASURED_ARENA
        else None
    )
    if before is None:
        why = (
            "tflite-micro cannot run this model"
            if probe.is_available()
            else "tflite-micro is not installed"
        )
        return replace(result, notes=(*result.notes, f"Nothing was measured: {why}.")), optimized

    after = probe.measure(optimized, *arguments) if result.changed else before
    if after is None or after.digest != before.digest:
        raise PlanError(
            "In tflite-micro the optimized model does not give the original's outputs, so it was "
            "not written. Try again without overlap, in-place reuse or reordering."
        )
    if after.head > max(before.head, result.head_before) and not may_grow:
        result = _unchanged(replace(result, notes=()), "its head measured larger with our plan")
        after, optimized = before, data
    result = replace(result, head_before=before.head, head_after=after.head)
    return replace(result, tail=after.tail, arena=after.arena), optimized


def _judged(result: Optimization, capacity: int | None, reserve: int) -> Optimization:
    if capacity is None:
        return result
    needed = (result.arena or result.head_after) + reserve
    if needed > capacity:
        message = f"It needs {format_bytes(needed)}, and the capacity is {format_bytes(capacity)}."
        raise CapacityError(message, best=replace(result, fits=False), proven=False)
    if result.tail is None and not reserve:
        raise CapacityError(
            "The tail is unknown, so the head alone proves nothing. Install tflite-micro to "
            "measure the tail, or set room aside for it with a reserve.",
            best=result,
            proven=False,
        )
    return replace(result, fits=True)
