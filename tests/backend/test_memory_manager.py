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


class OneArenaEach(ob.MemoryManager):
    """Gives each tensor apart an arena, as long as its supply lasts."""

    def __init__(self, backend, supply):
        super().__init__(backend)
        self.supply = supply

    def _allocate_apart(self):
        for index in "ab":
            if index not in self.supply:
                raise ob.CapacityError("no more")
            yield index, self.supply[index].buffer(0, 32)


def with_two_apart(manager):
    info = ob.OperandInfo(8, "float32")
    tensors = [manager.add_tensor(index, ob.Tensor(info), apart=index != "c") for index in "abc"]
    for index in "abc":
        manager.start_lifetime(index)
    return tensors


def test_lifetimes_are_half_open_and_an_unreleased_one_lasts_to_the_end(cpu):
    manager = cpu.memory_manager()
    manager.claim_plan("early", 1)
    manager.release_plan("early")
    manager.claim_plan("late", 1)
    manager.claim_plan("weight", 1, persistent=True)
    assert manager.lifetimes == {"early": range(1, 2), "late": range(3, 5), "weight": range(5)}


def test_tensors_apart_stay_out_of_the_plan_and_are_bound_and_freed_with_it(cpu):
    supply = {index: cpu.allocate(32) for index in "ab"}
    manager = OneArenaEach(cpu, supply)
    a, b, c = with_two_apart(manager)
    manager.allocate()
    assert [plan.size for plan in manager.plans] == [32]
    arenas = [tensor.buffer.arena for tensor in (a, b, c)]
    assert arenas[:2] == [supply["a"], supply["b"]]
    manager.deallocate()
    assert all(arena.closed for arena in arenas)


def test_failure_to_allocate_apart_closes_what_was_allocated(cpu):
    manager = OneArenaEach(cpu, {"a": cpu.allocate(32)})
    tensors = with_two_apart(manager)
    with pytest.raises(ob.CapacityError, match="no more"):
        manager.allocate()
    assert manager.supply["a"].closed
    assert not manager.is_allocated
    assert [tensor.buffer for tensor in tensors] == [None] * 3


def test_tensor_apart_needs_a_manager_that_can_place_it(cpu):
    manager = cpu.memory_manager()
    with_two_apart(manager)
    with pytest.raises(ob.StateError, match="no _allocate_apart"):
        manager.allocate()
