import json

import pytest

import onert_backend as ob


def replayed(backend, planner, events):
    manager = backend.memory_manager(planner)
    for verb, *arguments in events:
        (manager.claim_plan if verb == "claim" else manager.release_plan)(*arguments)
    manager.allocate()
    return manager


@pytest.mark.parametrize("model", ["mlperf_resnet_f32", "mlperf_vww_f32"])
def test_offsets_are_those_of_the_real_runtime(shared, cpu, model):
    for recording in json.loads((shared / f"onert/{model}.json").read_text()).values():
        claimed = [event[1] for event in recording["events"] if event[0] == "claim"]
        for ours, theirs in (("bump", "Bump"), ("first_fit", "FirstFit"), ("wic", "WIC")):
            manager = replayed(cpu, ours, recording["events"])
            assert [manager.get_buffer(i).offset for i in claimed] == recording["offsets"][theirs]
            assert manager.capacity == recording["capacity"][theirs]
        auto = replayed(cpu, "auto", recording["events"])
        assert auto.capacity <= min(recording["capacity"].values())


def test_sizes_round_up_and_released_bytes_are_reused(cpu):
    events = [("claim", 0, 1), ("claim", 1, 17), ("release", 0), ("claim", 2, 0), ("claim", 3, 16)]
    manager = replayed(cpu, "first_fit", events)
    assert [manager.get_buffer(i)[1:] for i in range(4)] == [(0, 16), (16, 32), (0, 0), (0, 16)]


def test_capacity_follows_the_claims_before_allocation(cpu):
    manager, capacities = cpu.memory_manager(), []
    for index in range(3):
        capacities.append(manager.capacity)
        manager.claim_plan(index, 32)
    assert capacities == [0, 32, 64]


def test_unknown_planner_is_refused_at_once(cpu):
    with pytest.raises(ob.InvalidInputError, match="first_fit, wic"):
        cpu.memory_manager("FirstFit")


def test_buffer_is_refused_before_allocation_and_after_deallocation(cpu):
    manager = replayed(cpu, "auto", [("claim", 0, 16)])
    stale = manager.get_buffer(0)
    manager.deallocate()
    with pytest.raises(ob.StateError, match="allocate first"):
        manager.get_buffer(0)
    with pytest.raises(ob.StateError, match="closed"):
        ob.Tensor(ob.OperandInfo(4, "int8")).set_buffer(stale)


@pytest.mark.parametrize("planner", ["auto", "wic", "bump"])
def test_arena_past_the_cap_of_the_device_is_split(cpu, planner):
    cpu.max_allocation = 1024
    manager = replayed(cpu, planner, [("claim", i, 400) for i in range(5)])
    buffers = [manager.get_buffer(i) for i in range(5)]
    assert [plan.size for plan in manager.plans] == [800, 800, 400]
    assert len({(buffer.arena, buffer.offset) for buffer in buffers}) == 5
    with pytest.raises(ob.CapacityError, match="caps one allocation"):
        replayed(cpu, planner, [("claim", 0, 1025)])
