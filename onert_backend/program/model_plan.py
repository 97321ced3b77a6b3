"""A plan for a model: a Program at its addresses, in a form that a host can store and walk."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from onert_backend._values import whole_number
from onert_backend.errors import PlanError
from onert_backend.ir.kinds import TensorKind
from onert_backend.ir.optimizers import Optimizer
from onert_backend.planning.plan import Plan
from onert_backend.program.program import Constant, Program, Use, Value
from onert_backend.program.steps import Step, instruction_of, step_of
from onert_backend.program.verifier import verify_program


@dataclass(frozen=True, kw_only=True)
class PlacedTensor(Value):
    """One tensor in the arena: a value, and where it lies.

    Attributes:
        buffer: The position in the plan's problem of the buffer that it starts in. Views and
            in-place outputs share one.
        offset: Where it starts in that buffer's pool.
    """

    buffer: int
    offset: int

    def __hash__(self) -> int:
        return hash((self.operand, self.buffer))


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelPlan(Plan):
    """A `plan`, with the tensors and the steps of the model that it is for.

    Attributes:
        order: The positions of the main subgraph's operations, in the order that they must run.
        steps: One for each time of the problem.
        batch: The batch size, if it was given or searched for.
        state_size: The bytes of state that persists between runs, outside the arena.
        constant_size: The bytes of constants outside the arena.
        notes: What was assumed or not counted, as sentences.
        optimizer: The one that it trains with. None for inference, and in a plan of version 1.
        accumulate: If not None, the gradients stay whole, and are averaged over this many runs.
        extra_work: The share that recomputing adds to the arithmetic of a whole step.
        constants: In training, the floating-point ones, each with whether it trains. A plan that
            was stored before version 3 lists none.

    Raises:
        PlanError: If a step would not find the values meant for it.
    """

    plan: Plan
    order: tuple[int, ...]
    tensors: tuple[PlacedTensor, ...]
    steps: tuple[Step, ...]
    batch: int | None
    state_size: int
    constant_size: int
    notes: tuple[str, ...]
    optimizer: Optimizer | None = field(default=None, compare=False)
    accumulate: int | None = None
    extra_work: float = 0
    constants: tuple[Constant, ...] = ()

    def __post_init__(self) -> None:
        vars(self).update(vars(self.plan))  # That is verified already.
        for tensor in self.tensors:
            whole_number(tensor.size, "A tensor's size")
        whole_number(self.state_size, "state_size")
        whole_number(self.constant_size, "constant_size")
        if self.accumulate is not None:
            whole_number(self.accumulate, "accumulate", minimum=1)
        self._check_order()
        self._check_buffers()
        self._check_constants()
        # End to end, the pools make one space of addresses.
        bases = [0, *itertools.accumulate(self.sizes)]
        pools = self.pools.tolist()
        addresses: dict[Value, int] = {
            tensor: bases[pools[tensor.buffer]] + tensor.offset for tensor in self.tensors
        }
        verify_program(self.program, addresses)

    @cached_property
    def program(self) -> Program:
        """The steps with named fields. What each may do comes from the table of rules."""
        instructions = tuple(instruction_of(step, self.tensors) for step in self.steps)
        return Program(instructions=instructions, order=self.order)

    @property
    def weights(self) -> tuple[PlacedTensor, ...]:
        """The tensors that it updates, without their optimizer variables."""
        trainable = (tensor for tensor in self.tensors if tensor.kind is TensorKind.TRAINABLE)
        return tuple(tensor for tensor in trainable if not tensor.part)

    @property
    def is_plain(self) -> bool:
        """Whether it holds for the file's own order, with each tensor in a buffer of its own."""
        buffers = sorted(tensor.buffer for tensor in self.tensors)
        is_one_to_one = buffers == list(range(len(self.problem)))
        is_recomputed = any(step.phase == "recompute" for step in self.steps)
        return is_one_to_one and not is_recomputed and list(self.order) == sorted(self.order)

    def __repr__(self) -> str:
        return f"<ModelPlan of {len(self.tensors):,} tensors in {self.size:,} bytes>"

    def _check_order(self) -> None:
        run = [step.operation for step in self.steps if step.phase == "forward"]
        listed = set(run)
        is_permutation = sorted(self.order) == list(range(len(self.order)))
        if not is_permutation or [k for k in self.order if k in listed] != run:
            raise PlanError("The order of the operations is not the one that the steps have.")

    def _check_constants(self) -> None:
        listed = {constant.operand for constant in self.constants if constant.trains}
        if self.constants and listed != {weight.operand for weight in self.weights}:
            raise PlanError("The constants that are said to train are not the plan's weights.")

    def _check_buffers(self) -> None:
        """Check that the problem has set aside every byte that a step touches."""
        problem = self.problem
        columns = self.offsets, self.offsets + problem.size, problem.lower, problem.upper
        starts, ends, lower, upper = (column.tolist() for column in columns)
        for tensor in self.tensors:
            own = tensor.buffer
            if not 0 <= own < len(problem):
                raise PlanError(f'Tensor "{tensor.name}" has no buffer.')
            is_aligned = tensor.offset % problem.alignment[own] == 0
            if not (is_aligned and starts[own] <= tensor.offset <= ends[own]):
                raise PlanError(f'Tensor "{tensor.name}" does not lie in its buffer.')
            for use in self.program.uses.get(tensor, ()):
                is_live = lower[own] <= use.time < upper[own]
                is_inside = tensor.offset + use.end <= ends[own]
                if not (is_live and is_inside) and not self._is_set_aside(tensor, use):
                    fault = f"is used at {use.time}, outside its life"
                    fault = "does not lie in its buffer" if is_live else fault
                    raise PlanError(f'Tensor "{tensor.name}" {fault}.')

    def _is_set_aside(self, tensor: PlacedTensor, use: Use) -> bool:
        """Return whether live buffers cover a use. A tensor that dies in parts has several."""
        problem = self.problem
        is_live = (problem.lower <= use.time) & (use.time < problem.upper)
        is_live &= self.pools == self.pools[tensor.buffer]
        starts = (self.offsets[is_live] - tensor.offset).clip(use.start, use.end)
        ends = ((self.offsets + problem.size)[is_live] - tensor.offset).clip(use.start, use.end)
        return int((ends - starts).sum()) == use.end - use.start


class Place(NamedTuple):
    """Where a value starts: in which buffer, and at which offset of that buffer's pool."""

    buffer: int
    offset: int


def view_of(program: Program, plan: Plan, places: Mapping[Value, Place]) -> ModelPlan:
    """Return the verified plan of a program whose values lie at `places`."""
    numbers = {value: number for number, value in enumerate(places)}
    tensors = tuple(
        PlacedTensor(
            name=value.name,
            kind=value.kind,
            operand=value.operand,
            part=value.part,
            shape=value.shape,
            data_type=value.data_type,
            size=value.size,
            buffer=place.buffer,
            offset=place.offset,
        )
        for value, place in places.items()
    )
    return ModelPlan(
        plan=plan,
        order=program.order,
        tensors=tensors,
        steps=tuple(step_of(instruction, numbers) for instruction in program.instructions),
        batch=program.batch,
        state_size=program.state_size,
        constant_size=program.constant_size,
        notes=program.notes,
        optimizer=program.optimizer,
        accumulate=program.accumulate,
        extra_work=program.extra_work,
        constants=program.constants,
    )
