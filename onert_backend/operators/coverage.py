"""Naming every operator that a set lacks, and what else to try."""

from collections.abc import Iterable

from onert_backend.discovery import catalog
from onert_backend.errors import BackendUnavailableError, InvalidInputError
from onert_backend.ir.graph import Graph, Operation
from onert_backend.operators.interface import OperatorSet, get_operators
from onert_backend.operators.reading import UnsupportedError


def check_coverage(operators: OperatorSet, graph: Graph, operations: Iterable[Operation]) -> None:
    """Raise an InvalidInputError unless a set has a kernel for each of some operations."""
    operations = list(operations)
    missing = _missing(operators, graph, operations)
    if not missing:
        return
    sentences = [f'The operators "{operators.name}" lack {", ".join(missing)}.']
    for name in sorted(catalog("operator").usable.keys() - {operators.name}):
        try:
            if not _missing(get_operators(name), graph, operations):
                sentences.append(f'The set "{name}" has them all: give --operators {name}.')
        except BackendUnavailableError as error:
            sentences.append(f'The set "{name}" may have them, but cannot start. {error}')
    sentences.append(
        "You can also export the model without them, or give model.run functions of your own."
    )
    raise InvalidInputError(" ".join(sentences))


def _missing(operators: OperatorSet, graph: Graph, operations: list[Operation]) -> list[str]:
    """Return each type that is missing, with the first reason for it."""
    reasons: dict[str, str] = {}
    for operation in operations:
        try:
            operators.kernel_for(graph, operation)
        except UnsupportedError as error:
            reasons.setdefault(operation.type, str(error))
    return [f"{name} ({reason})" if reason else name for name, reason in sorted(reasons.items())]
