"""Print ExecuTorch's arena for three models, with its own planner and with ours.

From a clone: python -m examples.export_executorch
"""

import copy

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge

from examples import torch_models
from onert_backend.hosts.executorch import memory_planning_pass


def edge_program(model, *inputs):
    return to_edge(torch.export.export(model.eval().requires_grad_(False), inputs))


def lower(edge, **config):
    """Lowering changes the program, so work on a copy."""
    return copy.deepcopy(edge).to_executorch(ExecutorchBackendConfig(**config))


def arena_sizes(program):
    return program.executorch_program.execution_plan[0].non_const_buffer_sizes[1:]


if __name__ == "__main__":
    print("model: greedy, ours, ours with in_place")
    for name in ("MobileNetV2", "BERT", "Llama"):
        edge = edge_program(torch_models.backbone(name), torch_models.batch_for(name, 1)[0])
        ours = (
            lower(edge, memory_planning_pass=memory_planning_pass(in_place=i))
            for i in (False, True)
        )
        print(f"{name}:", ", ".join(f"{sum(arena_sizes(p)):,}" for p in (lower(edge), *ours)))
