"""Writing a copy of a model's file with other weights."""

from collections.abc import Mapping
from pathlib import Path

from onert_backend._files import StrPath, read_chunks, replacing
from onert_backend.errors import InvalidInputError
from onert_backend.formats.c_array import C_SUFFIXES, model_in_c_array
from onert_backend.formats.models import MODEL_SUFFIXES, SUFFIXES_OF
from onert_backend.formats.stored import check_apart
from onert_backend.formats.tflite.weights import external_files, with_weights
from onert_backend.ir.graph import Graph, Source
from onert_backend.ir.operand import Shape


def check_copy(graph: Graph, path: StrPath) -> Source:
    """Return the file that a graph was read from, unless it cannot be copied to a path."""
    if graph.source is None or graph.format is None:
        raise InvalidInputError("Only a graph from load_model has a file to copy.")
    if Path(path).suffix.lower() in set(MODEL_SUFFIXES) - set(SUFFIXES_OF[graph.format]):
        raise InvalidInputError(f"{path}: the copy of this model must end in .{graph.format}.")
    check_apart(Path(path), [graph.source.path])
    return graph.source


def save_weights(
    graph: Graph,
    weights: Mapping[int, bytes],
    path: StrPath,
    shapes: Mapping[int, Shape] | None = None,
) -> None:
    """Copy the file that a graph was read from, with new bytes for the constants at some positions.

    The copy is written whole or not at all, and needs none of the original's files.

    Args:
        shapes: New ones, of the same ranks. Metadata, such as labels, is then dropped.

    Raises:
        InvalidInputError: If the original has changed, or would be overwritten.
    """
    source = check_copy(graph, path)
    target = Path(path)
    resized = {
        index: dict(set(enumerate(shape)) - set(enumerate(graph.operands[index].shape)))
        for index, shape in (shapes or {}).items()
    }
    with source.open() as file:
        is_c = source.path.suffix.lower() in C_SUFFIXES
        original = model_in_c_array(read_chunks(source.path)).data if is_c else file.read()

    if graph.format == "onnx":
        from onert_backend.formats.onnx.writer import save_onnx  # It needs the onnx extra.

        save_onnx(original, source.path, graph, weights, resized, target)
        return
    names = external_files(original) if graph.format == "tflite" else []
    check_apart(target, [source.path.parent / name for name in names])
    copy = with_weights(original, graph, weights, resized)
    with replacing(target) as draft:
        draft.write_bytes(copy)
