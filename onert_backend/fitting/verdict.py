"""The one verdict. The summary, the JSON, the exit status and the report only print it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from onert_backend.fitting.limits import Limits
from onert_backend.fitting.recording import Recording
from onert_backend.program.model_plan import AnyPlan
from onert_backend.program.pipeline import ModelOptions


@dataclass(frozen=True, kw_only=True)
class Advice:
    """Something to try next.

    Attributes:
        option: What to give on the command line, such as "--in-place".
        size: The bytes that it was found to reach, counted as `Fit.size` is.
        fits: Whether that is enough. None if there is no capacity.
        price: What it costs, as a clause.
    """

    option: str
    size: int
    fits: bool | None
    price: str


@dataclass(frozen=True, kw_only=True)
class Firmware:
    """What a model needs in TFLite Micro.

    Attributes:
        target: The build that the figures are for.
        head: The part of the arena that holds the tensors and the kernels' scratch.
        tail: The part that holds the runtime's records and the state.
        arena: The smallest that works. Setting up can take more than the head and the tail.
        operators: Those that the firmware must register.
    """

    target: str
    head: int
    tail: int
    arena: int
    operators: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """How a model was rewritten.

    Attributes:
        folded: How many PADs were folded into convolutions.
        stages: Each run of operators that is now computed in parts, in words.
        extra_work: The share of multiply-accumulates that was added.
    """

    folded: int
    stages: tuple[str, ...]
    extra_work: float


@dataclass(frozen=True, kw_only=True)
class Change:
    """What `optimize` did.

    Attributes:
        changed: Whether the result differs from the model that was read.
        before: What that model needs.
        plan_before: How its tensors lie. None if that is unsafe on the target.
        output: The file that was asked for. It was written if the verdict is `ok`.
        kernels: The only kernels that the result is safe with. None if it is safe with any.
        compared: Whether it gave the original's outputs in the real interpreter.
        inputs_cost: The bytes that keeping the inputs adds, if they are kept.
        tiling: None if it was not tiled.
        flash_before, flash_after: The bytes of the two models.
        new_operators: Those that the firmware must register, and did not have to before.
    """

    changed: bool
    before: Firmware
    plan_before: AnyPlan | None
    output: Path
    kernels: str | None
    compared: bool = False
    inputs_cost: int | None = None
    tiling: Tiling | None = None
    flash_before: int = 0
    flash_after: int = 0
    new_operators: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a training step runs.

    Attributes:
        optimizer: Its name, such as "AdamW". None if it is not known.
        accumulate: How many runs the gradients are averaged over, if they are.
        recomputed: The name of an operator or a module, for each time that one is run again.
        extra_work: The share that this adds to the arithmetic of a step.
    """

    optimizer: str | None
    batch: int | None = None
    accumulate: int | None = None
    recomputed: tuple[str, ...] = ()
    extra_work: float = 0


@dataclass(frozen=True, kw_only=True)
class Pool:
    """One of several memories.

    Attributes:
        capacity: As it was given, with nothing taken off. None if it has no limit.
        parts: What lies in it, named as in `Fit.parts`.
    """

    capacity: int | None
    parts: Mapping[str, int]

    @property
    def size(self) -> int:
        """Every byte that counts against its capacity."""
        return sum(self.parts.values())

    @property
    def overflow(self) -> int:
        """The bytes past its capacity."""
        return 0 if self.capacity is None else max(0, self.size - self.capacity)

    @property
    def room(self) -> int | None:
        """What the other parts leave of its capacity for the tensors."""
        if self.capacity is None:
            return None
        return max(0, self.capacity - self.size + self.parts["tensors"])


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit:
    """How many bytes something needs, and whether it fits.

    Attributes:
        fits: None with no capacity, or where something that it needs cannot be known.
        parts: The bytes that count against the capacity: "tensors", and any "state", "runtime"
            and "reserve". A host names its own, such as "weights" and "activations".
        plan: The best found, whether or not it fits.
        notes: What was assumed or not counted, as sentences.
        advice: What to try next, the smallest result first. None is sought unless this is a miss,
            or it was asked for.
        proven: Whether `fits` is certain. If not, a better plan may exist with the same options.
        obstacle: Why no capacity would give a yes, as a sentence.
        warnings: Those of the notes that a user must not miss.
        name: That of the file, if there was one.
        has_target: Whether the user named one. Without, `optimize` assumes reference64.
    """

    fits: bool | None
    parts: Mapping[str, int]
    plan: AnyPlan
    notes: tuple[str, ...] = ()
    advice: list[Advice] = field(default_factory=list)
    proven: bool = True
    obstacle: str | None = None
    warnings: tuple[str, ...] = ()
    name: str = "The input"
    limits: Limits = field(default_factory=Limits)
    options: ModelOptions = field(default_factory=ModelOptions)
    has_target: bool = False
    is_largest_batch: bool = False
    sought_advice: bool = False
    firmware: Firmware | None = None
    change: Change | None = None
    training: Training | None = None
    recording: Recording | None = None
    seconds: float = 0

    @property
    def size(self) -> int:
        """Every byte that counts against the capacity."""
        return sum(self.parts.values())

    @property
    def ok(self) -> bool:
        """Whether nothing stands in the way: it fits, or there was no capacity to fit."""
        return self.fits is not False and self.obstacle is None

    @property
    def room(self) -> int | None:
        """What the other parts leave of the capacity for the tensors."""
        if self.limits.capacity is None:
            return None
        tensors = self.parts.get("tensors", self.plan.size)
        return max(0, self.limits.capacity - self.size + tensors)

    @property
    def pools(self) -> tuple[Pool, ...]:
        """Each memory and what lies in it, if pools were given."""
        return pools_of(self.plan, self.limits)

    @property
    def margin(self) -> int | None:
        """The bytes to spare if it fits, or too many if not. None where they do not decide it."""
        if self.obstacle or self.fits is None:
            return None
        if self.limits.capacity is None:  # One pool's spare bytes are no use to another.
            return sum(pool.overflow for pool in self.pools) or None
        spare = self.limits.capacity - self.size
        return abs(spare) if self.fits == (spare >= 0) else None

    @property
    def arena_size(self) -> int | None:
        """The one number for a firmware, with any reserve. None unless it holds on a device."""
        return self.size if self.has_target and self.obstacle is None else None

    def __repr__(self) -> str:
        verdict = {True: ", which fits", False: ", which does not fit", None: ""}[self.fits]
        return f"<Fit of {self.size:,} bytes{verdict}>"


def parts_of(tensors: int, *, state: int = 0, runtime: int = 0, reserve: int = 0) -> dict[str, int]:
    """Name the bytes that count. Only the tensors are listed when they take none."""
    others = {"state": state, "runtime": runtime, "reserve": reserve}
    return {"tensors": tensors} | {name: size for name, size in others.items() if size}


def pools_of(plan: AnyPlan, limits: Limits) -> tuple[Pool, ...]:
    """Share a plan out between the pools that were given, or else between its own."""
    capacities = limits.pools or (plan.capacities if plan.is_pooled else ())
    home = limits.home_of(plan.state_size) if limits.pools else None
    pools = []
    for number, capacity in enumerate(capacities):
        # On some misses, the plan has everything in the first pool.
        tensors = plan.sizes[number] if number < len(plan.sizes) else 0
        state = plan.state_size if number == home else 0
        reserve = limits.reserve if number == 0 else 0
        pools.append(Pool(capacity=capacity, parts=parts_of(tensors, state=state, reserve=reserve)))
    return tuple(pools)
