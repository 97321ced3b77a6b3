"""Weights, optimizer variables and the step, as safetensors. See `docs/formats.md`."""

import json
import zlib
from typing import Any

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from onert_backend._files import StrPath, replacing
from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.tensors.interface import ITensor
from onert_backend.tensors.registry import TensorRegistryTemplate
from onert_backend.tensors.tensor import HostArena, Tensor
from onert_backend.tensors.values import bytes_of

FORMAT = "onert-backend-checkpoint"
VERSION = "1"

_Registry = TensorRegistryTemplate[Any, Any, Any, Any]


def save_checkpoint(registry: _Registry, path: StrPath, *, step: int = 0) -> None:
    """Write every weight, frozen or not, with its variables. The file is whole or unchanged."""
    step = whole_number(step, "The step")
    tensors = _named_tensors(registry)
    arrays = {name: _values(tensor) for name, tensor in tensors.items()}
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        "step": str(step),
        "tensors": json.dumps({name: _describe(tensor) for name, tensor in tensors.items()}),
        "crc32": json.dumps({name: _checksum(array) for name, array in arrays.items()}),
    }
    try:
        with replacing(path) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata)
    except safetensors.SafetensorError as error:
        raise InvalidInputError(f"Cannot write {path}: {error}") from None


def load_checkpoint(registry: _Registry, path: StrPath) -> int:
    """Set every weight and variable, and return the step.

    Raises:
        InvalidInputError: If the file is damaged or for another model. No tensor has changed.
    """
    tensors = _named_tensors(registry)
    for tensor in tensors.values():
        if tensor.buffer is None:
            tensor.read()  # Raises the StateError that says why it is unbound.
    try:
        with safetensors.safe_open(path, framework="np") as file:
            step = _check_file(file, tensors, path)
            for name, tensor in tensors.items():
                tensor.write(file.get_tensor(name))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error}") from None
    except safetensors.SafetensorError as error:
        raise InvalidInputError(f"{path} is truncated, or not a checkpoint: {error}") from None
    return step


def _named_tensors(registry: _Registry) -> dict[str, ITensor]:
    tensors: dict[str, ITensor] = {}
    for index, weight in registry.trainable_tensors.items():
        if f"weight/{index}" in tensors:
            raise InvalidInputError(f"Two weights have indices that are both written {index}.")
        tensors[f"weight/{index}"] = weight
        for number, variable in enumerate(weight.opt_vars):
            tensors[f"opt_var/{index}/{number}"] = variable
    return tensors


def _values(tensor: ITensor) -> NDArray[Any]:
    """Return a tensor's values, with no copy where it is in host memory."""
    in_host = tensor.buffer is not None and isinstance(tensor.buffer.arena, HostArena)
    return tensor.numpy() if in_host and isinstance(tensor, Tensor) else tensor.read()


def _checksum(array: NDArray[Any]) -> int:
    return zlib.crc32(bytes_of(array).data)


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


def _check_file(file: Any, tensors: dict[str, ITensor], path: StrPath) -> int:
    """Check all that could make loading fail half way, and return the step."""
    metadata = file.metadata() or {}
    if metadata.get("format") != FORMAT:
        raise InvalidInputError(f'{path} is not a checkpoint: its "format" is not "{FORMAT}".')
    if metadata.get("version") != VERSION:
        raise InvalidInputError(
            f"{path} is a checkpoint of version {metadata.get('version')}, and this release reads "
            f"version {VERSION}. Upgrade onert-backend."
        )
    try:
        step = whole_number(int(metadata["step"]), "The step")
        described, checksums = (dict(json.loads(metadata[key])) for key in ("tensors", "crc32"))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} has damaged metadata: {error!r}") from None

    for name in sorted(described.keys() | tensors.keys()):
        ours = _describe(tensors[name]) if name in tensors else None
        if described.get(name) != ours:
            raise InvalidInputError(
                f'{path} is for another model or optimizer: "{name}" is '
                f"{json.dumps(described.get(name) or 'absent')} there, and "
                f"{json.dumps(ours or 'absent')} here."
            )
    for name, tensor in tensors.items():
        dtype = tensor.data_type.numpy  # Asking first teaches NumPy bfloat16.
        array = file.get_tensor(name)
        as_described = array.dtype == dtype and array.shape == tensor.array_shape
        if not as_described or _checksum(array) != checksums.get(name):
            raise InvalidInputError(f'{path} is damaged: "{name}" fails its checksum.')
    return step
