"""A checkpoint's file: named tensors as safetensors, with checksums. See `docs/formats.md`."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from onert_backend._files import StrPath, replacing
from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.tensors.interface import ITensor
from onert_backend.tensors.tensor import HostArena, Tensor
from onert_backend.tensors.values import bytes_of

FORMAT = "onert-backend-checkpoint"
VERSION = "3"

# The metadata that each version's seal covers. Version 1 has no seal, unless its number is damaged.
_SEALED_IN_2 = ("version", "step", "tensors", "variables", "crc32")
_SEALED = {
    "1": _SEALED_IN_2,
    "2": _SEALED_IN_2,
    "3": (*_SEALED_IN_2, "step_counts", "summed", "progress"),
}


class Header(NamedTuple):
    """What a file says of the run that wrote it.

    Attributes:
        summed: The runs in its gradients.
        variables: By a weight's name, the names of its variables, where they were known.
        step_counts: By a weight's name, the steps in its variables. None before version 3.
        progress: What the program that wrote it needs, to go on.
    """

    step: int
    summed: int
    variables: dict[str, Any]
    step_counts: dict[str, int] | None
    progress: dict[str, Any]


def write_checkpoint(path: StrPath, header: Header, tensors: Mapping[str, ITensor]) -> None:
    """Write a file, whole or not at all."""
    arrays = {name: _values(tensor) for name, tensor in tensors.items()}
    metadata = {
        "format": FORMAT,
        "version": VERSION,
        **{name: json.dumps(value) for name, value in header._asdict().items()},
        "tensors": json.dumps({name: describe(tensor) for name, tensor in tensors.items()}),
        "crc32": json.dumps({name: _checksum(array) for name, array in arrays.items()}),
    }
    metadata["seal"] = _seal(metadata)
    try:
        with replacing(path) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata)
    except safetensors.SafetensorError as error:
        raise InvalidInputError(f"Cannot write {path}: {error}") from None


class CheckpointFile:
    """An open file whose metadata is intact.

    Attributes:
        described: By name, what `describe` gave for each tensor.
    """

    def __init__(self, file: Any, path: StrPath) -> None:
        self._file = file
        self.path = path
        metadata = file.metadata() or {}
        _check_version(metadata, path)
        is_sealed = metadata["version"] != "1" or "seal" in metadata
        try:
            is_intact = not is_sealed or metadata["seal"] == _seal(metadata)
            self.header = _header_of(metadata)
            self.described = dict(json.loads(metadata["tensors"]))
            self._checksums = dict(json.loads(metadata["crc32"]))
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise InvalidInputError(f"{path} has damaged metadata: {error!r}") from None
        if not is_intact:
            raise InvalidInputError(
                f"{path} is damaged: its step or its metadata fails the checksum."
            )

    def check_values(self, tensors: Mapping[str, ITensor]) -> None:
        """Refuse a file in which the values for any of some tensors are damaged."""
        for name, tensor in tensors.items():
            dtype = tensor.data_type.numpy  # Asking first teaches NumPy bfloat16.
            array = self._file.get_tensor(name)
            as_described = array.dtype == dtype and array.shape == tensor.array_shape
            if not as_described or _checksum(array) != self._checksums.get(name):
                raise InvalidInputError(f'{self.path} is damaged: "{name}" fails its checksum.')

    def load(self, tensors: Mapping[str, ITensor]) -> None:
        """Give each tensor the values of its name."""
        for name, tensor in tensors.items():
            tensor.write(self._file.get_tensor(name))


@contextmanager
def open_checkpoint(path: StrPath) -> Iterator[CheckpointFile]:
    """Open a file of any version, or raise InvalidInputError."""
    try:
        with safetensors.safe_open(path, framework="np") as file:
            yield CheckpointFile(file, path)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error}") from None
    except safetensors.SafetensorError as error:
        raise InvalidInputError(f"{path} is truncated, or not a checkpoint: {error}") from None


def describe(tensor: ITensor) -> dict[str, Any]:
    """Return all that must match for a tensor to take another's values."""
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


def _check_version(metadata: Mapping[str, str], path: StrPath) -> None:
    if metadata.get("format") != FORMAT:
        raise InvalidInputError(f'{path} is not a checkpoint: its "format" is not "{FORMAT}".')
    if (version := metadata.get("version")) not in _SEALED:
        raise InvalidInputError(
            f"{path} is a checkpoint of version {version}, and this release reads up to version "
            f"{VERSION}. Upgrade onert-backend."
        )


def _header_of(metadata: Mapping[str, str]) -> Header:
    step_counts = None
    if "step_counts" in metadata:
        stored = dict(json.loads(metadata["step_counts"]))
        step_counts = {name: whole_number(count, "A count") for name, count in stored.items()}
    return Header(
        step=whole_number(int(metadata["step"]), "The step"),
        summed=whole_number(int(metadata.get("summed", 0)), "The count of runs"),
        variables=dict(json.loads(metadata.get("variables", "{}"))),
        step_counts=step_counts,
        progress=dict(json.loads(metadata.get("progress", "{}"))),
    )


def _values(tensor: ITensor) -> NDArray[Any]:
    """Return a tensor's values, with no copy where it is in host memory."""
    in_host = tensor.buffer is not None and isinstance(tensor.buffer.arena, HostArena)
    return tensor.numpy() if in_host and isinstance(tensor, Tensor) else tensor.read()


def _checksum(array: NDArray[Any]) -> int:
    return zlib.crc32(bytes_of(array).data)


def _seal(metadata: Mapping[str, str]) -> str:
    """Return the checksum of the metadata, which holds those of the tensors."""
    sealed = (metadata[key] for key in _SEALED[metadata["version"]] if key in metadata)
    return str(zlib.crc32("\n".join(sealed).encode()))
