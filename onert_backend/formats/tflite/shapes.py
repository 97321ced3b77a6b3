"""Output shapes that a file may have wrong, because every runtime works them out for itself.

They hold for circle too, and past an operator at which LiteRT stops inferring shapes.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from flatbuffers import flexbuffers

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Operand, Operation, Role
from onert_backend.ir.operand import Shape, to_shape

DETECTION = "TFLite_Detection_PostProcess"

_Rule: TypeAlias = Callable[..., list[Shape]]  # from an operation and the shape of each input


def correct_outputs(operation: Operation, operands: list[Operand]) -> None:
    """Give an operation's outputs the shapes that the runtime will give them."""
    rule = (_CUSTOM_RULES if operation.custom else _RULES).get(operation.type)
    if rule is None:
        return
    try:
        shapes = rule(operation, *(operands[index].shape for index in operation.given_inputs))
    except InvalidInputError:
        raise
    except (TypeError, ValueError, LookupError, ZeroDivisionError):
        return  # The runtime refuses such an operator, so there is no other shape to be had.
    for index, shape in zip(operation.outputs, shapes, strict=False):
        output = operands[index]
        if shape != output.shape and output.role is Role.ACTIVATION:
            operands[index] = output.resized(to_shape(shape), stale_shape=output.shape)


def _gather(operation: Operation, values: Shape, indices: Shape) -> list[Shape]:
    axis = range(len(values))[operation.options.get("axis", 0)]
    batch_dims = operation.options.get("batch_dims", 0)
    return [(*values[:axis], *indices[batch_dims:], *values[axis + 1 :])]


def _gather_nd(_: Operation, values: Shape, indices: Shape) -> list[Shape]:
    return [(*indices[:-1], *values[indices[-1] :])]


def _embedding_lookup(_: Operation, indices: Shape, values: Shape) -> list[Shape]:
    return [(indices[0], *values[1:])]


def _depth_to_space(operation: Operation, image: Shape) -> list[Shape]:
    batch, height, width, depth = image
    block = operation.options["block_size"]
    return [(batch, height * block, width * block, depth // block**2)]


def _space_to_depth(operation: Operation, image: Shape) -> list[Shape]:
    batch, height, width, depth = image
    block = operation.options["block_size"]
    return [(batch, height // block, width // block, depth * block**2)]


def _pool(operation: Operation, image: Shape) -> list[Shape]:
    batch, height, width, depth = image
    options = operation.options

    def windows(length: int, axis: str) -> int:
        if options["padding"] == "VALID":
            length -= options[f"filter_{axis}"] - 1
        return max(-(-length // options[f"stride_{axis}"]), 0)

    return [(batch, windows(height, "h"), windows(width, "w"), depth)]


def _batch_matmul(operation: Operation, left: Shape, right: Shape) -> list[Shape]:
    rank = max(len(left), len(right))
    left_batch, right_batch = ((1,) * (rank - len(shape)) + shape[:-2] for shape in (left, right))
    batch = (b if a == 1 else a for a, b in zip(left_batch, right_batch, strict=True))
    rows = left[-1 if operation.options.get("adj_x") else -2]
    columns = right[-2 if operation.options.get("adj_y") else -1]
    return [(*batch, rows, columns)]


def _detections(operation: Operation, *_: Shape) -> list[Shape]:
    """Return the shapes of the boxes, their classes, their scores and their number."""
    limits = _integers(operation.custom_options, ("max_detections", "max_classes_per_detection"))
    count = limits[0] * limits[1]
    return [(1, count, 4), (1, count), (1, count), (1,)]


def _integers(flexbuffer: bytes, keys: Sequence[str]) -> list[Any]:
    try:
        options = flexbuffers.GetRoot(flexbuffer).AsMap
        return [options[key].AsInt for key in keys]
    except Exception:  # The library raises errors of every type on damaged bytes.
        raise InvalidInputError(
            f"The options of {DETECTION} are corrupted, or lack {' or '.join(keys)}. "
            "Without them the size of its outputs is unknown."
        ) from None


_RULES: dict[str, _Rule] = {
    "BATCH_MATMUL": _batch_matmul,
    "DEPTH_TO_SPACE": _depth_to_space,
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "L2_POOL_2D": _pool,
    "SPACE_TO_DEPTH": _space_to_depth,
}
_CUSTOM_RULES: dict[str, _Rule] = {DETECTION: _detections}
