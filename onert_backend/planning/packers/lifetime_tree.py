"""A k-d tree of buffers by start and end, which finds the best-ranked one inside some sections.

1. The leaves are in Z-order of (start, end), so buffers with like lifetimes are neighbours.
2. Each node sums up the buffers under it that have not been removed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onert_backend._values import Int64Array
from onert_backend.jit import step
from onert_backend.planning.sections import Buffers

NO_RANK = np.iinfo(np.int32).max
ROOT = 1  # The children of node k are 2k and 2k + 1.


class LifetimeTree(NamedTuple):
    """The buffers that are still to be placed."""

    best_rank: NDArray[np.int32]  # under each node, or NO_RANK
    latest_start: NDArray[np.int32]
    earliest_end: NDArray[np.int32]
    by_rank: Int64Array
    leaf: Int64Array  # of each buffer
    stack: Int64Array  # scratch for a walk of the tree


def leaves_of(buffers: Buffers) -> Int64Array:
    """Return each buffer's leaf (1)."""
    count = len(buffers.size)
    z_order = _spread_bits(buffers.start) << 1 | _spread_bits(buffers.end)
    leaf = np.empty(count, np.int64)
    leaf[np.argsort(z_order)] = np.arange(_width(count), _width(count) + count)
    return leaf


def empty_tree(leaf: Int64Array, by_rank: Int64Array) -> LifetimeTree:
    """Return a tree for the buffers in `by_rank`, which `fill` then enters."""
    nodes = 2 * _width(len(leaf))
    return LifetimeTree(
        best_rank=np.full(nodes, NO_RANK, np.int32),
        latest_start=np.full(nodes, -1, np.int32),
        earliest_end=np.full(nodes, NO_RANK, np.int32),
        by_rank=by_rank,
        leaf=leaf,
        stack=np.empty(nodes.bit_length(), np.int64),
    )


def _width(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _spread_bits(values: Int64Array) -> Int64Array:
    """Move bit k to bit 2k. Two spread numbers interleave into a place on the Z-order curve."""
    values = (values | values << 16) & 0x0000FFFF0000FFFF
    values = (values | values << 8) & 0x00FF00FF00FF00FF
    values = (values | values << 4) & 0x0F0F0F0F0F0F0F0F
    values = (values | values << 2) & 0x3333333333333333
    return (values | values << 1) & 0x5555555555555555


@step
def fill(tree: LifetimeTree, buffers: Buffers) -> None:
    for rank in range(len(tree.by_rank)):
        buffer = tree.by_rank[rank]
        _set(tree, tree.leaf[buffer], rank, buffers.start[buffer], buffers.end[buffer])
    for node in range(len(tree.best_rank) // 2 - 1, 0, -1):
        _summarize(tree, node)


@step
def remove(tree: LifetimeTree, buffer: int) -> None:
    node = tree.leaf[buffer]
    _set(tree, node, NO_RANK, -1, NO_RANK)
    while node > ROOT and _summarize(tree, node >> 1):
        node >>= 1


@step
def _set(tree: LifetimeTree, node: int, rank: int, start: int, end: int) -> None:
    tree.best_rank[node] = rank
    tree.latest_start[node], tree.earliest_end[node] = start, end


@step
def _summarize(tree: LifetimeTree, node: int) -> bool:
    """Bring a node up to date with its children (2), and return whether that changed it."""
    left, right = 2 * node, 2 * node + 1
    old = tree.best_rank[node], tree.latest_start[node], tree.earliest_end[node]
    rank = min(tree.best_rank[left], tree.best_rank[right])
    start = max(tree.latest_start[left], tree.latest_start[right])
    end = min(tree.earliest_end[left], tree.earliest_end[right])
    _set(tree, node, rank, start, end)
    return (rank, start, end) != old


@step
def best_inside(tree: LifetimeTree, buffers: Buffers, start: int, end: int) -> int:
    """Return the best rank among the buffers that lie within `[start, end)`, or NO_RANK."""
    best = NO_RANK
    tree.stack[0] = ROOT
    depth = 1
    while depth:
        depth -= 1
        node = tree.stack[depth]
        rank = tree.best_rank[node]
        if rank >= best or all_stick_out(tree, node, start, end):
            continue
        leader = tree.by_rank[rank]
        if buffers.start[leader] >= start and buffers.end[leader] <= end:
            best = rank
        else:
            depth = push_children(tree, node, depth)
    return best


@step
def push_children(tree: LifetimeTree, node: int, depth: int) -> int:
    """Put a node's children on the stack, and return its new depth."""
    # Visit first the child that holds the best rank: it may rule its sibling out.
    best_is_right = tree.best_rank[2 * node] != tree.best_rank[node]
    child = 2 * node + best_is_right
    tree.stack[depth] = child ^ 1
    tree.stack[depth + 1] = child
    return depth + 2


@step
def all_stick_out(tree: LifetimeTree, node: int, start: int, end: int) -> bool:
    """Return whether the buffers under a node all start too early, or all end too late."""
    return bool(tree.latest_start[node] < start or tree.earliest_end[node] > end)
