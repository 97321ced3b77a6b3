"""From a Graph, and the TFLite file that it was read from, to a new file."""

import copy
from collections.abc import Mapping
from typing import Any

import flatbuffers

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.appendix import with_appendix
from onert_backend.formats.tflite.packing import AlignedBuffer, check_size
from onert_backend.formats.tflite.reader import parse_flatbuffer
from onert_backend.formats.tflite.schema import refusing_damage, schema_of
from onert_backend.formats.tflite.survey import survey
from onert_backend.formats.tflite.tables import Tables, listed, with_gaps
from onert_backend.ir.graph import Graph, Role

# These name tensors or operators by position, and would silently corrupt a rewritten model.
_POSITIONAL_METADATA = (
    "OfflineMemoryAllocation",
    "COMPRESSION_METADATA",
    "model_control_dependencies",
)


def write_flatbuffer(
    original: bytes,
    graph: Graph,
    metadata: Mapping[str, bytes | None] | None = None,
    *,
    keeps_appendix: bool = True,
) -> bytes:
    """Return the TFLite file of a graph that was read from `original`, and perhaps rewritten.

    Reading the result gives the same operands and operations in the same positions, with defaults
    for the options that a new operation leaves out. All else is kept, what follows the model
    included, but for weights and signatures of tensors that are gone. Buffers keep their numbers.

    Args:
        graph: If operands were added or dropped, it must have been `compacted`.
        metadata: Entries to set or replace, or with None to remove. `graph.metadata` is ignored.
        keeps_appendix: Whether to copy what follows the model.

    Raises:
        InvalidInputError: If the file is damaged, or something in it would be lost or go stale.
    """
    changes = metadata or {}
    source = parse_flatbuffer(original, "tflite")
    _check_listings(graph, source)
    for name in _POSITIONAL_METADATA:
        if name in source.metadata and name not in changes and _layout(graph) != _layout(source):
            raise InvalidInputError(
                f'The model cannot be rewritten: its "{name}" holds only for the graph as it is.'
            )
    with refusing_damage("tflite"):
        model, end = _unpacked(original)
        used_before = _used_buffers(model)
        tables = Tables(model, source)
        moves = [_moves(graph, index, old) for index, old in enumerate(model.subgraphs)]
        model.subgraphs = [
            _subgraph(graph, index, old, moves[index], tables)
            for index, old in enumerate(model.subgraphs)
        ]
        model.signatureDefs = _signatures(model, moves) or None
        model.metadata = _metadata(model, changes, tables) or None
        for index in used_before - _used_buffers(model):
            model.buffers[index] = AlignedBuffer(b"")
        packed = _packed(model)
        return with_appendix(packed, original, end) if keeps_appendix else packed


def _unpacked(original: bytes) -> tuple[Any, int]:
    """Return a file's ModelT, with the weights that lay past it taken in, and where they end."""
    end, newer = survey(original)
    if newer:
        raise InvalidInputError(
            f"The model's schema is newer than ours: its {newer} has a field that would be "
            "lost. Upgrade ai-edge-litert."
        )
    model = schema_of("tflite").ModelT.InitFromPackedBuf(original, 0)
    model.operatorCodes = listed(model.operatorCodes)
    buffers = []
    for buffer in listed(model.buffers):
        if buffer.offset > 1:  # 1 is a placeholder.
            buffer.data = memoryview(original)[buffer.offset : buffer.offset + buffer.size]
            end = max(end, buffer.offset + buffer.size)
        buffers.append(AlignedBuffer(b"" if buffer.data is None else memoryview(buffer.data)))
    model.buffers = buffers or [AlignedBuffer(b"")]  # Number 0 stands for no buffer.
    for operator in (each for subgraph in model.subgraphs for each in listed(subgraph.operators)):
        end = max(end, operator.largeCustomOptionsOffset + operator.largeCustomOptionsSize)
    return model, end


def _packed(model: Any) -> bytes:
    weights = sum(len(buffer.content) for buffer in model.buffers)
    check_size(weights)
    builder = flatbuffers.Builder(weights + 2**22)  # Growing would double it.
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(memoryview(builder.Bytes)[builder.Head() :])


def _used_buffers(model: Any) -> set[int]:
    tensors = (tensor for subgraph in model.subgraphs for tensor in listed(subgraph.tensors))
    used = {owner.buffer for owner in (*tensors, *listed(model.metadata))}
    return used.union(listed(model.metadataBuffer)).intersection(range(len(model.buffers)))


def _check_listings(graph: Graph, source: Graph) -> None:
    """Refuse a graph whose operands the file would number differently."""
    if len(graph.subgraphs) != len(source.subgraphs):
        raise InvalidInputError("Subgraphs cannot be added to a model, or removed from it.")
    tensors = [operand for subgraph in graph.subgraphs for operand in subgraph.operands]
    in_order = tensors == list(range(len(tensors)))
    rest_is_state = all(operand.role is Role.STATE for operand in graph.operands[len(tensors) :])
    complete = all(sub.used_tensors.issubset(sub.operands) for sub in graph.subgraphs)
    if not (in_order and rest_is_state and complete):
        raise InvalidInputError("The subgraphs do not list their operands. Use compacted(graph).")


def _layout(graph: Graph) -> object:
    operations = (operation for subgraph in graph.subgraphs for operation in subgraph.operations)
    wiring = [(op.type, op.inputs, op.outputs, op.options) for op in operations]
    return wiring, [operand.size for operand in graph.operands]


def _moves(graph: Graph, index: int, old: Any) -> dict[int, int]:
    """Return the new index of each of a subgraph's old tensors that is still there."""
    subgraph = graph.subgraphs[index]
    moves: dict[int, int] = {}
    for new, operand in enumerate(subgraph.operands):
        origin = graph.operands[operand].origin
        if origin is not None and origin.subgraph == index:
            moves.setdefault(origin.position, new)
    # Whatever has taken the place of an input or an output succeeds it.
    for slots, operands in ((old.inputs, subgraph.inputs), (old.outputs, subgraph.outputs)):
        stored = [tensor for tensor in listed(slots) if tensor != -1]
        if len(stored) == len(operands):
            indices = (operand - subgraph.operands[0] for operand in operands)
            moves.update(zip(stored, indices, strict=True))
    return moves


def _subgraph(graph: Graph, index: int, old: Any, moves: Mapping[int, int], tables: Tables) -> Any:
    subgraph = graph.subgraphs[index]
    tensors = listed(old.tensors)
    is_renumbered = any(moves.get(position) != position for position in range(len(tensors)))
    if is_renumbered and any(map(_names_other_tensors, tensors)):
        raise InvalidInputError(
            "The model's tensors cannot be renumbered, as its quantization refers to some."
        )
    indices = {operand: new for new, operand in enumerate(subgraph.operands)}
    new = copy.copy(old)
    new.tensors = [tables.tensor(graph.operands[operand]) for operand in subgraph.operands]
    new.operators = [tables.operator(operation, indices) for operation in subgraph.operations]
    new.inputs = with_gaps([indices[operand] for operand in subgraph.inputs], old.inputs)
    new.outputs = with_gaps([indices[operand] for operand in subgraph.outputs], old.outputs)
    return new


def _names_other_tensors(tensor: Any) -> bool:
    details = schema_of("tflite").QuantizationDetails
    kind = tensor.quantization.detailsType if tensor.quantization else details.NONE
    return kind not in (details.NONE, details.CustomQuantization)


def _signatures(model: Any, moves: list[dict[int, int]]) -> list[Any]:
    """Return the signatures, renumbered. An entry whose tensor is gone would name another."""

    def renumbered(entries: list[Any] | None, moved: Mapping[int, int]) -> list[Any]:
        kept = [entry for entry in listed(entries) if entry.tensorIndex in moved]
        for entry in kept:
            entry.tensorIndex = moved[entry.tensorIndex]
        return kept

    signatures = [each for each in listed(model.signatureDefs) if each.subgraphIndex < len(moves)]
    for signature in signatures:
        signature.inputs = renumbered(signature.inputs, moves[signature.subgraphIndex])
        signature.outputs = renumbered(signature.outputs, moves[signature.subgraphIndex])
    return signatures


def _metadata(model: Any, changes: Mapping[str, bytes | None], tables: Tables) -> list[Any]:
    replaced = {name.encode() for name in changes}
    kept = [entry for entry in listed(model.metadata) if entry.name not in replaced]
    return kept + [
        schema_of("tflite").MetadataT(name=name, buffer=tables.buffer_with(content))
        for name, content in changes.items()
        if content is not None
    ]
