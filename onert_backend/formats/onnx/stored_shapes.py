"""The shapes that a file states for computed tensors. They date from the inputs at its export."""

from collections.abc import Mapping, Sequence

from onert_backend.formats.onnx.dims import Dimensions, key_of
from onert_backend.formats.onnx.facts import Dim, Dims, TensorFact, fact_of
from onert_backend.formats.onnx.structure import Definition


def refreshed_shape(
    definition: Definition, inputs: Sequence[tuple[Definition, TensorFact]], dimensions: Dimensions
) -> Dims | None:
    """Return a tensor's stored shape, if it has one, brought up to date with its node's inputs."""
    if (stored := fact_of(definition.declared).axes) is None:
        return None
    named = {key_of(source, k): axis for source, fact in inputs for k, axis in enumerate(fact.dims)}
    changes = _changes(inputs, len(stored), dimensions.batch)
    axes = []
    for k, axis in enumerate(stored):
        if axis.size is not None:
            axes.append(_raised(axis.size, *changes[k]) if k in changes else axis)
        elif (given := dimensions.size_of(definition, k)) is not None:
            axes.append(Dim(given))
        else:
            axes.append(named.get(key_of(definition, k), axis))
    return tuple(axes)


def _changes(
    inputs: Sequence[tuple[Definition, TensorFact]], rank: int, batch: int | None
) -> Mapping[int, tuple[int | None, Dim]]:
    """Return the axes where the first activation differs from the file: as stored, and as it is.

    If the output has another rank, only the first axis is taken to correspond.
    """
    for source, fact in inputs:
        if source.constant or fact.value is not None:
            continue
        actual = fact.dims
        stored = fact_of(source.declared).axes
        if stored is None or len(stored) != len(actual):
            is_batched = bool(actual) and actual[0].size == batch
            return {0: (None, actual[0])} if is_batched else {}
        pairs = list(zip(stored, actual, strict=True))[: rank if len(actual) == rank else 1]
        return {k: (old.size, new) for k, (old, new) in enumerate(pairs) if old != new}
    return {}


def _raised(size: int, old: int | None, new: Dim) -> Dim:
    """Grow a size as an input's axis did, or up to that axis if its old size is not known."""
    grown = -(-size * (new.size or 0) // old) if old else new.size or 0
    return new._replace(size=grown) if grown > size else Dim(size)
