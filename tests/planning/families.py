"""Generated problems of any size, of the kinds on which a planner could fall off a cliff."""

import numpy as np

import onert_backend as ob

_ALIGNMENTS = [1, 16, 64, 256, 4096]


def _nested(rng, count):
    """Each buffer outlives all that are born after it, as in a training step."""
    return np.arange(count), 2 * count - np.arange(count)


def _random(rng, count):
    """About 100 buffers are live at a time."""
    lower = rng.integers(0, count, count)
    return lower, lower + rng.integers(1, 200, count)


def _long(rng, count):
    """About a tenth of the buffers are live at a time."""
    lower = rng.integers(0, count, count)
    return lower, lower + rng.integers(1, count // 5, count)


def _stair(rng, count):
    """The buffers die in the order of their births, as in a queue."""
    return np.arange(count), np.arange(count) + 500


LIFETIMES = {"nested": _nested, "random": _random, "long": _long, "stair": _stair}


def plain(lifetimes, count):
    rng = np.random.default_rng(0)
    return ob.Problem(*LIFETIMES[lifetimes](rng, count), rng.integers(1, 4096, count))


def aligned(lifetimes, count):
    """Give each buffer an alignment of its own."""
    problem = plain(lifetimes, count)
    alignment = np.random.default_rng(1).choice(_ALIGNMENTS, count)
    return ob.Problem(problem.lower, problem.upper, problem.size, alignment=alignment)


def pinned(lifetimes, count):
    return pins_from(ob.plan(plain(lifetimes, count), planner="greedy"))


def flipped(lifetimes, count):
    """Take the pins from a plan turned upside down, which no packer of ours would make again."""
    plan = ob.plan(problem := plain(lifetimes, count), planner="greedy")
    return pins_from(ob.Plan(problem, plan.size - plan.offsets - problem.size))


def pins_from(plan):
    """Pin a fifth of the buffers where a plan has them, so that one of its size still exists."""
    problem, count = plan.problem, len(plan.problem)
    chosen = np.random.default_rng(1).choice(count, count // 5, replace=False)
    pins = dict(zip(chosen.tolist(), plan.offsets[chosen].tolist(), strict=True))
    return ob.Problem(problem.lower, problem.upper, problem.size, fixed=pins)


CONSTRAINTS = {"plain": plain, "aligned": aligned, "pinned": pinned, "flipped": flipped}
