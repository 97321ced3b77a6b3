"""Giving values to the dimensions that an ONNX model leaves open."""

from collections.abc import Mapping
from typing import TypeAlias

import onnx

from onert_backend._values import INT64_MAX
from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.file import graphs_in

Dimension: TypeAlias = onnx.TensorShapeProto.Dimension


def set_dimensions(graph: onnx.GraphProto, dims: Mapping[str, int], batch: int | None) -> None:
    """Fix the dimensions in place, and refuse to go on while an input has an unknown one."""
    inputs = _inputs(graph)
    open_axes = {
        f"{info.name}:{axis}": dimension
        for info in inputs
        for axis, dimension in enumerate(info.type.tensor_type.shape.dim)
        if not _is_fixed(dimension)
    }
    named: dict[str, list[Dimension]] = {}
    for scope in graphs_in(graph):
        for info in (*scope.input, *scope.output, *scope.value_info):
            for dimension in info.type.tensor_type.shape.dim:
                if dimension.dim_param:
                    named.setdefault(dimension.dim_param, []).append(dimension)
    choices = {key: named.get(d.dim_param, [d]) for key, d in open_axes.items()} | named
    offered = [*named, *(key for key, d in open_axes.items() if not d.dim_param)]

    for name, size in dims.items():
        if name not in choices:
            has = f"It has {', '.join(offered)}." if offered else "All its dimensions are fixed."
            raise InvalidInputError(f'The model has no open dimension "{name}". {has}')
        _fix(choices[name], name, size)
    for key in (f"{info.name}:0" for info in inputs):
        if batch is not None and key in open_axes and not _is_fixed(open_axes[key]):
            _fix(choices[key], key, batch)
    _require_fixed({key: d for key, d in open_axes.items() if not _is_fixed(d)})


def _inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Return what the caller supplies. Older files list their weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    weights.update(sparse.values.name for sparse in graph.sparse_initializer)
    return [info for info in graph.input if info.name not in weights]


def _is_fixed(dimension: Dimension) -> bool:
    # Some exporters write -1 for an unknown dimension.
    return dimension.HasField("dim_value") and dimension.dim_value >= 0


def _fix(dimensions: list[Dimension], name: str, size: int) -> None:
    if size > INT64_MAX:
        raise InvalidInputError(f'The dimension "{name}" does not fit in 64 bits.')
    for dimension in dimensions:
        if _is_fixed(dimension) and dimension.dim_value != size:
            raise InvalidInputError(
                f'The dimension "{name}" is given as {dimension.dim_value} and as {size}. Give one.'
            )
        dimension.dim_value = size


def _require_fixed(unknown: Mapping[str, Dimension]) -> None:
    if unknown:
        tensor = next(iter(unknown)).rpartition(":")[0]
        names = dict.fromkeys(dimension.dim_param or key for key, dimension in unknown.items())
        flags = " ".join(f"--dim {name}=N" for name in names)
        raise InvalidInputError(
            f'The input "{tensor}" has an unknown dimension. Give {flags}, or dims= in Python.'
        )
