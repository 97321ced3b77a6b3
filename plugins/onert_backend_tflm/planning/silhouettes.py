"""A program's buffers as shapes in time and address, which a Problem's rectangles cannot say."""

from collections.abc import Sequence
from typing import NamedTuple

from onert_backend import TensorKind
from onert_backend.targets import Footprint, Lowering, pieces_of
from onert_backend_tflm.builds import ALIGNMENT, aligned


class Part(NamedTuple):
    """The bytes `[start, end)` of a buffer, which live over the times `[lower, upper)`."""

    lower: int
    upper: int
    start: int
    end: int


class Lead(NamedTuple):
    """A buffer may overlap another, if it starts at least `distance` below it."""

    output: int
    input: int
    distance: int


class Silhouette(NamedTuple):
    """One buffer.

    Attributes:
        parts: In order of address. They are all born together.
        outline: Where the runtime, which knows nothing of parts, takes it to be live.
        is_scratch: Whether the runtime places it, and so keeps it off every outline.
    """

    parts: Sequence[Part]
    outline: Sequence[Part]
    is_scratch: bool = False


def silhouettes_of(lowering: Lowering) -> list[Silhouette]:
    """Return one for each buffer."""
    return [
        Silhouette(
            parts=[
                Part(piece.first, piece.last + 1, piece.start, piece.end)
                for piece in pieces_of(footprint.uses, ALIGNMENT)
            ],
            outline=[] if footprint.is_whole else _outline(lowering, footprint),
            is_scratch=footprint.owner.kind is TensorKind.LAYER_SCOPE,
        )
        for footprint in lowering.footprints
    ]


def leads_of(lowering: Lowering) -> list[Lead]:
    """Return the overlaps as distances between buffers. An input may lie inside its own."""
    places = {
        value: (buffer, start)
        for buffer, footprint in enumerate(lowering.footprints)
        for value, start in footprint.members.items()
    }
    leads = []
    for output, source, lead in lowering.program.overlaps:
        buffer, _ = places[output]
        source_buffer, start = places[source]
        leads.append(Lead(buffer, source_buffer, aligned(lead) - start))
    return leads


def _outline(lowering: Lowering, footprint: Footprint) -> list[Part]:
    """Return each member as the runtime sees it: whole, from its first use to its last."""
    outline = []
    for value, start in footprint.members.items():
        uses = lowering.program.uses[value]
        outline.append(Part(uses[0].time, uses[-1].time + 1, start, aligned(start + value.size)))
    return outline
