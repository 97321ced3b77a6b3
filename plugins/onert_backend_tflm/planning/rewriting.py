"""Keeping a model's offline plan true through a rewrite that moves no tensor."""

from onert_backend import Graph
from onert_backend.targets import compacted
from onert_backend_tflm.arena.offline_plan import read_offline_plan, with_offline_plan


def compacted_with_plan(rewritten: Graph, planned: Graph) -> Graph:
    """Compact a graph that was made from a planned one. Its new tensors are left to the runtime."""
    graph = compacted(rewritten)
    if (plan := read_offline_plan(planned)) is None:
        return graph
    offsets = dict(zip(map(id, planned.operands), plan, strict=True))
    return with_offline_plan(graph, [offsets.get(id(operand)) for operand in graph.operands])
