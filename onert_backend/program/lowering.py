"""From a Program to a Problem of integers, and from offsets back to a model's plan."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from onert_backend._values import format_bytes
from onert_backend.errors import InvalidInputError
from onert_backend.planning.plan import Plan
from onert_backend.planning.problem import MAX_BYTES, Problem
from onert_backend.planning.sections import timeline_of
from onert_backend.program.footprint import Footprint, Piece, footprints_of, padded, pieces_of
from onert_backend.program.model_plan import ModelPlan, Place, view_of
from onert_backend.program.passes.alias import alias
from onert_backend.program.program import Program, Use, Value
from onert_backend.program.verifier import verify_program


class Lowering:
    """A program's footprints as buffers, each whole for all its life.

    Attributes:
        footprints: One for each buffer of `problem`.
    """

    def __init__(self, program: Program, alignment: int) -> None:
        self.program = program
        self.footprints = list(dict.fromkeys(footprints_of(program).values()))
        if sum(footprint.owner.size for footprint in self.footprints) > MAX_BYTES:
            cause = (
                f"A batch of {program.batch:,} is too large" if program.batch else "It is too large"
            )
            raise InvalidInputError(
                f"{cause}: the tensors pass the limit of {format_bytes(MAX_BYTES)}."
            )
        self.problem = Problem(
            [footprint.first for footprint in self.footprints],
            [footprint.last + 1 for footprint in self.footprints],
            [padded(footprint.owner.size, alignment) for footprint in self.footprints],
            ids=_distinct_ids(footprint.owner.name for footprint in self.footprints),
            alignment=alignment,
        )

    @property
    def peak(self) -> int:
        """The most bytes live at one time."""
        return timeline_of(self.problem).buffers.peak()

    def placed(self, plan: Plan) -> ModelPlan:
        """Return the model's plan, given one for the problem."""
        places = {
            value: Place(buffer, offset + start)
            for buffer, offset in enumerate(plan.offsets.tolist())
            for value, start in self.footprints[buffer].members.items()
        }
        return view_of(self.program, plan, places)

    def addresses(self, offsets: Iterable[int]) -> dict[Value, int]:
        """Return where each value lies, given where each buffer does."""
        return {
            value: offset + start
            for footprint, offset in zip(self.footprints, offsets, strict=True)
            for value, start in footprint.members.items()
        }


def plan_at(
    program: Program, addresses: Mapping[Value, int], *, alignment: int, planner: str
) -> ModelPlan:
    """Return the plan that some addresses make, whoever chose them, or raise PlanError.

    Its buffers are the pieces of the footprints, so no two collide even where tensors overlap.
    """
    verify_program(program, addresses)
    program = alias(replace(program, overlaps=()), addresses)
    footprints = footprints_of(program)
    _hand_over(program, footprints, addresses, alignment)

    buffers: list[Piece] = []
    names = []
    offsets: list[int] = []
    places: dict[Value, Place] = {}
    for footprint in dict.fromkeys(footprints.values()):
        owner = footprint.owner
        pieces = pieces_of(footprint.uses, alignment)
        for value, start in footprint.members.items():
            before = sum(piece.start <= start for piece in pieces) - 1
            places[value] = Place(len(offsets) + before, addresses[value])
        buffers += pieces
        for piece in pieces:
            offsets.append(addresses[owner] + piece.start)
            names.append(f"{owner.name} [from byte {piece.start:,}]" if piece.start else owner.name)
    problem = Problem(
        [piece.first for piece in buffers],
        [piece.last + 1 for piece in buffers],
        [piece.end - piece.start for piece in buffers],
        ids=_distinct_ids(names),
        alignment=alignment,
    )
    return view_of(program, Plan(problem, offsets, planner=planner), places)


def _hand_over(
    program: Program,
    footprints: Mapping[Value, Footprint],
    addresses: Mapping[Value, int],
    alignment: int,
) -> None:
    """Where a result overlaps its input, give the shared bytes to the result for that one time."""
    for time, instruction in enumerate(program.instructions):
        source = instruction.source
        result = instruction.result
        if source is None or result is None or footprints[source] is footprints[result]:
            continue
        footprint = footprints[source]
        covered_end = (
            addresses[result] + padded(result.size, alignment) - addresses[footprint.owner]
        )
        if addresses[result] <= addresses[source] < addresses[result] + result.size:
            now = [use for use in footprint.uses if use.time == time]
            footprint.uses = [use for use in footprint.uses if use.time != time]
            footprint.uses += [use._replace(time=time - 1) for use in now]
            footprint.uses += [
                Use(time, max(use.start, covered_end), use.end)
                for use in now
                if covered_end < use.end
            ]


def _distinct_ids(names: Iterable[str]) -> list[str]:
    """Make ids of names, which a file may repeat or leave empty."""
    ids: dict[str, None] = {}
    for position, name in enumerate(names):
        while not name or name in ids:
            name += f"#{position}"
        ids[name] = None
    return list(ids)
