"""The values that a user gives to the dimensions that an ONNX model leaves open."""

import copy
import shlex
from collections.abc import Iterable, Mapping
from typing import Self, TypeAlias

import onnx

from onert_backend._values import INT64_MAX
from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.facts import is_fixed
from onert_backend.formats.onnx.structure import Definition, Structure

Dimension: TypeAlias = onnx.TensorShapeProto.Dimension

# Exporters write these for "unknown". Two axes that are so named need not be equal.
_BLANK_NAMES = frozenset(("?", "*", "-1", "None"))
_MAX_OFFERED = 12


class Dimensions:
    """The sizes given for a model's dimensions.

    A dimension goes by its name in the file, or by "tensor:axis" if it has none. That is its key.

    Attributes:
        open_inputs: The key of each open axis of an input, with that input's name.
        batch: The size that the inputs' open first axes have in common. If none is open, that of
            all their first axes. None if there is no such size.
        is_batch_open: Whether the file leaves any first axis open.
        is_resized: Whether an input may have another shape than at the model's export.
    """

    def __init__(self, structure: Structure, dims: Mapping[str, int], batch: int | None) -> None:
        self._structure = structure
        self._sizes: dict[str, int] = {}
        self.open_inputs: dict[str, str] = {}
        keys: dict[str, str] = {}  # of the open axes, by "tensor:axis"
        stored_names: dict[str, str] = {}  # by key; a blank one sets those that nothing else does
        first_axes: dict[str, int | None] = {}  # by key, the size in the file
        for definition in (structure.definitions[i] for i in structure.subgraphs[0].inputs):
            for axis, dimension in enumerate(stored_dimensions(definition)):
                key = key_of(definition, axis)
                if not is_fixed(dimension):
                    keys[f"{definition.name}:{axis}"] = key
                    stored_names[key] = dimension.dim_param
                    self.open_inputs.setdefault(key, definition.name)
                if axis == 0:
                    first_axes[key] = dimension.dim_value if is_fixed(dimension) else None

        self._check_names(dims.keys() - keys.keys())
        for name, size in dims.items():
            self._set(keys.get(name, name), name, size)
        for key, name in stored_names.items():
            if name in dims:
                self._sizes.setdefault(key, dims[name])
        open_firsts = [key for key, size in first_axes.items() if size is None]
        unset = [key for key in open_firsts if key not in self._sizes]
        if batch is not None:
            for key in unset:
                self._set(key, key, batch)

        self._batch_keys = unset or open_firsts or list(first_axes)
        firsts = {self._sizes.get(key, first_axes[key]) for key in self._batch_keys}
        self.batch = firsts.pop() if len(firsts) == 1 else None
        self.is_batch_open = bool(open_firsts)
        self.is_resized = bool(self.open_inputs)

    def at_batch(self, batch: int) -> Self:
        """Return the same dimensions, with another value for those that are the batch."""
        if batch > INT64_MAX:
            raise InvalidInputError("The batch does not fit in 64 bits.")
        changed = copy.copy(self)
        changed._sizes = self._sizes | dict.fromkeys(self._batch_keys, batch)
        changed.batch = batch
        changed.is_resized = True
        return changed

    def size_of(self, definition: Definition, axis: int) -> int | None:
        """Return the size given for an axis of a tensor, under any name that it has."""
        names = f"{definition.name}:{axis}", _stored_name(definition, axis)
        return next((self._sizes[name] for name in names if name in self._sizes), None)

    def limit_on(self, definition: Definition, axis: int) -> int | None:
        """Return the most that the user allows an axis. An input's dimension says nothing of it."""
        names = f"{definition.name}:{axis}", key_of(definition, axis)
        given = (name for name in names if name in self._sizes and name not in self.open_inputs)
        return next((self._sizes[name] for name in given), None)

    def _set(self, key: str, name: str, size: int) -> None:
        if self._sizes.setdefault(key, size) != size:
            raise InvalidInputError(
                f'The dimension "{name}" is given as {self._sizes[key]} and as {size}. Give one.'
            )

    def _check_names(self, names: Iterable[str]) -> None:
        definitions = self._structure.definitions
        inputs = self._structure.subgraphs[0].inputs
        stored = dict.fromkeys(d.dim_param for each in definitions for d in stored_dimensions(each))
        computed = {d.name for i, d in enumerate(definitions) if not (d.constant or i in inputs)}
        for name in sorted(names):
            tensor, _, axis = name.rpartition(":")
            if (name and name in stored) or (tensor in computed and axis.isdecimal()):
                continue
            named = (each for each in stored if each and each not in _BLANK_NAMES)
            offered = list(dict.fromkeys((*self.open_inputs, *named)))
            more = ["and more"] if len(offered) > _MAX_OFFERED else []
            listed = ", ".join([*offered[:_MAX_OFFERED], *more])
            has = f"It has {listed}." if offered else "All its dimensions are fixed."
            raise InvalidInputError(f'The model has no open dimension "{name}". {has}')


def stored_dimensions(definition: Definition) -> list[Dimension]:
    """Return a tensor's dimensions as the file has them."""
    return list(definition.declared.tensor_type.shape.dim)


def key_of(definition: Definition, axis: int) -> str:
    """Return the name by which a user is asked for an axis."""
    name = _stored_name(definition, axis)
    return name if name and name not in _BLANK_NAMES else f"{definition.name}:{axis}"


def flag(key: str) -> str:
    """Return the option that sets a dimension, ready for a shell."""
    return f"--dim {shlex.quote(f'{key}=N')}"


def _stored_name(definition: Definition, axis: int) -> str:
    dimensions = stored_dimensions(definition)
    return dimensions[axis].dim_param if axis < len(dimensions) else ""
