import numpy as np
import pytest

from onert_backend.planning.packers import regions
from onert_backend.planning.search import backtracking, state
from onert_backend.planning.sections import timeline_of
from tests.support import random_problem


def attempt(seed, max_steps=2000):
    """Yield the buffers, the state and the outcome at each pause of an attempt at the bound."""
    region = regions.whole(timeline_of(random_problem(60, longest=30)))
    buffers, initial = region.buffers, state.InitialState(region)
    priority = np.random.default_rng(seed).random(len(buffers.size))
    now = initial.start(buffers.peak(), priority, np.ones(buffers.sections), max_steps)
    outcome = backtracking.PAUSED
    while outcome == backtracking.PAUSED:
        pause_at = int(now.counters["work"][0]) + 1
        outcome = backtracking.advance(buffers, initial.index, now, max_steps, pause_at)
        yield buffers, now, outcome


@pytest.mark.parametrize("seed", range(3))
def test_sections_agree_with_the_buffers_after_every_jump_back(seed):
    undone = 0
    for buffers, now, outcome in attempt(seed):
        if outcome != backtracking.PAUSED:
            break
        sections, low = now.sections[:-1], now.buffers["min_offset"]
        section = np.arange(buffers.sections)[:, None]
        waiting = (buffers.start <= section) & (section < buffers.end) & (low != state.PLACED)
        assert (sections["remaining"] == waiting @ buffers.size).all()
        assert (sections["floor"] == np.where(waiting, low, state.PLACED).min(axis=1)).all()
        assert (sections["floor"] == low[sections["lowest"]]).all()
        undone = now.counters[0].steps - now.counters[0].depth
    assert undone > 0


@pytest.mark.parametrize(
    ("limit", "trail"),
    [("_MAX_BUFFER_CHANGES", "buffer_changes"), ("_MAX_SECTION_CHANGES", "section_changes")],
)
def test_full_trail_ends_the_attempt_before_it_overflows(monkeypatch, limit, trail):
    monkeypatch.setattr(state, limit, 100)
    *_, (_, now, outcome) = attempt(seed=0)
    assert outcome == backtracking.GAVE_UP
    assert 0 < now.counters[trail][0] <= 100
