"""Searching for an order of operators with a lower peak.

The bytes that are live depend only on the set of operators done, so this is a shortest path over
those sets, searched with a beam. A set is a bit mask, with a bit for each operator that runs.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from onert_backend.ir.graph import Operation
from onert_backend.planning.budget import Deadline, Progress
from onert_backend.program.footprint import padded
from onert_backend.program.passes.alias import possible_aliases
from onert_backend.program.program import Instruction, Program, Value, present
from onert_backend.program.rules import Reuse, has_rule, rule_for

MAX_OPERATIONS = 20_000  # The masks make the cost grow with the square of this.
_WORK = 400_000  # in tensors looked at, spread evenly over the depths
_LEAST_WORK = 16  # at one depth
_MAX_CHOICES = 64  # from one path


def reorder(program: Program, deadline: Deadline, *, in_place: bool, alignment: int) -> Program:
    """Return an inference in the best order found. The caller compares it with the file's own."""
    start, *middle, end = program.instructions
    by_position = itertools.groupby(middle, key=lambda instruction: instruction.position)
    # An operator moves with the bodies that it calls. Other entry points have no position.
    groups = {position: list(group) for position, group in by_position}
    entry_points = groups.pop(None, [])
    calls = [group[0] for group in groups.values()]

    nodes = _nodes(calls, end, in_place, alignment)
    live = sum(padded(value.size, alignment) for value in set(present(start.outputs)))
    positions = [calls[k].position or 0 for k in _Beam(nodes).search(live, deadline)]
    if positions == list(groups):
        return program
    moved = (instruction for position in positions for instruction in groups[position])
    never_run = (position for position in program.order if position not in groups)
    return replace(
        program,
        instructions=(start, *moved, *entry_points, end),
        order=(*never_run, *positions),
    )


@dataclass(eq=False)
class _ViewGroup:
    """An activation, with its views."""

    size: int
    users: int = 0  # It dies once these are done.


@dataclass(kw_only=True)
class _OperatorNode:
    """An operator, as the search sees it."""

    born: int  # the bytes of its outputs
    scratch: int
    touched: tuple[_ViewGroup, ...]
    overwritable: tuple[_ViewGroup, ...]
    needs: int  # all that must come before it
    reads_input: bool
    is_deferred: bool = False  # No input leads to it, so it runs just before it is first needed.
    deferred: int = 0  # the deferred ones that it needs
    waits_for: int = 0  # what it needs, those aside
    followers: list[int] = field(default_factory=list)

    @property
    def least_peak(self) -> int:
        reused = max((tensor.size for tensor in self.overwritable), default=0)
        return sum(tensor.size for tensor in self.touched) + self.scratch - reused


class _BeamPath(NamedTuple):
    """Some operators in an order."""

    peak: int
    live: int
    done: int
    last: int | None  # the operator chosen last
    choices: tuple[int, ...]  # what it was chosen from
    history: "_Link | None"


class _Link(NamedTuple):
    """A linked list of the operators done, the last first, which paths share."""

    node: int
    before: "_Link | None"


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _dependencies(operations: Sequence[Operation]) -> Iterator[int]:
    """Yield what must come before each operation, for its data and for its effects."""
    last_writer: dict[int, int] = {}  # of each operand; any use of state counts as a write
    barrier = 0  # the last operation whose effects are unknown
    since_barrier = 0  # those with effects since then
    for number, operation in enumerate(operations):
        bit = 1 << number
        before = 0
        for operand in (*operation.given_inputs, *operation.state):
            before |= last_writer.get(operand, 0)
        last_writer.update(dict.fromkeys((*operation.outputs, *operation.state), bit))
        if not rule_for(operation).pure:
            before |= barrier
            since_barrier |= bit
            if not (has_rule(operation) and operation.state):
                before |= since_barrier & ~bit  # Its effects are unknown, so it passes no other's.
                barrier = bit
                since_barrier = 0
        yield before


def _nodes(
    calls: list[Instruction], end: Instruction, in_place: bool, alignment: int
) -> list[_OperatorNode]:
    tensors: dict[Value, _ViewGroup] = {}
    written: set[Value] = set()

    def tensor(value: Value) -> _ViewGroup:
        return tensors.setdefault(value, _ViewGroup(padded(value.size, alignment)))

    nodes = []
    needs = _dependencies([call.operation for call in calls if call.operation])
    for number, call in enumerate(calls):
        outputs = list(dict.fromkeys(present(call.outputs)))
        # A view of a part frees its source bit by bit, so here it counts as a copy.
        may_share = in_place and call.access.view_start is None
        bases = [tensor(alias.base) for alias in possible_aliases(call) if may_share]
        if bases and call.access.reuse is Reuse.VIEW:
            tensors[outputs.pop(0)] = bases.pop()
        touched = tuple(dict.fromkeys(map(tensor, present(call.inputs, call.outputs))))
        for each in touched:
            each.users |= 1 << number
        node = _OperatorNode(
            born=sum(tensor(output).size for output in outputs),
            scratch=sum(padded(size, alignment) for size in call.access.scratch),
            touched=touched,
            overwritable=tuple(bases),
            needs=next(needs),
            reads_input=not written.issuperset(present(call.inputs)),
        )
        nodes.append(node)
        written.update(present(call.outputs))
    for value in present(end.inputs):
        tensor(value).users |= 1 << len(calls)  # the caller, who is never done
    _link(nodes)
    return nodes


def _link(nodes: list[_OperatorNode]) -> None:
    """Find the operators to defer, and who follows whom."""
    needed = 0
    for node in nodes:
        needed |= node.needs
    all_deferred = 0
    for number, node in enumerate(nodes):
        for source in _bits(node.needs & all_deferred):
            node.deferred |= nodes[source].deferred | 1 << source
        node.waits_for = node.needs & ~all_deferred
        for before in _bits(node.waits_for):
            nodes[before].followers.append(number)
        is_needed = bool(needed >> number & 1)
        node.is_deferred = is_needed and not node.waits_for and not node.reads_input
        if node.is_deferred:
            all_deferred |= 1 << number


class _Beam:
    """Lengthens the best paths by one operator at a time, within a bound on the work."""

    def __init__(self, nodes: list[_OperatorNode]) -> None:
        self._nodes = nodes
        self._work = 0

    def search(self, live: int, deadline: Deadline) -> list[int]:
        moves = [number for number, node in enumerate(self._nodes) if not node.is_deferred]
        ready = tuple(number for number in moves if not self._nodes[number].waits_for)
        # No order peaks below its largest operation, so lower peaks need not be told apart.
        floor = max((node.least_peak for node in self._nodes), default=0)
        start = _BeamPath(peak=floor, live=live, done=0, last=None, choices=ready, history=None)
        # With little work it finishes one branch at a time, which a wider beam can lose sight of.
        narrow = [start]
        for _ in moves:
            narrow = self._lengthen(narrow, _LEAST_WORK)
        best = narrow[0]

        if moves and best.peak > floor:
            wide = [start]
            allowance = max(_WORK // len(moves), _LEAST_WORK)
            for depth in range(len(moves)):
                if deadline.is_over(Progress(size=best.peak, floor=floor, used=depth / len(moves))):
                    break
                wide = self._lengthen(wide, allowance)
            else:
                best = min(wide[0], best, key=lambda path: path.peak)

        order = []
        history = best.history
        while history:
            number, history = history
            order.append(number)
        return order[::-1]

    def _lengthen(self, beam: list[_BeamPath], allowance: int) -> list[_BeamPath]:
        """Return the paths one operator longer that so much work finds, the best first."""
        max_work = self._work + allowance
        reached: dict[int, _BeamPath] = {}
        for path in beam:
            for longer in self._worth_trying(path, max_work):
                if longer.done not in reached or longer.peak < reached[longer.done].peak:
                    reached[longer.done] = longer
            if self._work >= max_work:
                break
        return sorted(reached.values(), key=lambda path: (path.peak, path.live, path.done))

    def _worth_trying(self, path: _BeamPath, max_work: int) -> list[_BeamPath]:
        """Return the longer paths: just one, if it frees memory and raises no peak."""
        ready = self._ready(path)
        tried = []
        for number in ready[:_MAX_CHOICES]:
            longer = self._move(path, number, ready)
            if longer.peak == path.peak and longer.live < path.live:
                return [longer]
            tried.append(longer)
            if self._work >= max_work:
                break
        return tried

    def _ready(self, path: _BeamPath) -> tuple[int, ...]:
        """Return what can run next. What became ready last comes first, to finish its branch."""
        if path.last is None:
            return path.choices
        followers = self._nodes[path.last].followers
        freed = tuple(k for k in followers if not self._nodes[k].waits_for & ~path.done)
        taken = path.choices.index(path.last)
        self._work += len(followers) + len(path.choices) // 256
        return freed + path.choices[:taken] + path.choices[taken + 1 :]

    def _move(self, path: _BeamPath, chosen: int, choices: tuple[int, ...]) -> _BeamPath:
        peak, live, done, _, _, history = path
        for number in (*_bits(self._nodes[chosen].deferred & ~done), chosen):
            node = self._nodes[number]
            done |= 1 << number
            history = _Link(number, history)
            undone = ~done
            dying = [tensor for tensor in node.touched if not tensor.users & undone]
            reused = next((tensor.size for tensor in node.overwritable if tensor in dying), 0)
            peak = max(peak, live + node.born + node.scratch - reused)
            live += node.born - sum(tensor.size for tensor in dying)
            self._work += max(len(node.touched), 1)
        return _BeamPath(peak, live, done, chosen, choices, history)
