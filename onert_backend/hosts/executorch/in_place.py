"""Finding the outputs that may overwrite an input.

ExecuTorch's verifier exempts such pairs, so every condition here is needed for a right result.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from executorch.exir.memory_planning import get_node_tensor_specs

# Operators whose output value i needs only value i of a positional input of the same shape.
_ELEMENTWISE = """
    abs add clamp cos div elu erf exp gelu hardtanh leaky_relu log maximum minimum mul neg pow
    reciprocal relu rsqrt sigmoid sin sqrt sub tanh
"""
_OVERWRITABLE_INPUTS = {
    **{f"aten::{name}": 2 for name in _ELEMENTWISE.split()},
    "aten::_native_batch_norm_legit_no_training": 1,
}


def find_overwrites(graph_module: Any, specs: Sequence[Any]) -> dict[Any, Any]:
    """Return, for each output that can be written in place, the input that it takes over."""
    nodes = list(graph_module.graph.nodes)
    # The caller owns a graph's inputs, and someone else has arranged any shared storage.
    inputs = (get_node_tensor_specs(node) for node in nodes if node.op == "placeholder")
    sharing = ((spec, spec.storage_base) for spec in specs if spec.storage_base is not None)
    free = set(specs).difference(*inputs, *sharing)

    overwrites = {}
    for time, node in enumerate(nodes):
        for output, source in _candidates(node):
            # A view counts as its base here, so the base's lifetime covers all its views.
            if {output, source} <= free and source.lifetime[1] == time and output is not source:
                overwrites[output] = source
                break
    return overwrites


def _candidates(node: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the first output with each input whose values lie exactly under its own."""
    schema = getattr(node.target, "_schema", None) if node.op == "call_function" else None
    count = _OVERWRITABLE_INPUTS.get(schema.name, 0) if schema else 0
    outputs: Sequence[Any] = get_node_tensor_specs(node) if count else ()
    for argument in node.args[:count] if outputs else ():
        seen = getattr(argument, "meta", {}).get("spec")  # as the operator sees it, maybe a view
        if hasattr(seen, "shape") and _form(seen) == _form(outputs[0]):
            [stored] = get_node_tensor_specs(argument)
            if stored.is_static_shape_tensor and _place(stored) == _place(outputs[0]):
                yield outputs[0], stored


def _form(spec: Any) -> tuple[Any, ...]:
    return spec.dtype, list(spec.shape), list(spec.stride), spec.is_static_shape_tensor


def _place(spec: Any) -> tuple[int, int]:
    return spec.mem_id or 1, spec.allocated_memory
