"""Loading a model, in the format that its file name says. A new format is a row of FORMATS."""

import mmap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from onert_backend._files import LFS_ADVICE, LFS_POINTER, StrPath, read_chunks
from onert_backend._values import whole_number
from onert_backend.errors import BackendUnavailableError, InvalidInputError
from onert_backend.formats.c_array import C_SUFFIXES, model_in_c_array
from onert_backend.formats.stored import StoredFile
from onert_backend.formats.tflite import parse_flatbuffer
from onert_backend.formats.tflite.true_shapes import graph_with_true_shapes, with_true_shapes
from onert_backend.ir.graph import Graph
from onert_backend.program.constants import with_derived_constants


class ModelFormat(NamedTuple):
    """How to recognise and read one kind of file."""

    suffixes: tuple[str, ...]
    identifier: bytes | None  # bytes 4 to 7 of every such file, if it has any
    read: Callable[[Path, dict[str, int], int | None], Graph]  # given `dims` and `batch`


def _read_flatbuffer(name: str, path: Path, dims: dict[str, int], _batch: int | None) -> Graph:
    file = StoredFile(path)
    with file.open() as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        graph = parse_flatbuffer(data, name, file)
    return with_true_shapes(graph, file.path, dims)


def _read_c_array(path: Path, dims: dict[str, int], _batch: int | None) -> Graph:
    data, notes = model_in_c_array(read_chunks(path))
    graph = graph_with_true_shapes(data, dims)
    return replace(graph, notes=(*notes, *graph.notes))


def _read_onnx(path: Path, dims: dict[str, int], batch: int | None) -> Graph:
    try:
        from onert_backend.formats.onnx.reader import read_onnx
    except ImportError as error:
        raise BackendUnavailableError(
            f"Reading ONNX needs {error.name}. Install onert-backend with the onnx extra: "
            "pip install '.[onnx]'"
        ) from None
    return read_onnx(
        path, dims, None if batch is None else whole_number(batch, "The batch", minimum=1)
    )


FORMATS = {
    "tflite": ModelFormat(
        (".tflite", ".tfl", ".lite"), b"TFL3", partial(_read_flatbuffer, "tflite")
    ),
    "circle": ModelFormat((".circle",), b"CIR0", partial(_read_flatbuffer, "circle")),
    "onnx": ModelFormat((".onnx",), None, _read_onnx),
    "C": ModelFormat(C_SUFFIXES, None, _read_c_array),
}
SUFFIXES_OF = {name: row.suffixes for name, row in FORMATS.items()}
MODEL_SUFFIXES = {suffix: name for name, row in FORMATS.items() for suffix in row.suffixes}


def load_model(
    path: StrPath, *, dims: Mapping[str, int] | None = None, batch: int | None = None
) -> Graph:
    """Read a `.tflite`, `.circle` or `.onnx` model, or a TFLite model as a C array.

    Except from a C array, a weight is loaded only by `Operand.read`.

    Args:
        dims: The values of open dimensions, as "input:axis" or by their names in an ONNX model.
        batch: The value of an ONNX input's first dimension, if that is still unknown.

    Raises:
        InvalidInputError: If the file is damaged or wrongly named, or a dimension is unknown.
    """
    format_name = MODEL_SUFFIXES.get(Path(path).suffix.lower())
    if format_name is None:
        raise InvalidInputError(f"{path}: a model's name ends in {', '.join(MODEL_SUFFIXES)}.")
    sizes = {
        name: whole_number(size, f'The dimension "{name}"') for name, size in (dims or {}).items()
    }
    try:
        with Path(path).open("rb") as file:
            check_identifier(file.read(len(LFS_POINTER)), format_name)
        source = StoredFile(Path(path))
        graph = FORMATS[format_name].read(Path(path), sizes, batch)
        return with_derived_constants(replace(graph, source=source))
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read {error.filename or path}: {error.strerror}."
        ) from error
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def read_tflite(path: StrPath) -> tuple[bytes, tuple[str, ...]]:
    """Return the bytes of a TFLite model, from its file or a C array, and any notes about that."""
    is_c = Path(path).suffix.lower() in C_SUFFIXES
    rest = read_chunks(path, at_once=not is_c)
    first = next(rest, b"")
    try:
        check_identifier(first[:8], "C" if is_c else "tflite")
        return model_in_c_array(chain([first], rest)) if is_c else (b"".join((first, *rest)), ())
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def format_of(path: StrPath) -> str:
    """Return the `Graph.format` that a file's name says. Any other name is taken for TFLite's."""
    format_name = MODEL_SUFFIXES.get(Path(path).suffix.lower(), "tflite")
    return "tflite" if format_name == "C" else format_name


def identified_format(head: bytes) -> str | None:
    """Return the model format that a file's first bytes name, if they name one."""
    return next((name for name, row in FORMATS.items() if row.identifier == head[4:8]), None)


def check_identifier(head: bytes, format_name: str) -> None:
    """Refuse a file whose first bytes show that it is not what its name says."""
    actual = identified_format(head)
    if not head:
        raise InvalidInputError("The file is empty.")
    if head.startswith(LFS_POINTER):
        raise InvalidInputError(f"This {LFS_ADVICE}")
    if actual not in (None, format_name):
        raise InvalidInputError(f"This is a {actual} model. Rename it to end in .{actual}.")
    if actual is None and FORMATS[format_name].identifier:
        raise InvalidInputError(f"This is not a {format_name} model: it lacks the identifier.")
