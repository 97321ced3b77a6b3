"""Finding a model's state: its variable tensors, and the resource variables behind handles."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from onert_backend.ir.graph import Operand, Operation, Role, Subgraph

_Name: TypeAlias = tuple[str, str | None]  # a resource variable's container and shared name

_NEVER_ASSIGNED = Operand(name="", shape=(), data_type="", size=0)


def with_state(
    tensors: Sequence[Operand], subgraphs: Sequence[Subgraph]
) -> tuple[tuple[Operand, ...], tuple[Subgraph, ...]]:
    """Append an operand for each resource variable, and tell each operation its state."""
    names, values = _follow_handles(tensors, subgraphs)
    positions = {name: len(tensors) + k for k, name in enumerate(values)}
    variables = (
        Operand(
            name=f"variable {k}",
            shape=value.shape,
            data_type=value.data_type,
            size=value.size,
            role=Role.STATE,
        )
        for k, value in enumerate(values.values())
    )

    def stateful(operation: Operation) -> Operation:
        used = *operation.given_inputs, *operation.outputs
        state = [index for index in used if tensors[index].role is Role.STATE]
        state += [positions[names[index]] for index in used if index in names]
        return replace(operation, state=tuple(state)) if state else operation

    return (*tensors, *variables), tuple(
        replace(subgraph, operations=tuple(map(stateful, subgraph.operations)))
        for subgraph in subgraphs
    )


def _follow_handles(
    tensors: Sequence[Operand], subgraphs: Sequence[Subgraph]
) -> tuple[dict[int, _Name], dict[_Name, Operand]]:
    """Return each handle's variable, and the largest value that each variable holds."""
    names: dict[int, _Name] = {}
    values: dict[_Name, Operand] = {}
    for operation in (op for sub in subgraphs for op in sub.operations if not op.custom):
        if operation.type == "VAR_HANDLE":
            name = operation.options.get("container") or "", operation.options.get("shared_name")
            values.setdefault(name, _NEVER_ASSIGNED)
            names.update(dict.fromkeys(operation.outputs, name))
        elif operation.type in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
            handle, value = (*operation.given_inputs, *operation.outputs)[:2]
            if handle in names and values[names[handle]].size < tensors[value].size:
                values[names[handle]] = tensors[value]
    return names, values
