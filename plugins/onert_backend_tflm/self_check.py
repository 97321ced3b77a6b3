"""Comparing an optimized model with its original in the real interpreter.

A slice that is off by a row often leaves a classifier's outputs as they were. So both models also
give out a copy of every tensor that is now computed in another way.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import replace

from onert_backend import Graph, Operation, PlanError
from onert_backend.targets import Origin, write_flatbuffer
from onert_backend_tflm import probe
from onert_backend_tflm.arena.offline_plan import OFFLINE_PLAN, with_offline_plan
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import find_build
from onert_backend_tflm.planning.rewriting import compacted_with_plan

_SPARE_ROOM = 1 << 20
# On random inputs a loop may never end. It gets so many seconds, and fewer once time is up.
_LOOP_SECONDS = 10
_HURRIED_LOOP_SECONDS = 1
_MAX_SLOWDOWN = 10  # of the optimized model, beyond which its loop is taken not to end


def why_not_compared(
    file: bytes, original: Graph, optimized: Graph, must_hurry: Callable[[], bool]
) -> str | None:
    """Compare two graphs that come from one file, or say why they cannot be run here.

    Raises:
        PlanError: If they differ.
    """
    if not probe.is_available():
        return "tflite-micro is not installed"
    has_loop = any(op.type == "WHILE" for sub in original.subgraphs for op in sub.operations)
    changed = _changed(original, optimized)
    started = time.monotonic()

    def has_looped_for(seconds: float) -> bool:
        return has_loop and time.monotonic() - started > seconds

    def gives_up() -> bool:
        return has_looped_for(_HURRIED_LOOP_SECONDS if must_hurry() else _LOOP_SECONDS)

    expected = _digest(file, _tapped(with_offline_plan(original, None), changed), gives_up)
    if expected is None:
        return "its loop did not end in time" if gives_up() else "tflite-micro cannot run it"
    patience = _LOOP_SECONDS + _MAX_SLOWDOWN * (time.monotonic() - started)
    if _digest(file, _tapped(optimized, changed), lambda: has_looped_for(patience)) != expected:
        raise PlanError(
            "In tflite-micro the optimized model does not give the original's bits, so it was not "
            "written. Try again without tiling, overlap, in-place reuse or reordering."
        )
    return None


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
    if not tensors:
        return graph
    main, *bodies = graph.subgraphs
    operands = list(graph.operands)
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
    tapped = replace(graph, operands=tuple(operands), subgraphs=(main, *bodies))
    return compacted_with_plan(tapped, graph)


def _digest(file: bytes, graph: Graph, gives_up: Callable[[], bool]) -> bytes | None:
    data = write_flatbuffer(file, graph, {OFFLINE_PLAN: graph.metadata.get(OFFLINE_PLAN)})
    main = graph.subgraphs[0]
    room = predict(graph, find_build("reference64")).size + _SPARE_ROOM
    return probe.digest_of_outputs(data, room, len(main.inputs), len(main.outputs), gives_up)
