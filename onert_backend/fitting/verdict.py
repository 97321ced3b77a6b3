"""The one verdict. The summary, the JSON, the exit status and the report only print it."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from onert_backend.fitting.limits import Limits
from onert_backend.planning.plan import Plan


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


class Section(enum.StrEnum):
    """Where the report shows a fact."""

    ANSWER = "answer"  # on the first screen
    CHANGES = "changes"
    DETAILS = "details"


class Fact(NamedTuple):
    """One row of the summary and of the report. With no label, it continues the row before.

    Attributes:
        explanation: For a newcomer. Only the report has room for it.
    """

    label: str
    text: str
    explanation: str = ""
    section: Section = Section.DETAILS


class Label(NamedTuple):
    """What one buffer holds. Leave out whatever is not known."""

    name: str
    kind: str = "other"  # such as "weights", "optimizer state", "gradients" or "activations"
    shape: tuple[int, ...] | None = None
    data_type: str = ""
    operator: str = ""  # the one that writes it


@dataclass(frozen=True, kw_only=True)
class Details:
    """How a verdict is told. The core prints all this without knowing what it is about.

    Attributes:
        need: A clause, such as "it needs an arena of 1,000 bytes on cortex-m4".
        place: Such as "on cortex-m4" or "in PyTorch". Empty if only tensors are counted.
        caveat: A clause that qualifies the yes or the no.
        figures: More fields for `--json`.
        meanings: What each of the parts holds, where the usual words would be wrong.
        labels: One for each buffer of a plan that has no model behind it, or none.
        steps: For such a plan, the name of each step, by the time at which it begins.
    """

    need: str = ""
    place: str = ""
    is_training: bool = False
    caveat: str = ""
    facts: Sequence[Fact] = ()
    figures: Mapping[str, object] = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)
    labels: Sequence[Label] = ()
    steps: Mapping[int, str] = field(default_factory=dict)


class Pool(NamedTuple):
    """One memory: its capacity as it was given, or None for no limit, and what lies in it."""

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
        if self.capacity is None or "tensors" not in self.parts:
            return None
        return max(0, self.capacity - self.size + self.parts["tensors"])


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit:
    """How many bytes something needs, and whether it fits.

    Attributes:
        parts: The bytes that count against the capacity: "tensors", and any "state", "runtime"
            and "reserve". A host names its own, such as "weights" and "activations".
        plan: The best found, whether or not it fits.
        obstacle: Why it cannot run in any capacity, as a sentence.
        unknown: What else it needs that cannot be counted, as a sentence.
        proven: Whether a miss is certain. If not, a better plan may exist with the same options.
        notes: What was assumed or not counted, as sentences.
        advice: What to try next, the smallest result first. None is sought unless this is a miss,
            or it was asked for.
        name: That of the file, if there was one.
        output: The file that was asked for. It is written only if the verdict is `ok`.
        before: The verdict on the model as it was, if it has been changed.
    """

    parts: Mapping[str, int]
    plan: Plan
    limits: Limits = field(default_factory=Limits)
    obstacle: str | None = None
    unknown: str | None = None
    proven: bool = True
    notes: tuple[str, ...] = ()
    advice: list[Advice] = field(default_factory=list)
    name: str = "The input"
    output: Path | None = None
    before: "Fit | None" = None
    details: Details = field(default_factory=Details)

    @property
    def size(self) -> int:
        """Every byte that counts against the capacity."""
        return sum(self.parts.values())

    @property
    def fits(self) -> bool | None:
        """Yes or no. None with no capacity, or where something that it needs cannot be known."""
        if self.obstacle or any(pool.overflow for pool in self.pools):
            return False
        return True if self.limits.is_set and not self.unknown else None

    @property
    def ok(self) -> bool:
        """Whether nothing stands in the way: it fits, or there was no capacity to fit."""
        return self.fits is not False and not self.unknown

    @property
    def pools(self) -> tuple[Pool, ...]:
        """Each memory and what lies in it. Without pools, there is one that holds all the parts."""
        if not self.limits.pools:
            return (Pool(self.limits.capacity, self.parts),)
        # On some misses, the plan has everything in the first pool.
        sizes = self.plan.sizes + (0,) * len(self.limits.pools)
        contents = [{"tensors": size} for size in sizes]
        beside = {name: n for name, n in self.parts.items() if name not in ("tensors", "reserve")}
        contents[self.limits.home_of(sum(beside.values()))] |= beside
        if self.limits.reserve:
            contents[0]["reserve"] = self.limits.reserve
        return tuple(map(Pool, self.limits.pools, contents))

    @property
    def margin(self) -> int | None:
        """The bytes to spare if it fits, or too many if not. None where they do not decide it."""
        if self.obstacle or self.fits is None:
            return None
        if self.limits.capacity is None:  # One pool's spare bytes are no use to another.
            return sum(pool.overflow for pool in self.pools) or None
        return abs(self.limits.capacity - self.size)

    def __repr__(self) -> str:
        verdict = {True: ", which fits", False: ", which does not fit", None: ""}[self.fits]
        return f"<Fit of {self.size:,} bytes{verdict}>"


def parts_of(tensors: int, *, state: int = 0, runtime: int = 0, reserve: int = 0) -> dict[str, int]:
    """Name the bytes that count. Only the tensors are listed when they take none."""
    others = {"state": state, "runtime": runtime, "reserve": reserve}
    return {"tensors": tensors} | {name: size for name, size in others.items() if size}
