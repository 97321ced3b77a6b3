"""ONNX models. The Graph has the file's nodes in the file's order, and inferred shapes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from onert_backend.errors import InvalidInputError
from onert_backend.formats.onnx.dims import Dimensions
from onert_backend.formats.onnx.facts import TensorFact
from onert_backend.formats.onnx.file import parse_model
from onert_backend.formats.onnx.provenance import export_of
from onert_backend.formats.onnx.shapes import ShapeInference
from onert_backend.formats.onnx.structure import Definition, Structure
from onert_backend.formats.onnx.weights import ConstantReader, SmallConstants, size_in_bytes
from onert_backend.formats.stored import StoredFile
from onert_backend.ir.graph import Batch, Graph, Operand, Origin, Role, Storage, Subgraph
from onert_backend.ir.operand import to_shape

_MAX_CAUSE = 300  # characters; a library's message may quote a whole node
_NO_OPERATIONS = Subgraph(operations=(), inputs=(), outputs=())


def read_onnx(path: Path, dims: dict[str, int], batch: int | None) -> Graph:
    """Read a model. Of its external data, only constants that may decide a shape are read.

    Args:
        dims: The values of dimensions, by name or as "tensor:axis".
        batch: The value of an input's first dimension, if that is still unknown.
    """
    with _clear_errors():
        model = _Model(path)
        return model.graph(Dimensions(model.structure, dims, batch))


class _Model:
    """A parsed file, whose shapes can be inferred for any dimensions."""

    def __init__(self, path: Path) -> None:
        file = StoredFile(path)
        self._weights = ConstantReader(file)
        self._proto = parse_model(path)
        self._export = export_of(self._proto)
        self.structure = Structure(self._proto)
        self._constants = SmallConstants(self._proto, file)

    def graph(self, dimensions: Dimensions) -> Graph:
        shapes = ShapeInference(self._proto, self.structure, self._constants, dimensions)
        operands = tuple(
            Operand(name=definition.name, shape=(0,), data_type="", size=0, role=Role.CONSTANT)
            if definition.subgraph in shapes.never_run
            else self._operand(definition, shapes.facts[position])
            for position, definition in enumerate(self.structure.definitions)
        )
        subgraphs = tuple(
            _NO_OPERATIONS if index in shapes.never_run else subgraph
            for index, subgraph in enumerate(self.structure.subgraphs)
        )
        read_at = partial(self._at_batch, dimensions)
        size = dimensions.batch
        return Graph(
            operands=operands,
            subgraphs=subgraphs,
            notes=tuple(shapes.notes()),
            format="onnx",
            opset=next(
                (each.version for each in self._proto.opset_import if not each.domain), None
            ),
            batch=Batch(size, dimensions.is_batch_open, read_at) if size else None,
            lost_parameters=self._export.lost_parameters,
        )

    def _at_batch(self, dimensions: Dimensions, batch: int) -> Graph:
        with _clear_errors():
            return self.graph(dimensions.at_batch(batch))

    def _operand(self, definition: Definition, fact: TensorFact) -> Operand:
        try:
            shape = to_shape(fact.shape)
        except InvalidInputError as error:
            raise InvalidInputError(
                f'"{definition.name}", {definition.origin}, has no valid shape. {error}'
            ) from None
        size = size_in_bytes(fact.element, shape)
        fetch = partial(self._weights.read, definition.subgraph, definition.name, size)
        position = definition.initializer
        # Floating-point values are left out, since training may change them.
        is_known = fact.value is not None and fact.value.dtype.kind in "iub"
        return Operand(
            name=definition.name,
            shape=shape,
            data_type=onnx.helper.tensor_dtype_to_np_dtype(fact.element).name,
            size=size,
            role=Role.CONSTANT if definition.constant else Role.ACTIVATION,
            storage=definition.storage,
            content=None if definition.storage is Storage.NONE else fetch,
            origin=None if position is None else Origin(definition.subgraph, position),
            provenance=self._export.provenance.get(definition.name),
            known_values=fact.value if is_known else None,
        )


@contextmanager
def _clear_errors() -> Iterator[None]:
    """Hide the warnings of arithmetic on limits, and turn a library's error into one of ours."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    except (InvalidInputError, OSError):
        raise
    except Exception as error:  # The libraries raise errors of every type on a damaged model.
        cause = " ".join(str(error).split())[:_MAX_CAUSE] or type(error).__name__
        raise InvalidInputError(
            f"The model is corrupted, or is not valid ONNX ({cause}). Export it again."
        ) from error
