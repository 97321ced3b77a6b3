"""An operator's builtin options, between the schema's tables and `Operation.options`."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.schema import Schema, Vectors
from onert_backend.ir.graph import Operation

UNIONS = ("BuiltinOptions", "BuiltinOptions2")  # The first ran out of numbers.

_SHORT_KEYS = {
    "DilationHFactor": "dilation_h",
    "DilationWFactor": "dilation_w",
    "FilterHeight": "filter_h",
    "FilterWidth": "filter_w",
    "FusedActivationFunction": "activation",
}
_ENUMERATIONS = {"padding": "Padding", "activation": "ActivationFunctionType"}

# The operators whose options are not named after them.
_SHARED_OPTIONS = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2DOptions"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), "ReducerOptions"),
    **dict.fromkeys(("REDUCE_ALL", "REDUCE_ANY"), "ReducerOptions"),
    **dict.fromkeys(("CONV_3D", "CONV_3D_TRANSPOSE"), "Conv3DOptions"),
    "L2_NORMALIZATION": "L2NormOptions",
}


class SchemaField(NamedTuple):
    """One field of a table."""

    key: str  # in Operation.options
    accessor: str
    is_vector: bool


def read_options(schema: Schema, vectors: Vectors, operator: Any) -> dict[str, Any]:
    """Return every field of an operator's options."""
    options: dict[str, Any] = {}
    for union in UNIONS:
        kind = getattr(operator, f"{union}Type")()
        table = schema.member(union, kind, getattr(operator, union)()) if kind else None
        for key, accessor, is_vector in fields_of(table.__class__) if table else ():
            if is_vector:
                array = vectors.array(table, accessor)
                is_blob = array.size and array.dtype == np.uint8
                options[key] = array.tobytes() if is_blob else tuple(array.tolist())
            elif key in _ENUMERATIONS:
                options[key] = schema.names(_ENUMERATIONS[key]).get(getattr(table, accessor)())
            else:
                value = getattr(table, accessor)()
                options[key] = vectors.text(value) if isinstance(value, bytes) else value
    return options


def bodies_in(options: Mapping[str, Any]) -> tuple[int, ...]:
    """Return the subgraphs that options name."""
    single = (
        value for key, value in options.items() if key.endswith(("subgraph_index", "subgraph"))
    )
    return *single, *options.get("branch_subgraph_indices", ())


def options_name(schema: Schema, operation: Operation) -> str | None:
    """Return the name of the table for a new operation's options, if it has such a table."""
    plain = f"{operation.type.replace('_', '')}Options".lower()
    names = (name for union in UNIONS for name in schema.names(union).values())
    name = _SHARED_OPTIONS.get(operation.type) or next(
        (name for name in names if name.lower() == plain), None
    )
    if operation.options and (name is None or operation.custom):
        raise InvalidInputError(f"A new {operation.type} cannot be written with builtin options.")
    return None if operation.custom else name


def build_options(schema: Schema, name: str, options: Mapping[str, Any]) -> Any:
    """Return the schema's object for a table such as "Conv2DOptions". Absent keys get defaults."""
    built = getattr(schema, f"{name}T")()
    fields = {field.key: field for field in fields_of(getattr(schema, name))}
    for key, value in options.items():
        if key not in fields:
            raise InvalidInputError(f'{name} has no "{key}". It has: {", ".join(fields)}.')
        _, accessor, is_vector = fields[key]
        if is_vector:
            value = list(value) or None
        elif key in _ENUMERATIONS:
            value = getattr(getattr(schema, _ENUMERATIONS[key]), value)
        setattr(built, accessor[0].lower() + accessor[1:], value)
    return built


@cache
def fields_of(table_class: type) -> tuple[SchemaField, ...]:
    """Return the fields that the bindings know of a table."""
    members = vars(table_class)
    vectors = [name.removesuffix("IsNone") for name in members if name.endswith("IsNone")]
    helpers = {name + suffix for name in vectors for suffix in ("AsNumpy", "Length", "IsNone")}
    return tuple(
        SchemaField(_SHORT_KEYS.get(name) or _snake_case(name), name, name in vectors)
        for name, member in members.items()
        if callable(member)
        and name != "Init"
        and name not in helpers  # No class method is callable.
    )


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
