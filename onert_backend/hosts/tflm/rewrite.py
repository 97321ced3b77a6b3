"""TFLite Micro's offline plan: the metadata that gives each tensor's offset in the arena."""

from collections.abc import Sequence

import numpy as np

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite import write_flatbuffer
from onert_backend.ir.graph import Graph

PLAN_NAME = "OfflineMemoryAllocation"

_PLAN_VERSION = 1
_HEADER_VALUES = 3  # the version, and the numbers of subgraphs and of offsets


def offline_plan(graph: Graph) -> list[int] | None:
    """Return the offsets that a model already has."""
    raw = graph.metadata.get(PLAN_NAME)
    if raw is None:
        return None
    return np.frombuffer(raw, "<i4", len(raw) // 4)[_HEADER_VALUES:].tolist()


def with_plan(original: bytes, graph: Graph, offsets: Sequence[int]) -> bytes:
    """Return the file of a graph read from `original`, with one offset for each listed tensor."""
    if max(offsets, default=0) >= 2**31:
        raise InvalidInputError("TFLite Micro takes no arena of 2 GiB or more.")
    plan = np.array([_PLAN_VERSION, len(graph.subgraphs), len(offsets), *offsets], "<i4")
    return write_flatbuffer(original, graph, {PLAN_NAME: plan.tobytes()})
