"""One memory of an ExecuTorch graph as a Program, so that our passes and our verifier serve it.

ExecuTorch's own verifier exempts an output that lies on its input, so every condition here on what
may be overwritten is needed for a right result.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from executorch.exir.memory import alloc
from executorch.exir.memory_planning import get_node_tensor_specs

from onert_backend.errors import InvalidInputError
from onert_backend.program.program import Access, Instruction, Phase, Program, Value
from onert_backend.program.rules import Reuse

DEFAULT_MEMORY = 1  # Memory 0 is for constants.

# Kernels whose output value i needs only value i of a positional input of the same shape.
_ELEMENTWISE = """
    abs add clamp cos div elu erf exp gelu hardtanh leaky_relu log maximum minimum mul neg pow
    reciprocal relu rsqrt sigmoid sin sqrt sub tanh
"""
_OVERWRITABLE_INPUTS = {
    **{f"aten::{name}": 2 for name in _ELEMENTWISE.split()},
    "aten::_native_batch_norm_legit_no_training": 1,
}


class StorageUser(NamedTuple):
    """A tensor, and where it starts in the storage that ExecuTorch has given it."""

    spec: Any
    start: int


def users_by_memory(specs: Sequence[Any]) -> dict[int, dict[Any, list[StorageUser]]]:
    """Group tensors by memory, and then by the tensor whose storage they use."""
    planned = set(specs)
    memories = defaultdict[int, dict[Any, list[StorageUser]]](dict)
    for spec in specs:
        owner = spec
        start = 0
        for _ in specs:  # A longer chain than this would be a cycle.
            if owner.storage_base is None:
                break
            start += owner.storage_base_offset
            owner = owner.storage_base
        is_inside = 0 <= start <= owner.allocated_memory - spec.allocated_memory
        is_owner = owner in planned and owner.storage_base is None
        if not (is_owner and is_inside and start % spec.alignment == 0):
            raise InvalidInputError(
                f"The storage_base of {spec} must lead to a planned tensor that holds it, aligned."
            )
        memory = DEFAULT_MEMORY if owner.mem_id is None else owner.mem_id
        memories[memory].setdefault(owner, []).append(StorageUser(spec, start))
    return memories


def program_of(graph_module: Any, users: dict[Any, list[StorageUser]]) -> Program:
    """Return an instruction for each node. A value's `operand` is its place in `users`."""
    nodes = list(graph_module.graph.nodes)
    # A node's outputs are born at the `alloc` nodes just before it, so those count as its own time.
    running = [time for time, node in enumerate(nodes) if node.target is not alloc]
    values = {}
    born = defaultdict(list)
    dying = defaultdict(list)
    for number, (owner, group) in enumerate(users.items()):
        value = Value(
            name=str(number),
            operand=number,
            shape=(owner.allocated_memory,),  # `_overwritable` compares the true shapes.
            data_type="uint8",
            size=owner.allocated_memory,
        )
        values[owner] = value
        # A view counts as its base here, so the base's lifetime covers all its views.
        first = bisect_left(running, min(user.spec.lifetime[0] for user in group))
        last = bisect_left(running, max(user.spec.lifetime[1] for user in group))
        born[first].append(value)
        if first < last:
            dying[last].append(value)

    # The caller owns a graph's inputs, and someone else has arranged any shared storage.
    inputs = (get_node_tensor_specs(node) for node in nodes if node.op == "placeholder")
    free = {owner for owner, group in users.items() if len(group) == 1}.difference(*inputs)

    instructions = []
    for time in range(max((*born, *dying)) + 1):
        found = _overwritable(nodes[running[time]]) if time < len(running) else ()
        pairs = [(values[out], values[source]) for out, source in found if {out, source} <= free]
        pairs = [(out, source) for out, source in pairs if source in dying[time]]
        sources = tuple(source for _, source in pairs)
        results = tuple(out for out, _ in pairs[:1])
        instruction = Instruction(
            phase=Phase.FORWARD,
            label=f"node {time}",
            access=Access(Reuse.IN_PLACE if pairs else Reuse.NONE),
            inputs=sources,
            saved=tuple(value for value in dying[time] if value not in sources),
            outputs=tuple(dict.fromkeys((*results, *born[time]))),
        )
        instructions.append(instruction)
    return Program(instructions=tuple(instructions))


def _overwritable(node: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the first output with each input whose values lie exactly under its own."""
    schema = getattr(node.target, "_schema", None) if node.op == "call_function" else None
    count = _OVERWRITABLE_INPUTS.get(schema.name, 0) if schema else 0
    outputs: Sequence[Any] = get_node_tensor_specs(node) if count else ()
    for argument in node.args[:count] if outputs else ():
        seen = getattr(argument, "meta", {}).get("spec")  # as the operator sees it, maybe a view
        if hasattr(seen, "shape") and _form(seen) == _form(outputs[0]):
            [stored] = get_node_tensor_specs(argument)
            if stored.is_static_shape_tensor and stored is not outputs[0]:
                yield outputs[0], stored


def _form(spec: Any) -> tuple[Any, ...]:
    return spec.dtype, list(spec.shape), list(spec.stride), spec.is_static_shape_tensor
