"""Our own entry in a model's metadata, which says what its offline plan was made for."""

import json
from dataclasses import asdict, dataclass, replace

from onert_backend import Graph, InvalidInputError
from onert_backend_tflm.builds import find_build

RECORD = "onert-backend"
_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Record:
    """What `optimize` did to a model.

    Attributes:
        target: The name of the one that the plan was made for, if one was given.
        keep_inputs: Whether the plan keeps the inputs.
        extra_work: The share of arithmetic that tiling added. None if the model is not tiled.
    """

    target: str | None
    keep_inputs: bool = False
    extra_work: float | None = None


def read_record(graph: Graph) -> Record | None:
    """Return a model's record, if it has one."""
    if RECORD not in graph.metadata:
        return None
    try:
        fields = json.loads(graph.metadata[RECORD])
        version = fields.pop("version")
        if version == _VERSION:
            record = Record(**fields)
            return replace(record, target=record.target and find_build(record.target).name)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InvalidInputError(f'The model\'s "{RECORD}" metadata is damaged.') from None
    raise InvalidInputError(
        f'The model\'s "{RECORD}" metadata has version {version!r}. Upgrade onert-backend.'
    )


def with_record(graph: Graph, record: Record | None) -> Graph:
    """Return the graph with this record in its metadata, or with none."""
    metadata = {name: entry for name, entry in graph.metadata.items() if name != RECORD}
    if record is not None:
        metadata[RECORD] = json.dumps({"version": _VERSION, **asdict(record)}).encode()
    return replace(graph, metadata=metadata)
