"""Planning the head of the arena, and predicting what the runtime's own planner would make it."""

from dataclasses import dataclass, replace

import numpy as np

from onert_backend import api
from onert_backend.hosts.tflm.kernels import safe_distance, scratch_sizes
from onert_backend.ir.graph import Graph, Operation, Role
from onert_backend.lifetimes.inference import values
from onert_backend.lifetimes.model_problem import (
    MODEL_ALIGNMENT,
    ModelOptions,
    ModelProblem,
    distinct_ids,
    model_problem,
)
from onert_backend.planning.overlaps import Overlap, verify_overlapping
from onert_backend.planning.packers.sliding import slide
from onert_backend.planning.plan import Plan
from onert_backend.planning.problem import Problem
from onert_backend.planning.sections import timeline_of

UNPLANNED = -1


@dataclass(frozen=True)
class Head:
    """A verified layout of the head."""

    plan: Plan
    order: tuple[int, ...]
    offsets: tuple[int, ...]  # of each operand, or UNPLANNED


def as_the_runtime_sees(graph: Graph) -> Graph:
    """Return the graph with empty resource handles: each points into its operator's own data."""
    operands = (replace(o, size=0) if o.data_type == "resource" else o for o in graph.operands)
    return replace(graph, operands=tuple(operands))


def obstacle(graph: Graph) -> str | None:
    """Say why we cannot be sure of a gain for this model, if we cannot."""
    for subgraph in graph.subgraphs[1:]:
        used = {i for op in subgraph.operations for i in (*op.given_inputs, *op.outputs)}
        operands = (graph.operands[i] for i in used.union(subgraph.inputs))
        if any(operand.role is Role.ACTIVATION and operand.size for operand in operands):
            return "it computes in several subgraphs, whose offsets some runtimes misread"
    operations = (operation for subgraph in graph.subgraphs for operation in subgraph.operations)
    if unknown := sorted({op.type for op in operations if scratch_sizes(graph, op) is None}):
        return f"we do not model the scratch of {', '.join(unknown)}, which needs gaps"
    return None


def stock_head(graph: Graph) -> Plan:
    """Return the runtime's own plan: first fit, by size and then from the last one listed."""
    from onert_backend.planning.packers.first_fit import first_fit

    model = model_problem(graph, ModelOptions())
    rows, listed = _rows(model), [block.members[0].operand for block in model.blocks]
    for index in _unused(model):
        rows.append((-1, 0, _padded(graph.operands[index].size), f"unused {index}"))
        listed.append(index)
    for time, operation in _timed_operations(model):
        for size in scratch_sizes(graph, operation) or ():
            rows.append((time, time + 1, _padded(size), f"{operation.type} scratch {len(rows)}"))
            listed.append(len(graph.operands) + len(rows))
    problem = _problem(rows)
    layout = timeline_of(problem)
    order = np.lexsort((-np.array(listed, np.int64)[layout.positions], -layout.buffers.size))
    offsets = first_fit(layout.buffers, order)
    assert offsets is not None  # It was given no limit.
    return Plan(problem, layout.expand(offsets), planner="stock")


def best_head(graph: Graph, options: ModelOptions, *, overlap: bool) -> Head:
    """Plan the head. The order is one that no further search improves, so the result is stable."""
    main, fixed = graph.subgraphs[0], replace(options, reorder=False)
    order = tuple(range(len(main.operations)))
    best = _planned(graph, fixed, order, overlap)
    while options.reorder:
        moves = model_problem(graph, options).order
        if moves == tuple(sorted(moves)):
            break
        operations = tuple(graph.subgraphs[0].operations[k] for k in moves)
        graph = replace(
            graph, subgraphs=(replace(main, operations=operations), *graph.subgraphs[1:])
        )
        moved = _planned(graph, fixed, tuple(best.order[k] for k in moves), overlap)
        if moved.plan.size >= best.plan.size:
            break
        best = moved
    return best


_Row = tuple[int, int, int, str]  # lower, upper, size and id


def _planned(graph: Graph, options: ModelOptions, order: tuple[int, ...], overlap: bool) -> Head:
    """Plan a graph in its own order, which is `order` of the file's."""
    model = model_problem(graph, options)
    rows, unused = _rows(model), _unused(model)
    rows += [
        (-1 - k, -k, _padded(graph.operands[i].size), f"unused {i}") for k, i in enumerate(unused)
    ]
    # The runtime puts each piece of scratch in the lowest gap, so at worst in the one kept here.
    for time, operation in _timed_operations(model):
        if size := sum(map(_padded, scratch_sizes(graph, operation) or ())):
            rows.append((time, time + 1, size, f"{operation.type} scratch {len(rows)}"))

    # It would also use a kept input as a gap, so those go above all else.
    inputs = set(values(graph.subgraphs[0].inputs)) if options.keep_inputs else set()
    kept = {k for k, block in enumerate(model.blocks) if inputs.intersection(block.members)}
    below = _problem(
        [(a, b, 0 if k in kept else size, name) for k, (a, b, size, name) in enumerate(rows)]
    )
    overlaps = _overlaps(model) if overlap else []
    packed = api.plan(below).offsets
    offsets = slide(below, overlaps, packed, MODEL_ALIGNMENT) if overlaps else packed.tolist()
    top = int((offsets + below.size).max(initial=0))
    for k in sorted(kept):
        offsets[k], top = top, top + rows[k][2]

    # The runtime trusts these offsets without checking them, so verify before writing.
    plan = verify_overlapping(_problem(rows), offsets, overlaps, planner="auto")
    placed = dict(zip(unused, offsets[len(model.blocks) :], strict=False))
    for block, offset in zip(model.blocks, offsets, strict=False):
        placed |= {use.operand: offset for use in block.members if graph.operands[use.operand].size}
    return Head(plan, order, tuple(placed.get(i, UNPLANNED) for i in range(len(graph.operands))))


def _overlaps(model: ModelProblem) -> list[Overlap]:
    buffers = {use.operand: k for k, block in enumerate(model.blocks) for use in block.members}
    overlaps = []
    for time, operation in _timed_operations(model):
        distance = safe_distance(model.schedule.graph, operation)
        if distance is None:
            continue
        source, *others = map(buffers.get, operation.given_inputs)
        output = buffers.get(operation.outputs[0])
        if source is None or source in others:
            continue
        if output is not None and model.blocks[source].last == time:
            overlaps.append(Overlap(output, source, _padded(distance)))
    return overlaps


def _timed_operations(model: ModelProblem) -> list[tuple[int, Operation]]:
    operations = model.schedule.graph.subgraphs[0].operations
    return [
        (time, operations[action.operation])
        for time, action in enumerate(model.schedule.actions)
        if action.phase == "forward" and action.operation is not None
    ]


def _unused(model: ModelProblem) -> list[int]:
    """Return the tensors that no operator uses. The runtime gives them room all the same."""
    used = {use for block in model.blocks for use in block.members}
    return [
        use.operand
        for use, operand in model.schedule.tensors.items()
        if operand.size and use not in used
    ]


def _rows(model: ModelProblem) -> list[_Row]:
    problem = model.problem
    columns = (column.tolist() for column in (problem.lower, problem.upper, problem.size))
    return list(zip(*columns, problem.ids, strict=True))


def _problem(rows: list[_Row]) -> Problem:
    lower, upper, size, names = zip(*rows, strict=True) if rows else ((),) * 4
    return Problem(lower, upper, size, ids=distinct_ids(names), alignment=MODEL_ALIGNMENT)


def _padded(size: int) -> int:
    return size + -size % MODEL_ALIGNMENT
