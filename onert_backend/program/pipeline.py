"""The way from a Graph and the user's choices to a Program that is ready to be placed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph
from onert_backend.ir.optimizers import Optimizer
from onert_backend.planning.budget import Deadline
from onert_backend.program.batch import with_batch
from onert_backend.program.inference import ANY_RUNTIME, Runtime, inference
from onert_backend.program.lineage import unfolded
from onert_backend.program.lowering import Lowering
from onert_backend.program.passes.alias import alias
from onert_backend.program.passes.overlap import overlap
from onert_backend.program.passes.reorder import MAX_OPERATIONS, reorder
from onert_backend.program.passes.scratch import scratch
from onert_backend.program.program import Constant, Program
from onert_backend.program.rules import may_need_scratch
from onert_backend.program.training import training
from onert_backend.program.weights import choose_weights, doubts

MODEL_ALIGNMENT = 16


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The choices that decide a model's lifetimes. `plan_model` describes them."""

    in_place: bool = False
    reorder: bool = False
    overlap: bool = False
    keep_inputs: bool = False
    external_io: bool = False
    optimizer: Optimizer | None = None
    batch: int | None = None
    train_last: int | None = None
    weights: str | Sequence[str] = ()
    recompute: bool = False
    accumulate: int | None = None
    alignment: int = MODEL_ALIGNMENT
    runtime: Runtime = ANY_RUNTIME

    def __post_init__(self) -> None:
        for name in ("batch", "train_last", "accumulate", "alignment"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(getattr(self, name), name, minimum=1))
        patterns = (self.weights,) if isinstance(self.weights, str) else tuple(self.weights)
        object.__setattr__(self, "weights", patterns)
        if patterns and self.train_last is not None:
            raise InvalidInputError("Give --train-last or --weights, not both.")
        if not isinstance(self.optimizer, Optimizer | None):
            raise InvalidInputError(
                f"The optimizer is an Adam, AdamW or SGD, not {self.optimizer!r}."
            )
        for name in ("train_last", "weights", "recompute", "accumulate"):
            if getattr(self, name) and self.optimizer is None:
                raise InvalidInputError(f"{name} is for training, so it needs an optimizer.")


def schedule(graph: Graph, runtime: Runtime, *, keep_inputs: bool) -> Program:
    """Return an inference as a runtime runs it: in the file's order, with its kernels' scratch."""
    return scratch(inference(graph, runtime, keep_inputs=keep_inputs))


def lower(
    graph: Graph,
    options: ModelOptions,
    deadline: Deadline,
    *,
    room: int | None = None,
) -> Lowering:
    """Schedule a graph, run the passes that the options ask for, and return its buffers.

    Recomputing stops at a peak of `room` bytes. By default it goes as low as it can.
    """
    graph = with_batch(graph, options.batch)
    constants: tuple[Constant, ...] = ()
    if options.optimizer is not None:
        constants = choose_weights(graph, train_last=options.train_last, patterns=options.weights)
        graph = unfolded(graph, (each.operand for each in constants if each.trains))
    forward = inference(
        graph, options.runtime, keep_inputs=options.keep_inputs, external_io=options.external_io
    )
    forward = replace(forward, batch=options.batch, constants=constants)
    orders = [forward]
    if options.reorder and len(forward.order) > MAX_OPERATIONS:
        note = f"Past {MAX_OPERATIONS:,} operators, the order is kept."
        orders = [replace(forward, notes=(*forward.notes, note))]
    elif options.reorder:
        moved = reorder(forward, deadline, in_place=options.in_place, alignment=options.alignment)
        orders += [] if moved is forward else [moved]
    # The search sees only the forward pass, so its order must prove itself on the whole program.
    programs = [_finished(each, graph, options, deadline, room) for each in orders]
    if not options.runtime.is_known:
        programs = [replace(each, notes=(*each.notes, _uncounted(graph))) for each in programs]
    lowerings = [Lowering(program, options.alignment) for program in programs]
    enough = room if options.recompute and room else 0

    def rank(lowering: Lowering) -> tuple[int, float]:
        return max(lowering.peak, enough), lowering.program.extra_work

    return min(lowerings, key=rank) if orders[1:] else lowerings[0]


def _finished(
    program: Program, graph: Graph, options: ModelOptions, deadline: Deadline, room: int | None
) -> Program:
    if options.optimizer is not None:
        program = training(
            replace(program, notes=(*program.notes, *doubts(graph, program.constants))),
            graph,
            options.optimizer,
            keep_inputs=options.keep_inputs,
            accumulate=options.accumulate,
        )
    if options.recompute:
        from onert_backend.program.passes.recompute import recompute  # This loads Numba.

        program = recompute(
            program, graph, room, deadline, in_place=options.in_place, alignment=options.alignment
        )
    program = scratch(program, joined_at=options.alignment)
    if options.in_place:
        program = alias(program, alignment=options.alignment)
    if options.overlap:
        program = overlap(program)
    return program


def _uncounted(graph: Graph) -> str:
    operations = (operation for sub in graph.subgraphs for operation in sub.operations)
    types = sorted({operation.type for operation in operations if may_need_scratch(operation)})
    likely = f" {', '.join(types)} may need scratch memory on top." if types else ""
    return f"The runtime's own structures and its operators' scratch are not counted.{likely}"
