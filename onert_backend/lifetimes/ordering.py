"""Searching for an order of operators with a lower peak.

The bytes that are live depend only on the set of operators done, so this is a shortest path over
those sets, searched with a beam. Sets are bit masks over positions in the main subgraph.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from onert_backend.ir.graph import Graph, Operation, Role
from onert_backend.lifetimes.aliasing import can_overwrite
from onert_backend.lifetimes.inference import is_folded
from onert_backend.program.rules import Reuse, has_rule, rule_for

MAX_OPERATIONS = 20_000  # The masks make the cost grow with the square of this.
_MOVES = 150_000  # in all, spread evenly over the depths


@dataclass(eq=False)
class _Block:
    """An activation, with its views."""

    size: int
    users: int = 0  # It dies once these are done.


class _Node(NamedTuple):
    born: int  # bytes
    touched: tuple[_Block, ...]
    overwritable: tuple[_Block, ...]


class _Path(NamedTuple):
    peak: int
    live: int
    done: int
    ready: int
    trail: Any  # (position, the trail before), or None


def low_peak_order(
    graph: Graph, *, in_place: bool, keep_inputs: bool, alignment: int
) -> tuple[int, ...]:
    """Return the best order found. The caller compares it with the file's own."""
    return _Scheduler(graph, in_place, keep_inputs, alignment).search()


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _dependencies(graph: Graph) -> list[int]:
    """Return what must come before each operation, for its data and for its effects."""
    last_writer: dict[int, int] = {}  # of each operand; any use of state counts as a write
    barrier = since_barrier = 0
    needs = []
    for position, operation in enumerate(graph.subgraphs[0].operations):
        bit, before = 1 << position, 0
        for operand in (*operation.given_inputs, *operation.state):
            before |= last_writer.get(operand, 0)
        last_writer.update(dict.fromkeys((*operation.outputs, *operation.state), bit))
        if not rule_for(operation).pure:
            before |= barrier
            since_barrier |= bit
            if not (has_rule(operation) and operation.state):
                before |= since_barrier & ~bit  # Its effects are unknown, so it passes no other's.
                barrier, since_barrier = bit, 0
        needs.append(before)
    return needs


class _Scheduler:
    def __init__(self, graph: Graph, in_place: bool, keep_inputs: bool, alignment: int) -> None:
        self._graph, self._in_place, self._alignment = graph, in_place, alignment
        main = graph.subgraphs[0]
        self._blocks: dict[int, _Block] = {}
        self._start = sum(self._new_block(i) for i in dict.fromkeys(main.inputs))
        needs = _dependencies(graph)
        self._nodes = [self._node(k, operation) for k, operation in enumerate(main.operations)]
        for operand in main.outputs + main.inputs * keep_inputs:
            if operand in self._blocks:
                self._blocks[operand].users |= 1 << len(needs)  # the caller, who is never done

        # An operation that no input leads to is best run just before the first that needs it.
        needed, self._sources = 0, 0
        for mask in needs:
            needed |= mask
        self._prelude = [0] * len(needs)
        self._waits = [0] * len(needs)
        self._followers = [0] * len(needs)
        for k, operation in enumerate(main.operations):
            for source in _bits(needs[k] & self._sources):
                self._prelude[k] |= self._prelude[source] | 1 << source
            self._waits[k] = needs[k] & ~self._sources
            for before in _bits(self._waits[k]):
                self._followers[before] |= 1 << k
            if (
                not self._waits[k]
                and needed >> k & 1
                and set(main.inputs).isdisjoint(operation.inputs)
            ):
                self._sources |= 1 << k

    def search(self) -> tuple[int, ...]:
        moves = [k for k in range(len(self._nodes)) if not self._sources >> k & 1]
        ready = sum(1 << k for k in moves if not self._waits[k])
        # No order peaks below its largest operation, so lower peaks need not be told apart.
        floor = max((self._least(node) for node in self._nodes), default=0)
        beam = [_Path(floor, self._start, 0, ready, None)]
        for _ in moves:
            reached: dict[int, _Path] = {}
            allowance = max(_MOVES // len(moves), 8)
            for path in beam:
                for k in self._options(path)[:allowance]:
                    longer = self._move(path, k)
                    if longer.done not in reached or longer.peak < reached[longer.done].peak:
                        reached[longer.done] = longer
                    allowance -= 1
                if allowance <= 0:
                    break
            beam = sorted(reached.values(), key=lambda path: path[:3])

        order, trail = [], beam[0].trail
        while trail:
            position, trail = trail
            order.append(position)
        return tuple(reversed(order))

    def _options(self, path: _Path) -> list[int]:
        """Return the moves worth trying: just one, if it frees memory and raises no peak."""
        options = list(_bits(path.ready))[:64]
        for k in options if len(options) > 1 else ():
            longer = self._move(path, k)
            if longer.peak == path.peak and longer.live < path.live:
                return [k]
        return options

    def _move(self, path: _Path, move: int) -> _Path:
        peak, live, done, ready, trail = path
        for k in (*_bits(self._prelude[move] & ~done), move):
            node = self._nodes[k]
            done, trail = done | 1 << k, (k, trail)
            dying = [block for block in node.touched if block.users & done == block.users]
            reused = next((block.size for block in node.overwritable if block in dying), 0)
            peak = max(peak, live + node.born - reused)
            live += node.born - sum(block.size for block in dying)
        ready ^= 1 << move
        for k in _bits(self._followers[move]):
            ready |= (self._waits[k] & done == self._waits[k]) << k
        return _Path(peak, live, done, ready, trail)

    @staticmethod
    def _least(node: _Node) -> int:
        reused = max((block.size for block in node.overwritable), default=0)
        return sum(block.size for block in node.touched) - reused

    def _new_block(self, index: int) -> int:
        """Give an activation its own block, and return its size."""
        operand = self._graph.operands[index]
        if operand.role is not Role.ACTIVATION:
            return 0
        self._blocks[index] = _Block(operand.size + -operand.size % self._alignment)
        return self._blocks[index].size

    def _node(self, position: int, operation: Operation) -> _Node:
        if is_folded(self._graph, operation):
            return _Node(0, (), ())
        operands, blocks, outputs = self._graph.operands, self._blocks, operation.outputs
        reuse = rule_for(operation).reuse if self._in_place and outputs else Reuse.NONE
        sources = {
            Reuse.NONE: (),
            Reuse.VIEW: operation.inputs[:1],
            Reuse.IN_PLACE: operation.inputs,
        }
        hosts = tuple(
            blocks[i]
            for i in sources[reuse]
            if i in blocks and can_overwrite(operands[i], operands[outputs[0]])
        )
        if reuse is Reuse.VIEW and hosts:
            blocks[outputs[0]], outputs, hosts = hosts[0], outputs[1:], ()
        born = sum(self._new_block(output) for output in outputs)
        used = (*operation.given_inputs, *operation.outputs)
        touched = tuple(dict.fromkeys(blocks[i] for i in used if i in blocks))
        for block in touched:
            block.users |= 1 << position
        return _Node(born, touched, hosts)
