"""Comparing a tiled model with its original in the real interpreter.

A slice that is off by a row often leaves a classifier's outputs as they were. So both models also
give out a copy of every tensor that is now computed in another way.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from onert_backend.errors import PlanError
from onert_backend.formats.tflite import write_flatbuffer
from onert_backend.ir.compaction import compacted
from onert_backend.ir.graph import Graph, Operation, Origin
from onert_backend.targets.tflm import (
    OFFLINE_PLAN,
    find_target,
    predict,
    probe,
    read_offline_plan,
    with_offline_plan,
)

_SPARE_ROOM = 1 << 20


def has_the_same_bits(
    file: bytes, original: Graph, tiled: Graph, must_hurry: Callable[[], bool]
) -> bool:
    """Compare two graphs that come from one file. Return False if they cannot be run here.

    Raises:
        PlanError: If they differ.
    """
    if not probe.is_available():
        return False
    changed = _changed(original, tiled)
    expected = _outputs(file, _tapped(with_offline_plan(original, None), changed), must_hurry)
    if expected is None:
        return False
    found = _outputs(file, _tapped(tiled, changed), must_hurry)
    if found is None or not found.agree_with(expected):
        raise PlanError(
            "In tflite-micro the tiled model does not give the original's bits, so it was not "
            "written. Try again without --tile."
        )
    return True


def _changed(original: Graph, tiled: Graph) -> list[Origin]:
    """Return the tensors that both graphs have whole, and make differently."""
    before, after = _writers(original), _writers(tiled)
    return [
        origin for (origin, name), how in before.items() if after.get((origin, name), how) != how
    ]


def _writers(graph: Graph) -> dict[tuple[Origin, str], object]:
    """Return how each tensor is made. A part has the origin of its tensor, and another name."""
    return {
        (tensor.origin, tensor.name): (operation.origin, operation.options)
        for operation in graph.subgraphs[0].operations
        for tensor in map(graph.operands.__getitem__, operation.outputs)
        if tensor.origin
    }


def _tapped(graph: Graph, tensors: Collection[Origin]) -> Graph:
    """Copy tensors to new outputs as soon as they are made. The offline plan stays as it is."""
    (main, *bodies), operands = graph.subgraphs, list(graph.operands)
    # A tensor comes before its parts, which have its origin.
    wholes = {each.origin: index for index, each in reversed(list(enumerate(operands)))}
    taps = {wholes[origin]: len(operands) + k for k, origin in enumerate(tensors)}
    operands += (replace(operands[index], name="tap") for index in taps)
    operations = []
    for operation in main.operations:
        operations.append(operation)
        operations += (
            Operation(type="CONCATENATION", inputs=(i,), outputs=(taps[i],), options={"axis": 0})
            for i in operation.outputs
            if i in taps
        )
    main = replace(main, operations=tuple(operations), outputs=(*main.outputs, *taps.values()))
    tapped = compacted(replace(graph, operands=tuple(operands), subgraphs=(main, *bodies)))
    if (plan := read_offline_plan(graph)) is None:
        return tapped
    offsets = dict(zip(map(id, graph.operands), plan, strict=True))
    return with_offline_plan(tapped, [offsets.get(id(operand)) for operand in tapped.operands])


def _outputs(file: bytes, graph: Graph, must_hurry: Callable[[], bool]) -> probe.Outputs | None:
    data = write_flatbuffer(file, graph, {OFFLINE_PLAN: graph.metadata.get(OFFLINE_PLAN)})
    main, room = graph.subgraphs[0], predict(graph, find_target("reference64")).size + _SPARE_ROOM
    return probe.outputs_of(data, room, len(main.inputs), len(main.outputs), must_hurry)
