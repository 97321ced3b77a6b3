"""Reading a model, and refusing one that this host cannot run."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import onert_backend as ob
from examples.numpy_host.operators import CEILINGS, OPERATORS, Operator


class Model(NamedTuple):
    graph: ob.Graph
    operators: list[Operator]  # one for each operation of the main subgraph
    constants: dict[int, np.ndarray]  # read-only views of the file, by operand


def read_model(path: str | Path) -> Model:
    """Read a float32 `.tflite` model with one input and one output."""
    graph = ob.load_model(path)
    main = graph.subgraphs[0]
    if (len(main.inputs), len(main.outputs)) != (1, 1):
        raise ob.InvalidInputError(f"{path}: export the model with one input and one output.")
    _check_operations(path, main.operations)
    data, operators, constants = np.memmap(path, mode="r"), [], {}
    for operation in main.operations:
        # All that RESHAPE's second input holds is a shape.
        inputs = operation.given_inputs[: 1 if operation.type == "RESHAPE" else None]
        for index in (*inputs, *operation.outputs):
            operand = graph.operands[index]
            _check_operand(path, operand)
            if operand.role == "constant":
                constants[index] = np.ndarray(operand.shape, "<f4", data, operand.data_offset)
        shapes = [graph.operands[index].shape for index in inputs]
        output = graph.operands[operation.outputs[0]].shape
        operators.append(OPERATORS[operation.type](operation.options, shapes, output))
    return Model(graph, operators, constants)


def _check_operations(path, operations) -> None:
    missing = {op.type for op in operations if op.custom or op.type not in OPERATORS}
    fused = {op.options.get("activation", "NONE") for op in operations}
    missing |= {f"fused {name}" for name in fused - CEILINGS.keys()}
    if missing:
        raise ob.InvalidInputError(
            f"{path}: this host lacks {', '.join(sorted(missing))}. Add to its operators.py, or "
            f"use a model made of {', '.join(OPERATORS)}."
        )


def _check_operand(path, operand) -> None:
    if operand.data_type != "float32":
        raise ob.InvalidInputError(
            f'{path}: "{operand.name}" is {operand.data_type}. Use the model\'s float32 version.'
        )
    stored_whole = operand.data_offset is not None and operand.size == 4 * np.prod(operand.shape)
    if operand.role == "constant" and not stored_whole:
        raise ob.InvalidInputError(
            f'{path}: the file does not hold every value of "{operand.name}". Export the model '
            "with dense weights and folded constants."
        )
