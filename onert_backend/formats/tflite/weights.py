"""A TFLite or circle file with other weights."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.circle import with_new_buffers
from onert_backend.formats.tflite.reader import parse_flatbuffer
from onert_backend.formats.tflite.schema import Vectors, schema_of
from onert_backend.formats.tflite.writer import write_flatbuffer
from onert_backend.ir.graph import Graph, Operand, Operation, Storage
from onert_backend.ir.operand import Resizing, Shape


def with_weights(
    original: bytes, graph: Graph, weights: Mapping[int, bytes], resized: Resizing
) -> bytes:
    """Return a file with new bytes for some of its graph's constants, and none left external.

    A weight with bytes of its own is overwritten where it lies. Any other gets a new buffer:
    converters store equal weights once, and training makes them differ.
    """
    source = parse_flatbuffer(original, graph.format or "tflite")
    external = {
        index: operand.read()
        for index, operand in enumerate(graph.operands)
        if operand.storage is Storage.EXTERNAL
    }
    owners = Counter(operand.data_offset for operand in source.operands)
    data = bytearray(original)
    homeless = {}
    for index, content in {**external, **weights}.items():
        position = _position_in(source, graph.operands[index])
        start = source.operands[position].data_offset
        if start is not None and owners[start] == 1 and index not in resized:
            data[start : start + len(content)] = content
        else:
            homeless[position] = content
    if not homeless:
        return bytes(data)
    rewrite = with_new_buffers if graph.format == "circle" else _rewritten
    return rewrite(bytes(data), source, homeless, resized)


def external_files(data: bytes) -> list[str]:
    """Return the names of the files that a TFLite model keeps weights in."""
    vectors = Vectors(len(data))
    model = schema_of("tflite").Model.GetRootAs(data, 0)
    return [vectors.text(group.Name()) for group in vectors.items(model, "ExternalBufferGroups")]


def _position_in(source: Graph, operand: Operand) -> int:
    if operand.origin is not None:
        position = source.subgraphs[operand.origin.subgraph].operands[operand.origin.position]
        stored = source.operands[position]
        if (stored.shape, stored.size) == (operand.shape, operand.size):
            return position
    raise InvalidInputError(f'The model\'s file has no place for "{operand.name}".')


def _rewritten(
    data: bytes, source: Graph, weights: Mapping[int, bytes], resized: Resizing
) -> bytes:
    operands = list(source.operands)
    for index, sizes in resized.items():
        operands[index] = operands[index].resized(_with_sizes(operands[index].shape, sizes))
    for index, content in weights.items():
        operands[index] = operands[index].holding(content)

    def restated(operation: Operation) -> Operation:
        stated = operation.options.get("new_shape")
        if not stated or operation.outputs[0] not in resized:
            return operation
        return replace(
            operation, options={"new_shape": _with_sizes(stated, resized[operation.outputs[0]])}
        )

    subgraphs = tuple(
        replace(
            sub,
            operations=tuple(
                restated(op) for op in sub.operations if not _is_replaced(op, weights)
            ),
        )
        for sub in source.subgraphs
    )
    graph = replace(source, operands=tuple(operands), subgraphs=subgraphs)
    if not resized:
        return write_flatbuffer(data, graph)
    # The metadata, and any zip of labels after the model, tell of the old tensors.
    stale = dict.fromkeys(source.metadata.keys() - {"min_runtime_version"})
    return write_flatbuffer(data, graph, stale, keeps_appendix=False)


def _with_sizes(shape: Shape, sizes: Mapping[int, int]) -> Shape:
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def _is_replaced(operation: Operation, weights: Mapping[int, bytes]) -> bool:
    """Return whether an operation only computed weights, which the file will now store."""
    stored = [output in weights for output in operation.outputs]
    if any(stored) and not all(stored):
        raise InvalidInputError(
            f"Only some results of a {operation.type} on constants were trained, so it can neither "
            "stay nor go. Save a checkpoint, or export the model with its constants folded."
        )
    return any(stored)
