"""What a host knows of a trace that it recorded, beyond the sizes and the lifetimes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Label(NamedTuple):
    """What one buffer holds. Leave out whatever is not known."""

    name: str
    kind: str = "other"  # such as "weights", "optimizer state", "gradients" or "activations"
    shape: tuple[int, ...] | None = None
    data_type: str = ""
    operator: str = ""  # the one that writes it


@dataclass(frozen=True, kw_only=True)
class Recording:
    """Names for the buffers and the times of a plan that has no model behind it.

    Attributes:
        host: The runtime that it was recorded in, such as "PyTorch".
        labels: One for each buffer of the plan's problem.
        steps: The name of each step, by the time at which it begins. It lasts until the next.
        meanings: What each of the verdict's parts holds, where the usual words would be wrong.
    """

    host: str
    labels: Sequence[Label]
    steps: Mapping[int, str] = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)
