"""From a graph and the user's choices to a Problem, and from its plan back to tensors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

from onert_backend._values import whole_number
from onert_backend.errors import CapacityError, InvalidInputError
from onert_backend.ir.graph import Graph, Operand, Role
from onert_backend.ir.kinds import TensorKind
from onert_backend.ir.optimizers import Optimizer
from onert_backend.lifetimes import ordering
from onert_backend.lifetimes.aliasing import blocks_of
from onert_backend.lifetimes.inference import inference, is_folded, values
from onert_backend.lifetimes.model_plan import ModelPlan, PlacedTensor, Step
from onert_backend.lifetimes.schedule import Schedule, Use
from onert_backend.lifetimes.training import training
from onert_backend.planning.plan import Plan
from onert_backend.planning.pooled import PooledPlan
from onert_backend.planning.problem import Problem
from onert_backend.planning.sections import timeline_of
from onert_backend.program.rules import may_need_scratch

MODEL_ALIGNMENT = 16
_MAX_BATCH = 2**24

Placer: TypeAlias = Callable[[Problem], Plan | PooledPlan]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options of `plan_model` that decide the lifetimes."""

    in_place: bool = False
    reorder: bool = False
    keep_inputs: bool = False
    external_io: bool = False
    optimizer: Optimizer | None = None
    batch: int | None = None
    train_last: int | None = None
    alignment: int = MODEL_ALIGNMENT

    def __post_init__(self) -> None:
        for name in ("batch", "train_last", "alignment"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(getattr(self, name), name, minimum=1))
        if not isinstance(self.optimizer, Optimizer | None):
            raise InvalidInputError(f"The optimizer is an Adam or an SGD, not {self.optimizer!r}.")
        if self.train_last is not None and self.optimizer is None:
            raise InvalidInputError("train_last is for training, so it needs an optimizer.")


class ModelProblem:
    """The buffers of a model, for one order of its operations.

    Attributes:
        blocks: The tensors in each buffer of `problem`.
    """

    def __init__(self, graph: Graph, options: ModelOptions, order: Iterable[int]) -> None:
        self.options, self.order = options, tuple(order)
        self.schedule = _schedule(_with_batch(graph, options.batch), options, self.order)
        self.blocks = blocks_of(self.schedule, share=options.in_place)
        sizes = (self.schedule.tensors[block.members[0]].size for block in self.blocks)
        self.problem = Problem(
            [block.first for block in self.blocks],
            [block.last + 1 for block in self.blocks],
            [size + -size % options.alignment for size in sizes],
            ids=distinct_ids(self._name(block.members[0]) for block in self.blocks),
            alignment=options.alignment,
        )

    @property
    def peak(self) -> int:
        """The most bytes live at one time."""
        return timeline_of(self.problem).buffers.peak()

    def placed(self, plan: Plan | PooledPlan) -> ModelPlan:
        """Return the model's plan, given one for its problem."""
        schedule, offsets = self.schedule, plan.offsets.tolist()
        buffers = {use: k for k, block in enumerate(self.blocks) for use in block.members}
        number: dict[Use | None, int] = {use: k for k, use in enumerate(buffers)}
        tensors = tuple(
            PlacedTensor(
                name=self._name(use),
                kind=use.kind,
                operand=use.operand,
                part=use.part,
                shape=schedule.tensors[use].shape,
                data_type=schedule.tensors[use].data_type,
                size=schedule.tensors[use].size,
                buffer=buffer,
                offset=offsets[buffer],
            )
            for use, buffer in buffers.items()
        )
        steps = tuple(
            Step(
                phase=action.phase,
                label=action.label,
                operation=action.operation,
                reads=tuple(map(number.get, action.reads)),
                writes=tuple(map(number.get, action.writes)),
            )
            for action in schedule.actions
        )
        graph = schedule.graph
        outside = _constants_in_use(graph) - {use.operand for use in buffers}
        return ModelPlan(
            plan=plan,
            order=self.order,
            tensors=tensors,
            steps=steps,
            batch=self.options.batch,
            state_size=graph.state_size,
            constant_size=sum(graph.operands[index].size for index in outside),
            notes=(*graph.notes, *schedule.notes, _scratch_note(graph)),
        )

    def _name(self, use: Use) -> str:
        name = self.schedule.graph.operands[use.operand].name
        kind = "" if use.kind in (TensorKind.NON_CONST, TensorKind.TRAINABLE) else use.kind
        suffix = f"{kind} {use.part}".strip()
        return f"{name} [{suffix}]" if suffix else name


def model_problem(graph: Graph, options: ModelOptions) -> ModelProblem:
    """Return the problem for the file's order or, if asked for and lower, for a better one."""
    count = len(graph.subgraphs[0].operations)
    best = ModelProblem(graph, options, range(count))
    if options.reorder and count > ordering.MAX_OPERATIONS:
        best.schedule.notes.append(
            f"Past {ordering.MAX_OPERATIONS:,} operators, the order is kept."
        )
    elif options.reorder:
        order = ordering.low_peak_order(
            best.schedule.graph,
            in_place=options.in_place,
            keep_inputs=options.keep_inputs or options.external_io,
            alignment=options.alignment,
        )
        best = min(best, ModelProblem(graph, options, order), key=lambda found: found.peak)
    return best


def place_model(
    graph: Graph, options: ModelOptions, place: Placer, *, fill_capacity: bool = False
) -> ModelPlan:
    """Plan a model with `place`. A CapacityError gets a ModelPlan as its `best`.

    With `fill_capacity`, training with no batch given takes the largest that fits.
    """
    if not isinstance(graph, Graph):
        raise InvalidInputError(f"Expected a Graph, not {graph!r}. For a file, use load_model.")
    find_batch = fill_capacity and options.optimizer is not None and options.batch is None
    fits, too_large = _stored_batch(graph) if find_batch else 1, _MAX_BATCH + 1
    model = model_problem(graph, replace(options, batch=fits) if find_batch else options)
    try:
        plan = place(model.problem)
    except CapacityError as error:
        error.best = model.placed(error.best)
        raise
    while find_batch and too_large - fits > 1:
        batch = min(2 * fits, (fits + too_large) // 2)
        larger = ModelProblem(graph, replace(options, batch=batch), model.order)
        try:
            model, plan, fits = larger, place(larger.problem), batch
        except CapacityError:
            too_large = batch
    return model.placed(plan)


def _schedule(graph: Graph, options: ModelOptions, order: tuple[int, ...]) -> Schedule:
    keep_inputs, main = options.keep_inputs, graph.subgraphs[0]
    if options.optimizer is None:
        schedule = inference(graph, order, keep_inputs=keep_inputs)
    else:
        schedule = training(
            graph, order, options.optimizer, train_last=options.train_last, keep_inputs=keep_inputs
        )
    if options.external_io:
        callers = set(values(main.inputs + main.outputs))
        schedule.tensors = {use: t for use, t in schedule.tensors.items() if use not in callers}
        schedule.notes.append("The inputs and outputs are outside the arena, and are not counted.")
    return schedule


def _stored_batch(graph: Graph) -> int:
    """Return the file's batch: the first dimension that all its inputs have."""
    shapes = (graph.operands[index].shape for index in graph.subgraphs[0].inputs)
    firsts = {shape[0] for shape in shapes if shape}
    if len(firsts) != 1 or 0 in firsts:
        raise InvalidInputError(
            f"There is no one batch to set: the inputs' first dimensions are {sorted(firsts)}. "
            "Leave the batch out, and set the shapes with --dim or when you export it."
        )
    return firsts.pop()


def _with_batch(graph: Graph, batch: int | None) -> Graph:
    """Scale every activation up from the file's batch.

    That overestimates a tensor that does not follow the batch. Scaling down would leave it short.
    """
    if batch is None or batch == (stored := _stored_batch(graph)):
        return graph
    if batch < stored or graph.state_size:
        limit = "has state of that size" if graph.state_size else "can only be scaled up"
        raise InvalidInputError(
            f"The model has a batch of {stored}, its inputs' first dimension, and {limit}. Give "
            f"that batch, or set the shapes for {batch} with --dim or when you export it."
        )

    def scaled(operand: Operand) -> Operand:
        if operand.role is not Role.ACTIVATION or not operand.shape or not operand.size:
            return operand
        leading = -(-operand.shape[0] * batch // stored)
        size = -(-operand.size * leading // operand.shape[0])
        return replace(operand, shape=(leading, *operand.shape[1:]), size=size)

    note = f"Every activation is taken to grow in proportion from a batch of {stored} to {batch}."
    return replace(graph, operands=tuple(map(scaled, graph.operands)), notes=(*graph.notes, note))


def distinct_ids(names: Iterable[str]) -> list[str]:
    """Make ids of names, which a file may repeat or leave empty."""
    ids: dict[str, None] = {}
    for position, name in enumerate(names):
        while not name or name in ids:
            name += f"#{position}"
        ids[name] = None
    return list(ids)


def _constants_in_use(graph: Graph) -> set[int]:
    operations = (
        op for sub in graph.subgraphs for op in sub.operations if not is_folded(graph, op)
    )
    read = {index for operation in operations for index in operation.given_inputs}
    return {index for index in read if graph.operands[index].role is Role.CONSTANT}


def _scratch_note(graph: Graph) -> str:
    operations = (operation for sub in graph.subgraphs for operation in sub.operations)
    types = sorted({operation.type for operation in operations if may_need_scratch(operation)})
    likely = f" It is likeliest for {', '.join(types)}." if types else ""
    return f"The runtime's own structures and its operators' scratch are not counted.{likely}"
