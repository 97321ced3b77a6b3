"""Loading a model, in the format that its file name says."""

import mmap
from collections.abc import Mapping
from pathlib import Path

from onert_backend._files import StrPath
from onert_backend._values import whole_number
from onert_backend.errors import BackendUnavailableError, InvalidInputError
from onert_backend.formats.tflite import IDENTIFIERS, parse_flatbuffer
from onert_backend.ir.graph import Graph
from onert_backend.program.constants import with_derived_constants

MODEL_SUFFIXES = (".tflite", ".circle", ".onnx")


def load_model(
    path: StrPath, *, dims: Mapping[str, int] | None = None, batch: int | None = None
) -> Graph:
    """Read a `.tflite`, `.circle` or `.onnx` model. Its weights are not loaded.

    Args:
        dims: The values of an ONNX model's named dimensions.
        batch: The value of an ONNX input's first dimension, if that is still unknown.

    Raises:
        InvalidInputError: If the file is damaged or wrongly named, or a dimension is unknown.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in MODEL_SUFFIXES:
        raise InvalidInputError(f"{path}: a model's name ends in {', '.join(MODEL_SUFFIXES)}.")
    sizes = {
        name: whole_number(size, f'The dimension "{name}"') for name, size in (dims or {}).items()
    }
    try:
        return with_derived_constants(_read(Path(path), suffix[1:], sizes, batch))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from error
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def check_identifier(head: bytes, format_name: str) -> None:
    """Refuse a file whose first 8 bytes show that it is not what its name says."""
    actual = IDENTIFIERS.get(head[4:8])
    if not head:
        raise InvalidInputError("The file is empty.")
    if actual not in (None, format_name):
        raise InvalidInputError(f"This is a {actual} model. Rename it to end in .{actual}.")
    if actual is None and format_name != "onnx":
        raise InvalidInputError(f"This is not a {format_name} model: it lacks the identifier.")


def _read(path: Path, format_name: str, dims: dict[str, int], batch: int | None) -> Graph:
    with path.open("rb") as file:
        check_identifier(file.read(8), format_name)
        if format_name != "onnx":
            if dims:
                raise InvalidInputError(
                    f"A {format_name} model has no named dimensions. Use --batch."
                )
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return parse_flatbuffer(data, format_name)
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
