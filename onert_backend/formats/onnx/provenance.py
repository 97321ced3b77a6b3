"""What an export from PyTorch says of its constants. ONNX itself does not mark parameters."""

import re
from typing import NamedTuple

import onnx

from onert_backend.ir.graph import Provenance

# The exporter that is built on torch.export, `dynamo=True`, leaves these in a file's metadata.
_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
_KIND = "pkg.torch.export.graph_signature.InputSpec.kind"
_FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"
_PARAMETER = re.compile(r": PARAMETER target='(.+)'")
_QUOTED = re.compile(r"'([^']+)'")

# The exporter that is built on TorchScript leaves only names. The first that matches counts.
_NAMES = {
    r"onnx::.*": Provenance.FOLDED,
    r".*(running_mean|running_var)": Provenance.BUFFER,
    r".*(weight|bias)(_(ih|hh|hr)_l\d+(_reverse)?)?": Provenance.PARAMETER,
}


class Export(NamedTuple):
    """What is known of the main graph's constants.

    Attributes:
        provenance: By name.
        lost_parameters: Those of the PyTorch model that the file has no trace of.
    """

    provenance: dict[str, Provenance]
    lost_parameters: tuple[str, ...] = ()


def export_of(model: onnx.ModelProto) -> Export:
    """Read a model whose tensors still have their names."""
    if signature := _metadata(model.graph).get(_SIGNATURE):
        return _by_metadata(model.graph, _PARAMETER.findall(signature))
    return Export(_by_name(model.graph) if model.producer_name == "pytorch" else {})


def _by_metadata(graph: onnx.GraphProto, parameters: list[str]) -> Export:
    metadata = {info.name: _metadata(info) for info in (*graph.input, *graph.value_info)}
    provenance = {}
    lost = dict.fromkeys(parameters)
    declared = set(parameters)
    for tensor in graph.initializer:
        told = metadata.get(tensor.name, {})
        sources = _QUOTED.findall(told.get(_FOLDED_FROM, ""))
        if told.get(_KIND) == "PARAMETER":
            provenance[tensor.name] = Provenance.PARAMETER
        elif _KIND in told or (sources and declared.isdisjoint(sources)):
            provenance[tensor.name] = Provenance.BUFFER
        elif sources or max(tensor.dims, default=1) > 1:  # Fusing two layers leaves no metadata.
            provenance[tensor.name] = Provenance.FOLDED
        for name in (tensor.name, *sources):
            lost.pop(name, None)
    return Export(provenance, tuple(lost))


def _by_name(graph: onnx.GraphProto) -> dict[str, Provenance]:
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    provenance = {name: _named(name, rank) for name, rank in ranks.items()}
    for node in graph.node:
        for name in node.output:
            if node.op_type == "Identity" and ranks.keys() & node.input:
                provenance[name] = _named(name, ranks[node.input[0]])
            elif node.op_type == "Constant" and "Constant" in str(name):
                provenance[name] = Provenance.BUFFER
    return provenance


def _named(name: str, rank: int) -> Provenance:
    is_causal_mask = str(name).endswith("bias") and rank > 1  # GPT-2 gave it that name.
    matches = (kind for pattern, kind in _NAMES.items() if re.fullmatch(pattern, str(name)))
    return Provenance.EITHER if is_causal_mask else next(matches, Provenance.EITHER)


def _metadata(owner: onnx.GraphProto | onnx.ValueInfoProto) -> dict[str, str]:
    return {entry.key: str(entry.value) for entry in owner.metadata_props}
