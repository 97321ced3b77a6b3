"""Resolving an ONNX model's scoped names into operations on numbered tensors."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any, TypeAlias

import onnx

from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.file import bodies_of
from onert_backend.formats.onnx.weights import constant_of, storage_of
from onert_backend.ir.graph import Operation, Origin, Storage, Subgraph, check_graph_size

Scope: TypeAlias = ChainMap[str, int]


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What the file says of one tensor.

    Attributes:
        origin: Words for an error message, such as "an output of Conv".
        declared: Its type and shape in the file, which may be empty, partial or out of date.
        initializer: Its position among its graph's dense initializers, if it is one.
    """

    name: str
    origin: str
    subgraph: int
    declared: onnx.TypeProto
    constant: bool = False
    storage: Storage = Storage.NONE
    initializer: int | None = None


class Structure:
    """A model's tensors and subgraphs.

    Bodies may reuse each other's names. So building this renames each tensor and graph of the
    model, in place, to its position here, by which shape inference can then tell them apart.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self.definitions: list[Definition] = []
        self.subgraphs: list[Subgraph] = []
        self._operation_count = 0
        for opset in model.opset_import:
            opset.domain = _domain(opset.domain)
        self._versions = {opset.domain: opset.version for opset in model.opset_import}
        self._add_subgraph(model.graph, ChainMap())

    def _add_subgraph(self, graph: onnx.GraphProto, outer: Scope) -> int:
        index = len(self.subgraphs)
        scope = outer.new_child()
        self.subgraphs.append(Subgraph(operations=(), inputs=(), outputs=()))  # before its bodies
        graph.name = str(index)
        types = {i.name: i.type for i in (*graph.value_info, *graph.output, *graph.input)}

        weights = [(tensor, tensor.dims) for tensor in graph.initializer]
        weights += [(sparse.values, sparse.dims) for sparse in graph.sparse_initializer]
        for position, (tensor, dims) in enumerate(weights):
            is_dense = position < len(graph.initializer)
            weight = Definition(
                name=tensor.name,
                origin="an initializer",
                subgraph=index,
                declared=onnx.helper.make_tensor_type_proto(tensor.data_type, dims),
                constant=True,
                storage=storage_of(tensor if is_dense else None),
                initializer=position if is_dense else None,
            )
            tensor.name = str(self._define(weight, scope))
        weight_names = set(scope.maps[0])
        role = "an input of a body" if index else "an input"
        supplied = [
            Definition(name=info.name, origin=role, subgraph=index, declared=info.type)
            for info in graph.input
            if info.name not in weight_names
        ]
        inputs = tuple(self._define(definition, scope) for definition in supplied)
        operations = tuple(
            self._operation(node, scope, types, Origin(index, position))
            for position, node in enumerate(graph.node)
        )
        outputs = tuple(_find(info.name, scope, "A graph returns") for info in graph.output)
        self.subgraphs[index] = Subgraph(operations=operations, inputs=inputs, outputs=outputs)
        return index

    def _operation(
        self, node: onnx.NodeProto, scope: Scope, types: dict[str, onnx.TypeProto], origin: Origin
    ) -> Operation:
        self._operation_count += 1
        node.domain = _domain(node.domain)
        kind = _text(node.op_type)
        is_standard = self._check_schema(node)
        inputs = [_find(name, scope, f"{kind} reads") if name else None for name in node.input]
        first_inner = len(self.definitions)
        bodies = tuple(self._add_subgraph(body, scope) for body in bodies_of(node))
        captured = dict.fromkeys(i for body in bodies for i in self._reads(body) if i < first_inner)
        results = (
            Definition(
                name=name,
                origin=f"an output of {kind}",
                subgraph=origin.subgraph,
                declared=types.get(name, onnx.TypeProto()),
                storage=storage_of(constant_of(node)),
            )
            for name in filter(None, node.output)
        )
        outputs = tuple(self._define(definition, scope) for definition in results)
        node.input[:] = ["" if position is None else str(position) for position in inputs]
        node.output[:] = [str(scope[name]) if name else "" for name in node.output]
        return Operation(
            type=kind,
            inputs=(*inputs, *captured),
            outputs=outputs,
            bodies=bodies,
            custom=bool(node.domain) or not is_standard or _trains_statistics(node),
            options=_options(node),
            origin=origin,
        )

    def _check_schema(self, node: onnx.NodeProto) -> bool:
        """Return whether ONNX defines an operator. If so check the node, as inference does not."""
        if node.domain not in self._versions:
            raise InvalidInputError(
                f'{node.op_type} is from the domain "{node.domain}", which the model does not '
                "import. The file is truncated or corrupted, so export it again."
            )
        if not onnx.defs.has(node.op_type, self._versions[node.domain], node.domain):
            return False
        # The checker would look for a weight's file, and knows nothing of a body's outer names.
        external = (a.t.data_location == onnx.TensorProto.EXTERNAL for a in node.attribute)
        if not (any(external) or list(bodies_of(node))):
            context = onnx.checker.C.CheckerContext()
            context.ir_version = onnx.IR_VERSION
            context.opset_imports = self._versions
            onnx.checker.check_node(node, context)
        return True

    def _reads(self, index: int) -> list[int]:
        """Return all that a subgraph reads. Its operations already list what theirs capture."""
        body = self.subgraphs[index]
        return [*(i for op in body.operations for i in op.given_inputs), *body.outputs]

    def _define(self, definition: Definition, scope: Scope) -> int:
        if _text(definition.name) in scope.maps[0]:
            raise InvalidInputError(
                f'"{definition.name}" is defined twice. Give each tensor a name of its own.'
            )
        scope[definition.name] = len(self.definitions)
        self.definitions.append(definition)
        check_graph_size(len(self.definitions), self._operation_count)
        return scope[definition.name]


def _options(node: onnx.NodeProto) -> dict[str, Any]:
    """Return the attributes but for graphs and weights. ConstantOfShape's "value" is a number."""
    options: dict[str, Any] = {}
    for attribute in node.attribute:
        if attribute.type in (attribute.FLOAT, attribute.INT, attribute.STRING):
            options[attribute.name] = _plain(onnx.helper.get_attribute_value(attribute))
        elif attribute.type in (attribute.FLOATS, attribute.INTS, attribute.STRINGS):
            options[attribute.name] = tuple(map(_plain, onnx.helper.get_attribute_value(attribute)))
        elif node.op_type == "ConstantOfShape" and not attribute.t.external_data:
            options[attribute.name] = onnx.numpy_helper.to_array(attribute.t).item()
    return options


def _plain(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _find(name: str, scope: Scope, reader: str) -> int:
    if name not in scope:
        raise InvalidInputError(
            f'{reader} "{name}", which nothing before it defines. Either the file is corrupted, '
            "or its nodes need sorting into an order in which they can run."
        )
    return scope[name]


def _text(name: str | bytes) -> str:
    if isinstance(name, bytes):  # Protobuf gives bytes for a string that it cannot decode.
        raise InvalidInputError(f"The file is corrupted: the name {name[:40]!r} is not UTF-8.")
    return name


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else _text(name)


def _trains_statistics(node: onnx.NodeProto) -> bool:
    """Return whether a BatchNormalization reads its whole input for each value that it writes."""
    training = any(a.name == "training_mode" and a.i for a in node.attribute)
    return node.op_type == "BatchNormalization" and (training or any(node.output[1:]))
