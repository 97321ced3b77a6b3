"""Asking onnx and onnxruntime about one node at a time, as a model of its own."""

from collections.abc import Hashable, Sequence
from typing import Any, cast

import onnx
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from onert_backend.formats.onnx.facts import Dim, Dims, MismatchError, NodeCall, TensorFact, fact_of

_IR_VERSION = 10  # The one-node models need nothing newer, and any onnxruntime opens it.
_FATAL_ONLY = 4  # onnxruntime's level of logging
_OPSET_FOR_SHAPE = 21
_MISMATCH = "[ShapeInferenceError]"
_RUNTIME_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")


class Libraries:
    """The libraries' answers for one model. A question that repeats is asked once."""

    def __init__(self, versions: dict[str, int]) -> None:
        self._versions = versions
        self._inferred: dict[Hashable, list[TensorFact]] = {}
        self._evaluators: dict[bytes, ReferenceEvaluator] = {}

    def infer(self, call: NodeCall) -> list[TensorFact]:
        """Return the type and shape of each output, as far as a library can tell them."""
        node = _anonymous(call.node)
        key = node.SerializeToString(), *map(_signature, call.given)
        if key not in self._inferred:
            self._inferred[key] = self._infer(node, call.given)
        return self._inferred[key]

    def evaluate(self, call: NodeCall, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """Run a node on one array for each input that it is given. Return its named outputs."""
        node = _anonymous(call.node)
        key = node.SerializeToString()
        if key not in self._evaluators:
            # Given a bare node, the evaluator would take it to be of the newest operator set.
            graph = onnx.GraphProto(node=[node])
            self._evaluators[key] = ReferenceEvaluator(graph, opsets=self._versions)
        feeds = dict(zip(filter(None, node.input), arrays, strict=True))
        results = self._evaluators[key].run(list(filter(None, node.output)), feeds)
        return cast(list[NDArray[Any]], results)

    def _infer(self, node: onnx.NodeProto, inputs: list[TensorFact]) -> list[TensorFact]:
        if all(fact.is_exact for fact in inputs):
            return list(map(fact_of, self._types(node, inputs, at_bounds=True)))
        # With names in place of the bounds, a dimension that still comes out as a number is exact.
        named = self._types(node, inputs, at_bounds=False)
        try:
            largest = list(map(fact_of, self._types(node, inputs, at_bounds=True)))
        except MismatchError:  # Two bounds on one dimension need not agree.
            largest = [TensorFact()] * len(named)
        return list(map(_bounded, named, largest))

    def _types(
        self, node: onnx.NodeProto, inputs: list[TensorFact], *, at_bounds: bool
    ) -> list[onnx.TypeProto]:
        model = onnx.ModelProto(ir_version=_IR_VERSION)
        model.opset_import.add(domain=node.domain, version=self._versions[node.domain])
        model.graph.name = "node"
        model.graph.node.append(node)
        for name, fact in zip(filter(None, node.input), inputs, strict=True):
            if (value := _deciding_value(fact)) is not None:
                model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
            else:
                shape = [a.size if a.exact or at_bounds else str(a.size) for a in fact.dims]
                info = onnx.helper.make_tensor_value_info(name, fact.element, shape)
                model.graph.input.append(info)
        for name in filter(None, node.output):
            model.graph.output.add(name=name)
        is_standard = onnx.defs.has(node.op_type, self._versions[node.domain], node.domain)
        found = _ask_onnx(model) if is_standard else _ask_onnxruntime(model)
        return [found.get(name, onnx.TypeProto()) for name in node.output]


def _ask_onnx(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    try:
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        raise MismatchError(str(error).rpartition("Error] ")[2].strip()) from None
    return {info.name: info.type for info in inferred.graph.output}


def _ask_onnxruntime(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """Load the model and stop there: no kernel is made, so those for GPUs alone work too."""
    node = model.graph.node[0]
    if node.domain not in _RUNTIME_DOMAINS:
        return {}
    # It shows an unknown rank as it shows a scalar. The length of a Shape tells them apart.
    names = list(filter(None, node.output))
    if node.domain:
        model.opset_import.add(domain="", version=_OPSET_FOR_SHAPE)
    for name in names:
        model.graph.node.add(op_type="Shape", input=[name], output=[f"shape of {name}"])
        model.graph.output.add(name=f"shape of {name}")
    options = runtime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = 1
    try:
        session = runtime.InferenceSession(options, model.SerializeToString(), False, False)
    except (runtime.Fail, runtime.InvalidGraph, runtime.InvalidArgument) as error:
        if _MISMATCH in str(error):
            raise MismatchError(str(error).rpartition(_MISMATCH)[2].strip()) from None
        return {}  # It is somebody else's operator, or from another version.
    outputs = {output.name: output for output in session.outputs_meta}
    found = {}
    for name in (name for name in names if outputs[name].type.startswith("tensor(")):
        element = outputs[name].type.removeprefix("tensor(").removesuffix(")").upper()
        has_rank = outputs[f"shape of {name}"].shape == [len(outputs[name].shape)]
        found[name] = onnx.helper.make_tensor_type_proto(
            onnx.TensorProto.DataType.Value(element), outputs[name].shape if has_rank else None
        )
    return found


def _bounded(named: onnx.TypeProto, largest: TensorFact) -> TensorFact:
    """Join an output's type, where each bound was a name, with its shape at the bounds."""
    fact = fact_of(named)
    if fact.axes is None:
        loose = largest.axes and tuple(Dim(axis.size, exact=False) for axis in largest.axes)
        return TensorFact(fact.element, loose, kind=fact.kind)
    sizes: Dims = largest.axes or fact.axes
    axes = []
    for axis, most, dimension in zip(fact.axes, sizes, named.tensor_type.shape.dim, strict=True):
        is_an_inputs = dimension.dim_param.isdecimal() and most.size is None
        bound = int(dimension.dim_param) if is_an_inputs else most.size
        axes.append(axis if axis.exact else Dim(bound, exact=False))
    return TensorFact(fact.element, tuple(axes))


def _anonymous(node: onnx.NodeProto) -> onnx.NodeProto:
    """Return a copy that is the same for every node that does the same."""
    return onnx.NodeProto(
        op_type=node.op_type,
        domain=node.domain,
        attribute=node.attribute,
        input=[name and f"in{slot}" for slot, name in enumerate(node.input)],
        output=[name and f"out{slot}" for slot, name in enumerate(node.output)],
    )


def _deciding_value(fact: TensorFact) -> NDArray[Any] | None:
    """Return the values of a number or a list. No operator takes its shape from a matrix."""
    return fact.value if len(fact.dims) <= 1 else None


def _signature(fact: TensorFact) -> Hashable:
    value = _deciding_value(fact)
    return fact.element, fact.axes, None if value is None else value.tobytes()
