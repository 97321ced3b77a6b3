"""The operators that firmware must add to its MicroMutableOpResolver."""

from typing import NamedTuple

from onert_backend import Graph, Operation
from onert_backend_tflm.builds import KernelSet
from onert_backend_tflm.kernels.custom import DETECTION
from onert_backend_tflm.kernels.needs import kernel_for

_ETHOS_U = "ethos-u"  # The resolver has a method for it, though its memory is the driver's affair.

_IRREGULAR_METHODS = {
    "BATCH_MATMUL": "AddBatchMatMul",
    "CUMSUM": "AddCumSum",
    "PADV2": "AddPadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "AddUnidirectionalSequenceLSTM",
    DETECTION: "AddDetectionPostprocess",
    "TFLM_DECODE": "AddDecode",
}


class Registration(NamedTuple):
    """An operator, and the resolver's method that adds it.

    Attributes:
        method: Such as "AddConv2D". None if there is none: the firmware must then bring a
            custom operator's kernel to `AddCustom`, and a builtin one cannot run.
    """

    operator: str
    method: str | None
    custom: bool


def registrations(graph: Graph) -> tuple[Registration, ...]:
    """Return each operator of any subgraph once, sorted by name."""
    kinds = {(op.type, op.custom): op for sub in graph.subgraphs for op in sub.operations}
    return tuple(
        Registration(name, _method(kinds[name, custom]), custom) for name, custom in sorted(kinds)
    )


def _method(operation: Operation) -> str | None:
    name = operation.type
    if operation.custom and name == _ETHOS_U:
        return "AddEthosU"
    if kernel_for(operation, KernelSet.REFERENCE) is None:
        return None
    if name.startswith("Signal"):
        return "Add" + name.removeprefix("Signal")
    return _IRREGULAR_METHODS.get(name, "Add" + name.title().replace("_", ""))
