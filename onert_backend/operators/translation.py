"""From an operator of any format to its layer. A new format adds its table here."""

from onert_backend.ir.graph import Graph, Operation
from onert_backend.operators import onnx, tflite
from onert_backend.operators.layers import Layer, Literal
from onert_backend.operators.reading import Reading, require
from onert_backend.program.lineage import values_read
from onert_backend.program.rules import Reuse, has_rule, rule_for

LAYERS = tflite.LAYERS | onnx.LAYERS

_SHAPE_TYPES = ("int32", "int64", "bool")
_TAKE_A_SHAPE = ("BROADCAST_TO", "ConstantOfShape", "Expand")  # as views do


def layer_of(graph: Graph, operation: Operation) -> Layer:
    """Return what an operator computes, or raise an UnsupportedError."""
    known = [graph.operands[index].known_values for index in operation.outputs]
    if len(known) == 1 and known[0] is not None:
        return Literal(known[0])
    if _makes_integers(graph, operation) and _only_decides_shapes(graph, operation):
        return Literal()
    is_standard = not operation.custom or has_rule(operation)
    require(is_standard and operation.type in LAYERS, "")
    return LAYERS[operation.type](Reading(graph, operation))


def _makes_integers(graph: Graph, operation: Operation) -> bool:
    """Return whether it only makes integers, from integers and shapes."""
    tensors = (*values_read(operation), *operation.outputs)
    are_integers = all(graph.operands[index].data_type in _SHAPE_TYPES for index in tensors)
    return are_integers and rule_for(operation).pure


def _only_decides_shapes(graph: Graph, operation: Operation) -> bool:
    """Return whether all that follows from its outputs is the shapes of other tensors."""
    following = set(operation.outputs)
    for subgraph in graph.subgraphs:
        for reader in subgraph.operations:
            if following.isdisjoint(reader.given_inputs):
                continue
            if _makes_integers(graph, reader):
                following.update(reader.outputs)
            elif rule_for(reader).reuse is not Reuse.VIEW and reader.type not in _TAKE_A_SHAPE:
                return False
    return all(following.isdisjoint(subgraph.outputs) for subgraph in graph.subgraphs)
