"""Weights, optimizer variables and the step, as safetensors. See `docs/formats.md`."""

import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from onert_backend._files import StrPath, replacing
from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.kinds import Index
from onert_backend.tensors.interface import ITensor, ITrainableTensor
from onert_backend.tensors.registry import TensorRegistryTemplate
from onert_backend.tensors.tensor import HostArena, Tensor
from onert_backend.tensors.values import bytes_of
from onert_backend.training.counting import CountingRegistry

FORMAT = "onert-backend-checkpoint"
VERSION = "2"

_READABLE = ("1", VERSION)
_SEALED = ("version", "step", "tensors", "variables", "crc32")

_Registry = TensorRegistryTemplate[Any, Any, Any, Any]
_Weights = Mapping[Index, ITrainableTensor]


class _Header(NamedTuple):
    """What a file says of itself, by the names of its tensors."""

    step: int
    described: dict[str, Any]
    variables: dict[str, Any]  # the names of a weight's variables, where they were known
    checksums: dict[str, Any]


def save_checkpoint(registry: _Registry, path: StrPath, *, step: int | None = None) -> None:
    """Write every weight, frozen or not, with its variables. The file is whole or unchanged.

    The step is by default a bound model's own, and otherwise 0.
    """
    if step is None:
        step = registry.step if isinstance(registry, CountingRegistry) else 0
    step = whole_number(step, "The step")
    tensors = _named_tensors(registry.trainable_tensors)
    arrays = {name: _values(tensor) for name, tensor in tensors.items()}
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        "step": str(step),
        "tensors": json.dumps({name: _describe(tensor) for name, tensor in tensors.items()}),
        "variables": json.dumps(_variable_names(registry.trainable_tensors)),
        "crc32": json.dumps({name: _checksum(array) for name, array in arrays.items()}),
    }
    metadata["seal"] = _seal(metadata)
    try:
        with replacing(path) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata)
    except safetensors.SafetensorError as error:
        raise InvalidInputError(f"Cannot write {path}: {error}") from None


def load_checkpoint(
    registry: _Registry,
    path: StrPath,
    *,
    weights_only: bool = False,
    indices: Iterable[Index] | None = None,
) -> int:
    """Set every weight and variable, and return the step. A bound model takes it with them.

    Args:
        weights_only: Leave the optimizer's variables as they are, so that the file may come from
            another optimizer, or from a run with other layers frozen.
        indices: Load only these weights. The others may differ, or be missing on either side.

    Raises:
        InvalidInputError: If the file is damaged or for another model. No tensor has changed.
    """
    weights = registry.trainable_tensors if indices is None else _chosen(registry, indices)
    tensors = _named_tensors(weights, weights_only=weights_only)
    for tensor in tensors.values():
        if tensor.buffer is None:
            tensor.read()  # Raises the StateError that says why it is unbound.
    try:
        with safetensors.safe_open(path, framework="np") as file:
            header = _read_header(file.metadata() or {}, path)
            _check_model(header, weights, path, is_whole=indices is None)
            if not weights_only:
                _check_optimizer(header, weights, path)
            _check_values(file, header, tensors, path)
            for name, tensor in tensors.items():
                tensor.write(file.get_tensor(name))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error}") from None
    except safetensors.SafetensorError as error:
        raise InvalidInputError(f"{path} is truncated, or not a checkpoint: {error}") from None
    if isinstance(registry, CountingRegistry) and not weights_only:
        registry.step = header.step
    return header.step


def _chosen(registry: _Registry, indices: Iterable[Index]) -> _Weights:
    try:
        return {index: registry.trainable_tensors[index] for index in indices}
    except KeyError as error:
        raise InvalidInputError(f"The registry has no weight with the index {error}.") from None
    except TypeError:
        raise InvalidInputError(
            f"indices is a list of weights' indices, not {indices!r}."
        ) from None


def _named_tensors(weights: _Weights, *, weights_only: bool = False) -> dict[str, ITensor]:
    tensors: dict[str, ITensor] = {}
    for index, weight in weights.items():
        if f"weight/{index}" in tensors:
            raise InvalidInputError(f"Two weights have indices that are both written {index}.")
        tensors[f"weight/{index}"] = weight
        for number, variable in enumerate(() if weights_only else weight.opt_vars):
            tensors[f"opt_var/{index}/{number}"] = variable
    return tensors


def _variable_names(weights: _Weights) -> dict[str, list[str]]:
    return {
        f"weight/{index}": list(names)
        for index, weight in weights.items()
        if (names := getattr(weight, "opt_var_names", None))
    }


def _values(tensor: ITensor) -> NDArray[Any]:
    """Return a tensor's values, with no copy where it is in host memory."""
    in_host = tensor.buffer is not None and isinstance(tensor.buffer.arena, HostArena)
    return tensor.numpy() if in_host and isinstance(tensor, Tensor) else tensor.read()


def _checksum(array: NDArray[Any]) -> int:
    return zlib.crc32(bytes_of(array).data)


def _seal(metadata: Mapping[str, str]) -> str:
    """Return the checksum of the metadata, which holds those of the tensors."""
    return str(zlib.crc32("\n".join(metadata[key] for key in _SEALED).encode()))


def _describe(tensor: ITensor) -> dict[str, Any]:
    description = {
        "data_type": tensor.data_type,
        "shape": list(tensor.shape),
        "layout": tensor.layout,
    }
    if quantization := tensor.quantization:
        return description | {
            "scales": list(quantization.scales),
            "zero_points": list(quantization.zero_points),
            "axis": quantization.axis,
        }
    return description


def _read_header(metadata: Mapping[str, str], path: StrPath) -> _Header:
    if metadata.get("format") != FORMAT:
        raise InvalidInputError(f'{path} is not a checkpoint: its "format" is not "{FORMAT}".')
    if (version := metadata.get("version")) not in _READABLE:
        raise InvalidInputError(
            f"{path} is a checkpoint of version {version}, and this release reads versions "
            f"{' and '.join(_READABLE)}. Upgrade onert-backend."
        )
    is_sealed = version != "1" or "seal" in metadata  # The damage may be to the version.
    try:
        is_intact = not is_sealed or metadata["seal"] == _seal(metadata)
        header = _Header(
            whole_number(int(metadata["step"]), "The step"),
            dict(json.loads(metadata["tensors"])),
            dict(json.loads(metadata.get("variables", "{}"))),
            dict(json.loads(metadata["crc32"])),
        )
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} has damaged metadata: {error!r}") from None
    if not is_intact:
        raise InvalidInputError(f"{path} is damaged: its step or its metadata fails the checksum.")
    return header


def _check_model(header: _Header, weights: _Weights, path: StrPath, *, is_whole: bool) -> None:
    ours = {f"weight/{index}": _describe(weight) for index, weight in weights.items()}
    theirs = [name for name in header.described if is_whole and not name.startswith("opt_var/")]
    advice = "To load only the weights that match, give their indices."
    for name in sorted({*ours, *theirs}):
        _check_same(name, header.described.get(name), ours.get(name), path, advice)


def _check_optimizer(header: _Header, weights: _Weights, path: StrPath) -> None:
    advice = "To change the optimizer or the frozen layers, load with weights_only=True."
    for index, weight in weights.items():
        # One past the last, where the file must have none either.
        for number, ours in enumerate([*map(_describe, weight.opt_vars), None]):
            name = f"opt_var/{index}/{number}"
            _check_same(name, header.described.get(name), ours, path, advice)
    for name, names in _variable_names(weights).items():
        _check_same(name, header.variables.get(name, names), names, path, advice)


def _check_same(name: str, theirs: Any, ours: Any, path: StrPath, advice: str) -> None:
    if theirs != ours:
        raise InvalidInputError(
            f'{path} is for another model or optimizer: "{name}" has '
            f"{json.dumps(theirs) if theirs else 'no entry'} there, and "
            f"{json.dumps(ours) if ours else 'no entry'} here. {advice}"
        )


def _check_values(file: Any, header: _Header, tensors: dict[str, ITensor], path: StrPath) -> None:
    for name, tensor in tensors.items():
        dtype = tensor.data_type.numpy  # Asking first teaches NumPy bfloat16.
        array = file.get_tensor(name)
        as_described = array.dtype == dtype and array.shape == tensor.array_shape
        if not as_described or _checksum(array) != header.checksums.get(name):
            raise InvalidInputError(f'{path} is damaged: "{name}" fails its checksum.')
