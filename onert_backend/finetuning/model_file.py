"""Loading the model to train, and refusing one that the command is not for."""

import zlib
from pathlib import Path

from onert_backend.errors import InvalidInputError
from onert_backend.finetuning.head import write_with_new_head
from onert_backend.formats.models import load_model
from onert_backend.ir.graph import Graph, Operand
from onert_backend.operators.losses import class_axis
from onert_backend.program.batch import stored_batch

_QUANTIZING = "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"


def load_trainable(path: Path, dims: dict[str, int] | None) -> Graph:
    """Return a float model with one input and one output, whose first axes are the batch."""
    graph = load_model(path, dims=dims, batch=1)
    main = graph.subgraphs[0]
    has_scales = any(each.quantization and not each.is_float for each in graph.operands)
    if has_scales or any(operation.type in _QUANTIZING for operation in main.operations):
        raise InvalidInputError(
            f"{path} is quantized. Train its float version, and quantize the result."
        )
    if graph.format == "circle" and any(op.type == "DEQUANTIZE" for op in main.operations):
        raise InvalidInputError(
            f"{path} converts its weights, and has no place for trained ones. Export it in float32."
        )
    if len(main.inputs) != 1 or len(main.outputs) != 1 or graph.state_size:
        raise InvalidInputError(
            f"{path}: train takes a model with one input, one output and no state, and this has "
            f"{len(main.inputs)}, {len(main.outputs)} and {graph.state_size:,} bytes. For any "
            "other, use ob.bind and model.run."
        )
    for operand in (input_of(graph), output_of(graph)):
        if operand.data_type != "float32" or operand.shape[:1] != (stored_batch(graph),):
            raise InvalidInputError(
                f'{path}: "{operand.name}" is {operand.data_type}{list(operand.shape)}. The input '
                "and the output must be float32, with the batch as their first axis."
            )
    return graph


def input_of(graph: Graph) -> Operand:
    return graph.operands[graph.subgraphs[0].inputs[0]]


def output_of(graph: Graph) -> Operand:
    return graph.operands[graph.subgraphs[0].outputs[0]]


def with_new_head(
    graph: Graph, classes: int, seed: int, folder: Path, dims: dict[str, int] | None
) -> Graph:
    """Write a copy with a new last layer into a folder, and read that, which also checks it."""
    path = folder / f"with_new_head.{graph.format}"
    write_with_new_head(graph, classes, seed, path)
    try:
        copy = load_trainable(path, dims)
        if output_of(copy).shape[class_axis(copy)] != classes:
            raise InvalidInputError(f"its output has the shape {output_of(copy).shape}")
    except InvalidInputError as error:
        cause = str(error).removeprefix(f"{path}: ").rstrip(".")
        raise InvalidInputError(
            f"What follows the model's last layer holds it to its old classes ({cause}). Export "
            "the model with the head that you need."
        ) from None
    return copy


def checksum_of(graph: Graph) -> int:
    """Return a checksum of a model's operators and constants."""
    operations = [(op.type, op.inputs, op.options) for op in graph.subgraphs[0].operations]
    checksum = zlib.crc32(repr(operations).encode())
    for operand in graph.operands:
        if operand.content is not None:
            checksum = zlib.crc32(operand.read(), checksum)
    return checksum
