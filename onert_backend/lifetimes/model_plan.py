"""A plan for a model: where each tensor is, and the run that this assumes."""

from dataclasses import dataclass
from typing import TypeAlias

from onert_backend._values import Int64Array, whole_number
from onert_backend.errors import PlanError
from onert_backend.ir.kinds import TensorKind
from onert_backend.ir.operand import Shape
from onert_backend.planning.plan import Plan
from onert_backend.planning.pooled import PooledPlan
from onert_backend.planning.problem import Problem


@dataclass(frozen=True, kw_only=True)
class PlacedTensor:
    """One tensor in the arena.

    Attributes:
        operand: Its position in the Graph, or that of the operand that it is a derivative for.
        part: "m" or "v" for an optimizer variable, "expected" for a label, "operation.input" for
            a disposable tensor, and otherwise empty.
        buffer: Its position in the plan's problem. Views and in-place outputs share one.
    """

    name: str
    kind: TensorKind
    operand: int
    part: str
    shape: Shape
    data_type: str
    size: int
    buffer: int
    offset: int


@dataclass(frozen=True, kw_only=True)
class Step:
    """What happens at one time of the problem.

    `reads` and `writes` are positions in `ModelPlan.tensors`. None stands for a tensor that is
    absent, not needed or not in the arena. By phase, they are:

    - "start": nothing; the inputs and, for training, then the labels and then the weights.
    - "forward": the operation's inputs; its outputs.
    - "body": a step inside a subgraph. The two lists say only what must be live.
    - "loss": the outputs, and then their labels; the outputs' derivatives.
    - "backward": the inputs, the outputs, and the outputs' derivatives; a derivative for each
      input. The step may overwrite the outputs' derivatives.
    - "accumulate": a disposable tensor; the derivative that it is added to.
    - "update": a gradient; the weight and its optimizer variables.
    - "end": all that must last to the end; nothing.
    """

    phase: str
    label: str
    operation: int | None
    reads: tuple[int | None, ...]
    writes: tuple[int | None, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelPlan:
    """A verified plan for a model. It has the attributes of its `plan` too.

    Attributes:
        order: The positions of the main subgraph's operations, in the order that they must run.
        steps: One for each time of the problem.
        batch: The batch size, if it was given or searched for.
        state_size: The bytes of state that persists between runs, outside the arena.
        constant_size: The bytes of constants outside the arena.
        notes: What was assumed or not counted, as sentences.
    """

    plan: Plan | PooledPlan
    order: tuple[int, ...]
    tensors: tuple[PlacedTensor, ...]
    steps: tuple[Step, ...]
    batch: int | None
    state_size: int
    constant_size: int
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        """Check the order, and that each tensor lies in its buffer and is used while that lives."""
        whole_number(self.state_size, "state_size")
        whole_number(self.constant_size, "constant_size")
        run = [step.operation for step in self.steps if step.phase == "forward"]
        listed = set(run)
        is_permutation = sorted(self.order) == list(range(len(self.order)))
        if not is_permutation or [k for k in self.order if k in listed] != run:
            raise PlanError("The order of the operations is not the one that the steps have.")
        columns = self.offsets, self.problem.size, self.problem.lower, self.problem.upper
        offsets, size, lower, upper = (column.tolist() for column in columns)
        for tensor in self.tensors:
            if not 0 <= tensor.buffer < len(offsets):
                raise PlanError(f'Tensor "{tensor.name}" has no buffer.')
            if tensor.offset != offsets[tensor.buffer] or tensor.size > size[tensor.buffer]:
                raise PlanError(f'Tensor "{tensor.name}" does not lie in its buffer.')
        for time, step in enumerate(self.steps):
            for tensor in (self.tensors[k] for k in step.reads + step.writes if k is not None):
                if not lower[tensor.buffer] <= time < upper[tensor.buffer]:
                    raise PlanError(f'Tensor "{tensor.name}" is used at {time}, outside its life.')

    @property
    def problem(self) -> Problem:
        return self.plan.problem

    @property
    def offsets(self) -> Int64Array:
        return self.plan.offsets

    @property
    def size(self) -> int:
        return self.plan.size

    @property
    def lower_bound(self) -> int:
        return self.plan.lower_bound

    @property
    def optimal(self) -> bool:
        return self.plan.optimal

    @property
    def planner(self) -> str:
        return self.plan.planner

    @property
    def is_plain(self) -> bool:
        """Whether it holds for the file's own order, with no tensors that share a buffer."""
        return len(self.tensors) == len(self.problem) and list(self.order) == sorted(self.order)

    def __repr__(self) -> str:
        return f"<ModelPlan of {len(self.tensors):,} tensors in {self.size:,} bytes>"


AnyPlan: TypeAlias = Plan | PooledPlan | ModelPlan


def arena_plan(plan: AnyPlan) -> Plan | PooledPlan:
    """Return a plan without what it says of a model."""
    return plan.plan if isinstance(plan, ModelPlan) else plan
