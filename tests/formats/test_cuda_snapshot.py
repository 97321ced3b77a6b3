"""Snapshots in the format that the docstring of `torch.cuda.memory._snapshot` gives."""

import collections
import gzip
import json
import os
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import onert_backend as ob

MIB = 2**20
BASE = 0x7F00_0000_0000


def event(action, offset, size, frames=()):
    return {"action": action, "addr": BASE + offset, "size": size, "stream": 0, "frames": [*frames]}


def freed(offset, size):
    return [event(action, offset, size) for action in ("free_requested", "free_completed")]


def refused(size):
    return {"action": "oom", "size": size, "stream": 0, "device_free": 1000, "frames": []}


def block(offset, size, state="active_allocated"):
    sizes = {"size": size + -size % 512, "requested_size": size}
    return {"address": BASE + offset, "state": state, "frames": []} | sizes


def segment(*blocks, **more):
    in_use = sum(each["size"] for each in blocks if each["state"] != "inactive")
    sizes = {"total_size": 20 * MIB, "allocated_size": in_use, "active_size": in_use}
    facts = {"address": BASE, "stream": 0, "segment_type": "large", "segment_pool_id": (0, 0)}
    return facts | sizes | {"blocks": [*blocks]} | more


def snapshot(events, *blocks):
    return {"segments": [segment(*blocks)], "device_traces": [events]}


STEP = snapshot(
    [
        event("alloc", MIB, 1000),
        event("alloc", 2 * MIB, 2048),
        *freed(MIB, 1000),
        event("alloc", MIB, 512),
        event("snapshot", 0, 0),
    ],
    block(0, 4096),
    block(MIB, 512),
    block(2 * MIB, 2048),
    block(3 * MIB, 8 * MIB, "inactive"),
)
STEP_PEAK = 4096 + 1024 + 2048


@pytest.fixture
def dump(write):
    return lambda content, name="snapshot.pickle": write(pickle.dumps(content), name)


def said(result):
    return " ".join((result.out + result.err).split())


def test_snapshot_plans_with_its_weights_and_the_allocators_rounding(cli, dump, tmp_path):
    path = dump(STEP)
    facts = json.loads(cli("plan", path, "--json", "-o", tmp_path / "plan.json").out)
    assert (facts["buffers"], facts["size"]) == (4, STEP_PEAK)
    assert not (ob.load_plan(tmp_path / "plan.json").offsets % 512).any()
    weights = ob.read_trace(path)
    assert (weights.ids[0], weights.lower[0]) == ("from before the trace #0", 0)
    statuses = [cli("plan", path, "--capacity", size).status for size in (STEP_PEAK - 1, STEP_PEAK)]
    assert statuses == [1, 0]


@pytest.mark.parametrize(
    ("name", "protocol"), [("s.pkl", 0), ("s.pickle", 2), ("snapshot", 4), ("s.pickle.gz", 5)]
)
def test_name_protocol_and_gzip_make_no_difference(write, name, protocol):
    data = pickle.dumps(STEP, protocol)
    assert ob.fit(write(gzip.compress(data) if "gz" in name else data, name)).size == STEP_PEAK


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 3000)), max_size=30), st.data())
def test_peak_is_that_of_the_events_that_the_ring_buffer_kept(dump, turns, data):
    """Each turn frees a slot that is taken, or else fills it. Only the later ones are recorded."""
    turns = [*turns, (6, 1)]
    first = data.draw(st.integers(0, len(turns) - 1))
    live, events, loads = {}, [], []
    for number, (slot, size) in enumerate(turns):
        if number == first:
            events, loads = [], loads[-1:]
        if slot in live:
            events += freed(slot * MIB, live.pop(slot))
        else:
            live[slot] = size
            events.append(event("alloc", slot * MIB, size))
        loads.append(sum(512 * len(range(0, size, 512)) for size in live.values()))
    blocks = [block(slot * MIB, size) for slot, size in sorted(live.items())]
    assert ob.fit(dump(snapshot(events, *blocks)), planner="greedy").plan.lower_bound == max(loads)


def test_block_that_another_stream_uses_is_taken_until_its_release_is_complete(dump):
    requested, completed = freed(0, 512)
    events = [event("alloc", 0, 512), requested, event("alloc", MIB, 512), completed]
    assert ob.fit(dump(snapshot(events))).size == 1024
    assert ob.fit(dump(snapshot(events[:-1]))).size == 512  # as with `skip_actions`


@pytest.mark.parametrize("state", ["active_awaiting_free", "active_pending_free"])
def test_block_that_waits_to_be_freed_counts(dump, state):
    assert ob.fit(dump(snapshot([event("alloc", 0, 512)], block(MIB, 512, state)))).size == 1024


def test_block_from_after_the_recording_does_not_count_during_it(dump):
    events = [event("alloc", 0, 2048), *freed(0, 2048)]
    assert ob.read_trace(dump(snapshot(events, block(0, 512)))).size.tolist() == [2048, 512]
    assert ob.fit(dump(snapshot(events, block(0, 512)))).size == 2048


def test_blocks_with_no_addresses_lie_end_to_end(dump):
    blocks = [{"size": size, "state": "active_allocated"} for size in (1024, 512)]
    assert ob.fit(dump(snapshot([event("alloc", 1024, 512)], *blocks))).size == 1536


def test_most_that_the_allocator_reserved_is_told(cli, dump):
    grown = [event("segment_alloc", 0, 2 * MIB), event("segment_map", 0, 4 * MIB)]
    shrunk = [event("segment_unmap", 0, 4 * MIB), event("segment_free", 0, 2 * MIB)]
    path = dump(snapshot([*grown, event("alloc", 0, 1), *shrunk]))
    assert f"reserved up to {26 * MIB:,} bytes" in said(cli("plan", path))


def test_refused_request_counts_only_if_it_ended_the_run(cli, dump):
    ended = [event("alloc", 0, 512), refused(MIB), *freed(0, 512)]
    for events, size in [(ended, MIB + 512), ([*ended, event("alloc", 0, 512)], 512)]:
        path = dump(snapshot(events))
        assert ob.fit(path).size == size
        assert ("ended out of memory" in said(cli("plan", path))) == (size > MIB)


def test_snapshot_with_no_history_says_that_it_lacks_the_peak(cli, dump):
    path = dump(snapshot([], block(0, 1024), block(MIB, 512)))
    assert ob.fit(path).size == 1536
    assert "_record_memory_history" in said(cli("plan", path))


def test_snapshot_that_lacks_its_peak_is_never_said_to_fit(dump):
    ended = snapshot([event("alloc", 0, 512), refused(MIB)])
    for content in (ended, snapshot([], block(0, 1024))):
        verdicts = [ob.fit(dump(content), capacity=size).fits for size in ("1GiB", 512)]
        assert verdicts == [None, False]


def test_buffer_is_named_by_its_operator_and_the_users_line(dump):
    rows = [
        ("??", 0, "at::_ops::addmm::call(at::Tensor const&)"),
        ("??", 0, "at::_ops::linear::call(at::Tensor const&)"),
        ("/venv/torch/nn/modules/linear.py", 125, "forward"),
        ("??", 0, "at::_ops::further_out::call()"),
        ("C:\\work\\model.py", 42, "attend"),
        ("/work/train.py", 7, "<module>"),
        ("??", 0, "torch::autograd::generated::MulBackward0::apply(std::vector<at::Tensor>&&)"),
    ]
    frames = [dict(zip(("filename", "line", "name"), row, strict=True)) for row in rows]
    stacks = frames, frames[4:6], frames[6:], frames[2:3], []
    events = [event("alloc", k * MIB, 1, stack) for k, stack in enumerate(stacks)]
    assert ob.read_trace(dump(snapshot(events))).ids == (
        "linear at model.py:42 #0",
        "attend at model.py:42 #1",
        "MulBackward0 #2",
        "forward at linear.py:125 #3",
        "allocation #4",
    )


def test_one_device_is_planned(cli, dump):
    idle = [event("snapshot", 0, 0)]
    second = {
        "segments": [segment(block(0, 1024))],
        "device_traces": [idle, STEP["device_traces"][0]],
    }
    assert ob.fit(dump(second)).size == 1024 + 1024 + 2048
    second["segments"].append(segment(block(0, 512), device=0))
    assert "cuda:0, cuda:1. Choose" in cli("plan", dump(second)).err
    assert ob.fit(dump(second), device="cuda:0").size == 512


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_snapshot_that_names_a_class_or_a_function_is_refused_and_not_run(
    cli, write, tmp_path, protocol
):
    for named in (MakesAFolder(tmp_path / "made"), collections.OrderedDict(), len, dict):
        result = cli("plan", write(pickle.dumps(STEP | {"more": named}, protocol), "s.pickle"))
        assert (result.status, "names no class or function" in said(result)) == (2, True)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([1, 2], "not a snapshot"),
        ({"weights": 1}, "not a snapshot"),
        ({"segments": [], "device_traces": [[]]}, "no memory"),
        ({"segments": 3}, "damaged entry"),
        (snapshot([{"action": "alloc"}]), "damaged entry"),
        (snapshot([event("alloc", 0, -512)]), "damaged entry"),
        (snapshot([event("alloc", 0, 1.5)]), "damaged entry"),
        (snapshot([event("alloc", 0, 1, ["frame"])]), "damaged entry"),
    ],
)
def test_other_pickle_exits_with_2(cli, dump, content, cause):
    result = cli("plan", dump(content))
    assert (result.status, cause in said(result)) == (2, True)


def test_snapshot_that_was_cut_short_is_refused(write):
    data = pickle.dumps(STEP)
    for length in range(0, len(data), 7):
        with pytest.raises(ob.InvalidInputError, match="not a whole snapshot"):
            ob.read_trace(write(data[:length], "s.pickle"))
