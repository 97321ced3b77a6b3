"""The shapes of an ONNX model's tensors, from the inference in onnxscript and in onnx.

onnxscript follows shapes that the model computes, but not through If, Loop or Scan. onnx does the
reverse. So they take turns until neither learns more.
"""

import math

import onnx
import onnx_ir as ir
from onnxscript.optimizer import fold_constants

from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.file import MAX_SHAPE_VALUES
from onert_backend.formats.onnx.skeleton import skeleton_of
from onert_backend.formats.onnx.structure import Structure
from onert_backend.ir.graph import Operation

_MAX_ROUNDS = 64  # A round gets past at least one If, Loop or Scan of a chain.

# What models compute shapes with. Others, such as Conv, can be costly even for a small output.
_SHAPE_ARITHMETIC = """
    Abs Add And Cast CastLike Ceil Clip Concat ConstantOfShape Div Equal Expand Flatten Floor Gather
    GatherElements GatherND Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not
    Or Pad Pow Range Reciprocal ReduceMax ReduceMin ReduceProd ReduceSum Relu Reshape Round
    ScatterElements ScatterND Sign Slice Split Sqrt Squeeze Sub Sum Tile Transpose Unsqueeze
    Where Xor
"""
_FOLDED = frozenset(_SHAPE_ARITHMETIC.split())


def has_fixed_shape(value: ir.Value) -> bool:
    """Return whether a value's type and all its dimensions are known."""
    return value.type is not None and _is_fixed(value.shape)


class Shapes:
    """What can be learned of each tensor of a Structure. Building it uses the model up.

    Attributes:
        values: One for each definition, with its type and shape as far as they are known.
        trusted: The tensors whose shapes could not be inferred, and are the file's own.
        never_run: The subgraphs under a branch that a constant condition rules out.
    """

    def __init__(self, model: onnx.ModelProto, structure: Structure) -> None:
        self._structure = structure
        self._model = skeleton_of(model, structure)
        self._graphs = list(self._model.graphs())
        by_name = _values_of(self._model)
        self.values = [by_name[str(position)] for position in range(len(structure.definitions))]
        self.trusted: list[int] = []
        self.never_run: set[int] = set()
        for _ in range(_MAX_ROUNDS):
            before = len(self._unknown())
            self._fold()
            if self._unknown():
                self._infer_whole_model()
            self._fill_gaps()
            if len(self._unknown()) == before:
                self._trust_the_file()
            if len(self._unknown()) in (0, before):
                break

    def _unknown(self) -> list[int]:
        return [
            position
            for position, definition in enumerate(self._structure.definitions)
            if definition.subgraph not in self.never_run
            and not has_fixed_shape(self.values[position])
        ]

    def _fold(self) -> None:
        fold_constants(self._model, onnx_shape_inference=True, should_fold=_may_decide_a_shape)
        # A value that folding replaces hands its name on to its replacement.
        by_name = _values_of(self._model)
        self.values = [by_name.get(value.name or "", value) for value in self.values]
        # Folding an If moves the chosen branch's contents out, and leaves the other whole.
        remaining = set(map(id, self._model.graphs()))
        dropped = (graph for graph in self._graphs if id(graph) not in remaining and graph.outputs)
        self.never_run = {int(str(graph.name)) for graph in dropped}

    def _infer_whole_model(self) -> None:
        # Data propagation stays off: it takes memory for each value of a vector, however long.
        inferred = onnx.shape_inference.infer_shapes(ir.serde.serialize_model(self._model))
        found = _values_of(ir.serde.deserialize_model(inferred))
        for name, value in _values_of(self._model).items():
            if name in found and not has_fixed_shape(value):
                value.type, value.shape = found[name].type, found[name].shape

    def _fill_gaps(self) -> None:
        """Supply the shapes that equal another's, where the libraries do not say so."""
        for subgraph in self._structure.subgraphs:
            for operation in (op for op in subgraph.operations if not op.custom):
                if operation.type == "Dropout":
                    for mask in operation.outputs[1:]:
                        self._copy_shape(operation.inputs[0], mask)
                elif operation.type == "Loop":
                    self._carry_shapes(operation)

    def _carry_shapes(self, loop: Operation) -> None:
        """Suppose that what a Loop carries keeps its first shape, and check it on the body."""
        body = self._structure.subgraphs[loop.bodies[0]]
        for counter_or_condition in (self.values[position] for position in body.inputs[:2]):
            if counter_or_condition.shape is None:
                counter_or_condition.shape = ir.Shape(())
        carried = zip(loop.inputs[2:], body.inputs[2:], body.outputs[1:], strict=False)
        for slot, (first, before, after) in enumerate(carried):
            self._copy_shape(first, before)
            given, returned = self.values[before], self.values[after]
            if not (has_fixed_shape(given) and has_fixed_shape(returned)):
                continue
            if given.shape != returned.shape:
                raise InvalidInputError(
                    f'"{self._structure.definitions[before].name}" goes from {given.shape} to '
                    f"{returned.shape} in one turn of a Loop, so it has no fixed size. "
                    "Export the model with that tensor padded to its largest shape."
                )
            # With an output left out, the positions no longer tell which is which.
            if len(loop.outputs) == len(body.outputs) - 1:
                self._copy_shape(before, loop.outputs[slot])

    def _copy_shape(self, source: int | None, target: int) -> None:
        value = self.values[target]
        if source is None or has_fixed_shape(value) or not has_fixed_shape(self.values[source]):
            return
        value.type, value.shape = value.type or self.values[source].type, self.values[source].shape

    def _trust_the_file(self) -> None:
        for position in self._unknown():
            declared, value = self._structure.definitions[position].declared, self.values[position]
            shape = ir.serde.deserialize_type_proto_for_shape(declared)
            if _is_fixed(shape):
                value.type = value.type or ir.serde.deserialize_type_proto_for_type(declared)
                value.shape = shape
                self.trusted.append(position)


def _is_fixed(shape: ir.Shape | None) -> bool:
    return shape is not None and all(isinstance(size, int) and size >= 0 for size in shape)


def _values_of(model: ir.Model) -> dict[str, ir.Value]:
    values: list[ir.Value] = []
    for graph in model.graphs():
        values += *graph.inputs, *graph.initializers.values()
        values += (output for node in graph for output in node.outputs)
    return {value.name: value for value in values if value.name}


def _may_decide_a_shape(node: ir.Node) -> bool:
    """Return whether to evaluate a node of constants. Its outputs must be known to be small."""
    return (
        not node.domain
        and node.op_type in _FOLDED
        and all(
            output.shape is not None
            and has_fixed_shape(output)
            and math.prod(filter(None, output.shape.numpy())) <= MAX_SHAPE_VALUES
            for output in node.outputs
        )
    )
