"""From a Graph, and the TFLite file that it was read from, to a new file."""

from collections.abc import Mapping
from typing import Any

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.prefix import InBody, PrefixedFile
from onert_backend.formats.tflite.reader import parse_flatbuffer
from onert_backend.formats.tflite.schema import Vectors, refusing_damage, schema_of
from onert_backend.formats.tflite.tables import Tables, numbers, with_gaps
from onert_backend.ir.graph import Graph, Role

# These name tensors or operators by position, and would silently corrupt a rewritten model.
_POSITIONAL_METADATA = (
    "OfflineMemoryAllocation",
    "COMPRESSION_METADATA",
    "model_control_dependencies",
)


def write_flatbuffer(
    original: bytes, graph: Graph, metadata: Mapping[str, bytes | None] | None = None
) -> bytes:
    """Return the TFLite file of a graph that was read from `original`, and perhaps rewritten.

    Reading the result gives the same operands and operations in the same positions, with defaults
    for the options that a new operation leaves out. All else in the original is kept, the bytes of
    weights that are no longer used included. Writing what was read from the result changes nothing.

    Args:
        graph: If operands were added or dropped, it must have been `compacted`.
        metadata: Entries to set or replace, or with None to remove. `graph.metadata` is ignored.

    Raises:
        InvalidInputError: If the file is damaged, or something in it would be lost or go stale.
    """
    source, metadata = parse_flatbuffer(original, "tflite"), metadata or {}
    _check_listings(graph, source)
    for name in _POSITIONAL_METADATA:
        if name in source.metadata and name not in metadata and _layout(graph) != _layout(source):
            raise InvalidInputError(
                f'The model cannot be rewritten: its "{name}" holds only for the graph as it is.'
            )
    with refusing_damage("tflite"):
        return _Writer(original, source, graph).write(metadata)


def _check_listings(graph: Graph, source: Graph) -> None:
    """Refuse a graph whose operands the file would number differently."""
    if len(graph.subgraphs) != len(source.subgraphs):
        raise InvalidInputError("Subgraphs cannot be added to a model, or removed from it.")
    listed = [operand for subgraph in graph.subgraphs for operand in subgraph.operands]
    in_order = listed == list(range(len(listed)))
    rest_is_state = all(operand.role is Role.STATE for operand in graph.operands[len(listed) :])
    complete = all(sub.used_tensors.issubset(sub.operands) for sub in graph.subgraphs)
    if not (in_order and rest_is_state and complete):
        raise InvalidInputError("The subgraphs do not list their operands. Use compacted(graph).")


def _layout(graph: Graph) -> object:
    operations = (operation for subgraph in graph.subgraphs for operation in subgraph.operations)
    wiring = [(op.type, op.inputs, op.outputs, op.options) for op in operations]
    return wiring, [operand.size for operand in graph.operands]


class _Writer:
    def __init__(self, original: bytes, source: Graph, graph: Graph) -> None:
        self._graph, self._schema = graph, schema_of("tflite")
        self._file, self._vectors = PrefixedFile(original), Vectors(len(original))
        self._tables = Tables(self._file, source, self._vectors)

    def write(self, metadata: Mapping[str, bytes | None]) -> bytes:
        old = self._file.model
        self._file.require_known(old)
        moves = [self._moves(index) for index in range(len(self._graph.subgraphs))]
        signatures = self._vectors.items(old, "SignatureDefs")
        model = self._schema.ModelT(
            version=old.Version(),
            description=old.Description(),
            subgraphs=[self._subgraph(index, moved) for index, moved in enumerate(moves)],
            signatureDefs=[self._signature(table, moves) for table in signatures] or None,
            metadata=self._metadata(metadata) or None,
            metadataBuffer=self._vectors.items(old, "MetadataBuffer") or None,
            externalBufferGroups=self._all_kept(old, "ExternalBufferGroups") or None,
            externalBuffers=self._all_kept(old, "ExternalBuffers") or None,
        )
        model.buffers, model.operatorCodes = self._tables.buffers, self._tables.codes
        return self._file.with_root(model)

    def _all_kept(self, owner: Any, field: str) -> list[Any]:
        return list(map(self._file.kept, self._vectors.items(owner, field)))

    def _moves(self, index: int) -> dict[int, int]:
        """Return the new index of each of a subgraph's old tensors that is still there."""
        subgraph, old = self._graph.subgraphs[index], self._file.model.Subgraphs(index)
        moves: dict[int, int] = {}
        for new, operand in enumerate(subgraph.operands):
            origin = self._graph.operands[operand].origin
            if origin is not None and origin.subgraph == index:
                moves.setdefault(origin.position, new)
        # Whatever has taken the place of an input or an output succeeds it.
        for field, operands in (("Inputs", subgraph.inputs), ("Outputs", subgraph.outputs)):
            stored = [tensor for tensor in numbers(old, field) if tensor != -1]
            if len(stored) == len(operands):
                indices = (operand - subgraph.operands[0] for operand in operands)
                moves.update(zip(stored, indices, strict=True))
        return moves

    def _subgraph(self, index: int, moves: Mapping[int, int]) -> Any:
        subgraph, old = self._graph.subgraphs[index], self._file.model.Subgraphs(index)
        indices = {operand: new for new, operand in enumerate(subgraph.operands)}
        if any(moves.get(tensor) != tensor for tensor in range(old.TensorsLength())):
            self._refuse_block_quantization(old)
        new = self._schema.SubGraphT(
            tensors=[self._tables.tensor(self._graph.operands[i]) for i in subgraph.operands],
            operators=[self._tables.operator(op, indices) for op in subgraph.operations],
            inputs=with_gaps([indices[i] for i in subgraph.inputs], numbers(old, "Inputs")),
            outputs=with_gaps([indices[i] for i in subgraph.outputs], numbers(old, "Outputs")),
            name=old.Name(),
            debugMetadataIndex=old.DebugMetadataIndex(),
        )
        if self._file.in_body(old) and self._is_as_stored(new, old):
            return self._file.kept(old)
        self._file.require_known(old)
        return new

    def _is_as_stored(self, new: Any, old: Any) -> bool:
        return (
            all(isinstance(table, InBody) for table in (*new.tensors, *new.operators))
            and new.tensors == self._all_kept(old, "Tensors")
            and new.operators == self._all_kept(old, "Operators")
            and (new.inputs, new.outputs) == (numbers(old, "Inputs"), numbers(old, "Outputs"))
        )

    def _refuse_block_quantization(self, subgraph: Any) -> None:
        details = self._schema.QuantizationDetails
        for tensor in self._vectors.items(subgraph, "Tensors"):
            table = tensor.Quantization()
            if table and table.DetailsType() not in (details.NONE, details.CustomQuantization):
                raise InvalidInputError(
                    "The model's tensors cannot be renumbered, as its quantization refers to some."
                )

    def _signature(self, table: Any, moves: list[dict[int, int]]) -> Any:
        moved = moves[table.SubgraphIndex()]
        entries = self._vectors.items(table, "Inputs") + self._vectors.items(table, "Outputs")
        for entry in entries:
            if entry.TensorIndex() not in moved:
                raise InvalidInputError(
                    f"A signature names tensor {entry.TensorIndex()}, which is not in the graph."
                )
        if all(moved[entry.TensorIndex()] == entry.TensorIndex() for entry in entries):
            return self._file.kept(table)
        for entry in entries:
            self._file.require_known(entry)
        signature = self._file.editable(table)
        for entry in (*(signature.inputs or ()), *(signature.outputs or ())):
            entry.tensorIndex = moved[entry.tensorIndex]
        return signature

    def _metadata(self, changes: Mapping[str, bytes | None]) -> list[Any]:
        old, entries = self._file.model, []
        contents: dict[str, bytes | None] = {}
        for entry in self._vectors.items(old, "Metadata"):
            name = self._vectors.text(entry.Name())
            if not self._file.in_body(entry):  # It is ours, and its buffer goes with the prefix.
                contents[name] = self._vectors.array(old.Buffers(entry.Buffer()), "Data").tobytes()
            elif name not in changes:
                entries.append(self._file.kept(entry))
        return entries + [
            self._schema.MetadataT(name=name, buffer=self._tables.buffer_with(content))
            for name, content in {**contents, **changes}.items()
            if content is not None
        ]
