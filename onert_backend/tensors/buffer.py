"""A range of bytes in an arena."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onert_backend.tensors.arena import Arena


class Buffer(NamedTuple):
    """`size` bytes at `offset` in an arena. Get one from `Arena.buffer`, which checks the range."""

    arena: "Arena"
    offset: int
    size: int
