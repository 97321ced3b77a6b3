"""Helpers for tests, and plain references that share no code with the package."""

import itertools
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import onert_backend as ob

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_python(code, *arguments, **environment):
    """Run code in a new interpreter, and return what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def problem_of(*rows, **options):
    """Make a problem from (lower, upper, size) rows."""
    return ob.Problem(*zip(*rows, strict=True), **options)


def live_together(problem, a, b):
    return problem.lower[a] < problem.upper[b] and problem.lower[b] < problem.upper[a]


def collisions(problem, offsets):
    """Every pair of buffers that share a byte at some time."""
    return [
        (a, b)
        for a, b in itertools.combinations(range(len(problem)), 2)
        if live_together(problem, a, b)
        and max(offsets[a], offsets[b])
        < min(offsets[a] + problem.size[a], offsets[b] + problem.size[b])
    ]


def assert_safe(problem, offsets):
    assert collisions(problem, offsets) == []
    assert all(offset >= 0 for offset in offsets)
    assert not (np.asarray(offsets, np.int64) % problem.alignment).any()
    assert all(offsets[position] == pin for position, pin in problem.fixed.items())


def peak_live_bytes(problem):
    live = ((problem.lower <= time) & (time < problem.upper) for time in problem.lower)
    return max((int(problem.size[mask].sum()) for mask in live), default=0)


def lowest_gap(problem, placed, buffer):
    """The lowest aligned offset for a buffer, given the {position: offset} already placed."""
    size, alignment, offset = int(problem.size[buffer]), int(problem.alignment[buffer]), 0
    for start, other in sorted((offset, other) for other, offset in placed.items()):
        if size and problem.size[other] and live_together(problem, buffer, other):
            if start >= offset + size:
                break
            offset = max(offset, -(-(start + int(problem.size[other])) // alignment) * alignment)
    return offset


def first_fit(problem, order):
    placed = dict(problem.fixed)
    for buffer in order:
        if buffer not in placed:
            placed[buffer] = lowest_gap(problem, placed, buffer)
    return [placed[buffer] for buffer in range(len(problem))]


@st.composite
def problems(draw, max_buffers=24, constrained=True):
    """Small problems, with empty buffers, negative times, alignments and pins that can be kept."""
    row = st.tuples(st.integers(-8, 24), st.integers(1, 14), st.integers(0, 40))
    rows = draw(st.lists(row, max_size=max_buffers))
    lower, length, size = np.array(rows, np.int64).reshape(-1, 3).T
    if not constrained:
        return ob.Problem(lower, lower + length, size)
    choices = draw(st.sampled_from([[1], [4], [1, 2, 8], [3, 4, 16]]))
    alignment = [draw(st.sampled_from(choices)) for _ in rows]
    pins = {}
    for position in draw(st.sets(st.integers(0, max_buffers), max_size=3)):
        if position < len(rows):
            pins[position] = alignment[position] * draw(st.integers(0, 12))
    problem = ob.Problem(lower, lower + length, size)
    for a, b in collisions(problem, [pins.get(i, 1000 * (i + 1)) for i in range(len(rows))]):
        pins.pop(a, None), pins.pop(b, None)
    return ob.Problem(lower, lower + length, size, alignment=alignment, fixed=pins)


def random_problem(count, seed=0, longest=30, **options):
    rng = np.random.default_rng(seed)
    lower = rng.integers(0, count, count)
    upper = lower + rng.integers(1, longest, count)
    return ob.Problem(lower, upper, rng.integers(1, 5000, count), **options)
