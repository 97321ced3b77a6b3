"""Everything here is judged by the real ExecuTorch runtime."""

import sys
from dataclasses import replace

import pytest
import torch
from executorch.exir.memory_planning import collect_specs_from_nodes
from executorch.exir.pass_base import PassResult
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime

import onert_backend as ob
from examples import torch_models
from examples.export_executorch import arena_sizes, edge_program, lower
from onert_backend.hosts.executorch import memory_planning_pass, planning_pass
from onert_backend.hosts.executorch.program import program_of
from onert_backend.program.program import Alias


def outputs(program, calls):
    method = Runtime.get().load_program(program.buffer).load_method("forward")
    return [[out.numpy().tobytes() for out in method.execute(inputs)] for inputs in calls]


def compare(edge, calls, prepare=lambda planning: planning, passes=(), **options):
    """Check our two plans against the stock one, and return the three programs."""
    plannings = [MemoryPlanningPass(**options)]
    plannings += [memory_planning_pass(in_place=in_place, **options) for in_place in (False, True)]
    stock, *ours = (
        lower(edge, memory_planning_pass=prepare(p), passes=list(passes)) for p in plannings
    )
    expected = outputs(stock, calls)
    assert expected[0] != expected[1]
    for program in ours:
        assert outputs(program, calls) == expected
        assert sum(arena_sizes(program)) <= sum(arena_sizes(stock))
    return stock, *ours


def live_peak(program):
    exported = program.exported_program()
    nodes = exported.graph_module.graph.nodes
    specs = list(collect_specs_from_nodes(nodes, exported.graph_signature, do_assertion=False))
    births = {spec.lifetime[0] for spec in specs}
    return max(
        sum(s.allocated_memory for s in specs if s.lifetime[0] <= t <= s.lifetime[1])
        for t in births
    )


@pytest.mark.parametrize("name", ["MobileNetV2", "BERT", "Llama"])
def test_real_model_gives_the_same_bits_at_the_lower_bound(name):
    torch.manual_seed(0)
    model, calls = (
        torch_models.backbone(name),
        [torch_models.batch_for(name, 1)[:1] for _ in range(2)],
    )
    for norm in (layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
        norm.momentum = 1  # Real statistics keep the signal from fading to nothing.
    with torch.no_grad():
        model(torch_models.batch_for(name, 2)[0])
    stock, ours, in_place = compare(edge_program(model, *calls[0]), calls)
    assert arena_sizes(ours) == [live_peak(ours)]
    assert name != "MobileNetV2" or arena_sizes(in_place)[0] <= 0.7 * arena_sizes(stock)[0]


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(16, 48)
        self.register_buffer("key_cache", torch.randn(8, 16))
        self.register_buffer("value_cache", torch.randn(8, 16))

    def forward(self, x, position):
        query, key, value = self.project(x).chunk(3, -1)
        self.key_cache.index_copy_(0, position, key)
        self.value_cache.index_copy_(0, position, value)
        return torch.softmax(query @ (self.key_cache * 0.25).T, -1) @ self.value_cache + x


@pytest.mark.parametrize("options", [{}, {"alloc_graph_input": False}, {"alignment": 64}])
def test_key_value_cache_lasts_from_call_to_call(options):
    calls = [(torch.randn(1, 16), torch.tensor([position])) for position in range(8)]
    passes = [InitializedMutableBufferPass(["cache"])]
    compare(edge_program(Decoder(), *calls[0]), calls, passes=passes, **options)


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.arange(1.0, 1001.0))
        self.register_buffer("offset", torch.arange(1.0, 1001.0))

    def forward(self, x):
        return self.total.add_(x) + self.offset


@pytest.mark.parametrize("has_names", [False, True])
def test_mutable_buffer_starts_with_its_initial_value(has_names):
    calls = [(torch.randn(1000),) for _ in range(3)]
    edge, model = edge_program(Counter(), *calls[0]), Counter()
    planning = memory_planning_pass()
    program = lower(edge, memory_planning_pass=planning, emit_mutable_buffer_names=has_names)
    assert outputs(program, calls) == [[model(*inputs).numpy().tobytes()] for inputs in calls]


def test_initial_values_can_be_left_out_of_the_file():
    edge = edge_program(Counter(), torch.randn(1000))
    with_values, without = (
        len(lower(edge, memory_planning_pass=memory_planning_pass(**options)).buffer)
        for options in ({}, {"init_mutable_buffers": False})
    )
    assert with_values - without >= 4000


class Branching(torch.nn.Module):
    def forward(self, x):
        def inner(y):
            return torch.cond(y.max() > 3, lambda z: z.tanh() * z, lambda z: z.sin() + z, (y * 2,))

        kept = x.exp()
        chosen = torch.cond(x.sum() > 0, inner, lambda y: (y + 1).relu() * y.cos(), (x + 0.5,))
        return (chosen + kept).sigmoid()


def test_branches_of_cond_keep_clear_of_the_graph_around_them():
    calls = [(torch.randn(6, 5) * 0.1 + shift,) for shift in (-1, 0.3, 3, -2)]
    compare(edge_program(Branching(), *calls[0]), calls)


class Hazards(torch.nn.Module):
    """Each line holds an input that must not be overwritten."""

    def forward(self, x):
        a = x.sin()
        view, b = a.view(-1), a.relu()
        c = x.sum(0) + b
        d = (c > 0) * c.T
        return d.exp(), view.cos(), c, x.neg()


@pytest.fixture
def hazards():
    calls = [(torch.randn(6, 6),) for _ in range(2)]
    return edge_program(Hazards(), *calls[0]), calls


def test_views_broadcasts_and_outputs_are_not_overwritten(hazards):
    compare(*hazards)


def test_wrong_alias_is_caught_by_the_verifier_and_by_comparing_outputs(hazards, monkeypatch):
    def ignore_lifetimes(program):
        values = {value.operand: value for value in program.uses}
        relu = next(node for node in graphs[-1].graph.nodes if "relu" in str(node.target))
        output, source = (owners[-1].index(node.meta["spec"]) for node in (relu, relu.args[0]))
        return replace(program, aliases=(Alias(values[output], values[source]),))

    def noting(graph_module, users):
        graphs.append(graph_module)
        owners.append(list(users))
        return program_of(graph_module, users)

    graphs, owners = [], []
    monkeypatch.setattr(planning_pass, "program_of", noting)
    monkeypatch.setattr(planning_pass, "alias", ignore_lifetimes)
    with pytest.raises(ob.PlanError, match="overwritten"):
        lower(hazards[0], memory_planning_pass=memory_planning_pass(in_place=True))
    monkeypatch.setattr(planning_pass, "verify_program", lambda *_: None)
    wrong = lower(hazards[0], memory_planning_pass=memory_planning_pass(in_place=True))
    assert outputs(wrong, hazards[1]) != outputs(lower(hazards[0]), hazards[1])


def test_memory_ids_and_shared_storage_are_respected(hazards):
    def prepare(planning):
        def run(graph_module) -> PassResult:
            for node in graph_module.graph.nodes:
                if "aten.sin" in str(node.target):
                    node.meta["spec"].mem_id = 3
                if "aten.exp." in str(node.target):
                    node.meta["_share_alloc_with_arg_idx"] = 0
            return planning.run(graph_module)

        return run

    _, ours, _ = compare(*hazards, prepare)
    assert arena_sizes(ours)[1:] == [0, 144]
    nodes = ours.exported_program().graph.nodes
    exp = next(node for node in nodes if "aten.exp." in str(node.target))
    assert exp.meta["spec"].mem_offset == exp.args[0].meta["spec"].mem_offset


def test_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onert_backend.hosts.executorch.planning_pass", None)
    with pytest.raises(ob.BackendUnavailableError, match=r"pip install '.\[executorch\]'"):
        memory_planning_pass()
