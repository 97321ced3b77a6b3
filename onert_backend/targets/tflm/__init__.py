"""TFLite Micro's arena, predicted from a model's Graph with no need of the runtime.

    arena = predict(graph, find_target("cortex-m55"))
    arena.size, arena.head, arena.tail, arena.refusals

The arena is one block of memory. Its *head* holds the tensors and the kernels' scratch, which
share addresses over time. Its *tail* holds all that lasts as long as the interpreter.
"""

from onert_backend.targets.tflm.arena import Arena, Refusal, predict
from onert_backend.targets.tflm.head import Placement, ScratchId
from onert_backend.targets.tflm.needs import Needs, needs_of, needs_with
from onert_backend.targets.tflm.offline_plan import (
    OFFLINE_PLAN,
    UNPLANNED,
    read_offline_plan,
    with_offline_plan,
)
from onert_backend.targets.tflm.resolver import Registration, registrations
from onert_backend.targets.tflm.target import (
    ALIGNMENT,
    RELEASE,
    TARGETS,
    KernelSet,
    Target,
    find_target,
)

__all__ = [
    "ALIGNMENT",
    "OFFLINE_PLAN",
    "RELEASE",
    "TARGETS",
    "UNPLANNED",
    "Arena",
    "KernelSet",
    "Needs",
    "Placement",
    "Refusal",
    "Registration",
    "ScratchId",
    "Target",
    "find_target",
    "needs_of",
    "needs_with",
    "predict",
    "read_offline_plan",
    "registrations",
    "with_offline_plan",
]
