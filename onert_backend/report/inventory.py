"""The tensors of a plan, each as itself: with its own size and lifetime, whatever it shares."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onert_backend._names import short_names
from onert_backend._values import Int64Array
from onert_backend.fitting.verdict import Fit, Label
from onert_backend.ir.kinds import TensorKind
from onert_backend.planning.plan import Plan
from onert_backend.program.footprint import Piece, pieces_of
from onert_backend.program.model_plan import ModelPlan, PlacedTensor

NO_MODULE = "(no module)"
RECOMPUTED = "recomputed"

_KINDS = {
    TensorKind.TRAINABLE: "weights",
    TensorKind.NON_CONST: "activations",
    TensorKind.BACK_PROP: "back-prop",
    TensorKind.GRADIENT: "gradients",
    TensorKind.DISPOSABLE: "disposable",
    TensorKind.LAYER_SCOPE: "scratch",
}
# A weight's other parts are its optimizer's variables, and an activation's are its replays.
_KINDS_OF_PARTS = {"weights": "optimizer state", "activations": RECOMPUTED}


class Origin(NamedTuple):
    """Where in a host's model one buffer comes from.

    Attributes:
        module: The one that made it, or whose weight it serves, such as "layers.0.mlp".
        remakes: If it holds a dropped value again, the position of the buffer that first had it.
    """

    module: str = ""
    remakes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """Tensors in columns. Without a model, each is one buffer of the plan's problem.

    Attributes:
        labels: Empty for a bare trace.
        buffer: The one that each starts in.
        steps: The name of each step, by the time at which it begins, in order.
        pieces: By position, for each tensor whose bytes die at different times, as those do that
            are read a slice at a time.
        modules: Each tensor's, or empty if the host knows of none.
        recomputed: For each value that was made again, the positions of its new copies.
    """

    plan: Plan
    names: Sequence[str]
    labels: Sequence[Label]
    buffer: Int64Array
    size: Int64Array
    offset: Int64Array
    lower: Int64Array
    upper: Int64Array
    steps: Mapping[int, str]
    pieces: Mapping[int, Sequence[Piece]] = field(default_factory=dict)
    modules: Sequence[str] = ()
    recomputed: Sequence[Sequence[int]] = ()

    @cached_property
    def short_names(self) -> Sequence[str]:
        return short_names(self.names)

    def shape(self, position: int) -> str:
        """Return a tensor's type and shape, as in "int8 1x48x48x8", so far as they are known."""
        if not self.labels:
            return ""
        label = self.labels[position]
        extents = "" if label.shape is None else "x".join(map(str, label.shape)) or "scalar"
        return f"{label.data_type} {extents}".strip()


def inventory_of(fit: Fit, origins: Sequence[Origin] = ()) -> Inventory:
    """List a model's tensors, or a trace's buffers with whatever their host knows of them."""
    plan = fit.plan
    if isinstance(plan, ModelPlan):
        return _of_a_model(plan)
    problem = plan.problem
    labels = list(fit.details.labels)
    copies = defaultdict(list)
    for position, origin in enumerate(origins):
        if origin.remakes is not None:
            copies[origin.remakes].append(position)
            labels[position] = labels[position]._replace(kind=RECOMPUTED)
    return Inventory(
        plan=plan,
        names=[label.name for label in labels] or problem.ids,
        labels=labels,
        buffer=np.arange(len(problem)),
        size=problem.size,
        offset=plan.offsets,
        lower=problem.lower,
        upper=problem.upper,
        steps=dict(sorted(fit.details.steps.items())),
        modules=[origin.module or NO_MODULE for origin in origins],
        recomputed=list(copies.values()),
    )


def _of_a_model(plan: ModelPlan) -> Inventory:
    steps = {
        time: f"{step}, run again" if step.phase == "recompute" else str(step)
        for time, step in enumerate(plan.steps)
    }
    labels: list[Label] = []
    rows = []
    pieces = {}
    copies = defaultdict(list)
    for tensor in plan.tensors:
        if uses := plan.program.uses.get(tensor):
            born, last = uses[0].time, uses[-1].time
            is_given = plan.steps[born].phase == "start"
            kind = _kind(tensor, is_given)
            writer = "" if is_given else steps[born]
            if len(own_pieces := pieces_of(uses, 1)) > 1:
                pieces[len(labels)] = own_pieces
            if kind == RECOMPUTED:
                copies[tensor.operand].append(len(labels))
            labels.append(Label(tensor.name, kind, tensor.shape, tensor.data_type, writer))
            rows.append((tensor.buffer, tensor.size, tensor.offset, born, last + 1))
    buffer, size, offset, lower, upper = np.array(rows, np.int64).reshape(-1, 5).T
    return Inventory(
        plan=plan,
        names=[label.name for label in labels],
        labels=labels,
        buffer=buffer,
        size=size,
        offset=offset,
        lower=lower,
        upper=upper,
        steps=steps,
        pieces=pieces,
        recomputed=list(copies.values()),
    )


def _kind(tensor: PlacedTensor, is_given: bool) -> str:
    kind = _KINDS[tensor.kind]
    if is_given and tensor.kind is TensorKind.NON_CONST:
        return "inputs"
    return _KINDS_OF_PARTS.get(kind, kind) if tensor.part else kind
