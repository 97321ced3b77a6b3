"""The generated bindings, and what makes them safe to use on a file that may be damaged."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onert_backend.errors import BackendUnavailableError, InvalidInputError


class Schema:
    """The generated bindings of one of the two formats."""

    def __init__(self, bindings: ModuleType) -> None:
        self._bindings = bindings
        self.names = cache(self._names)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._bindings, name)
        return getattr(found, name) if isinstance(found, ModuleType) else found

    def _names(self, enumeration: str) -> dict[int, str]:
        members = vars(getattr(self, enumeration))
        return {value: name for name, value in members.items() if not name.startswith("_")}

    def number(self, enumeration: str, name: str) -> int:
        """Return the value of an enumeration's member."""
        if name not in self.names(enumeration).values():
            raise InvalidInputError(f'TFLite has no {enumeration} "{name}".')
        return getattr(getattr(self, enumeration), name)

    def member(self, union: str, kind: int, found: Any) -> Any:
        """Return the table that was found in a union, or None if it is absent or unknown."""
        name = self.names(union).get(kind)
        if name is None or found is None:
            return None
        table = getattr(self, name)()
        table.Init(found.Bytes, found.Pos)
        return table

    def operator_name(self, code: Any) -> str:
        """Return the name of an OperatorCode's builtin operator, in lower case if it is unknown."""
        # A file may set either field alone. circle's own operators are negative in both.
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode(), key=abs)
        return self.names("BuiltinOperator").get(number, f"operator {number}")

    def is_stale(self, code: Any) -> bool:
        """Return whether an OperatorCode is IF or WHILE, and says so only in the older field.

        TFLite Micro's planner looks for subgraphs through the newer field alone.
        """
        return not code.BuiltinCode() and self.operator_name(code) in ("IF", "WHILE")


@cache
def schema_of(format_name: str) -> Schema:
    """Import the bindings of "tflite" or "circle"."""
    if format_name == "tflite":
        from ai_edge_litert import schema_py_generated  # pure Python: it loads no runtime

        return Schema(schema_py_generated)
    try:
        from circle_schema import circle
    except ImportError:
        raise BackendUnavailableError(
            "Reading circle needs circle-schema. Install onert-backend with the circle extra: "
            "pip install '.[circle]'"
        ) from None
    return Schema(circle)


@contextmanager
def refusing_damage(format_name: str) -> Iterator[None]:
    """Explain the errors that the bindings, which check nothing, run into in a damaged file."""
    try:
        yield
    except InvalidInputError:
        raise
    except (struct.error, TypeError, ValueError, IndexError, AttributeError, OverflowError):
        raise InvalidInputError(
            f"The {format_name} file is truncated or corrupted: it points outside itself."
        ) from None


class Vectors:
    """Copies vectors and strings out of a file, up to a few times the file's size in all.

    A damaged file can point at one long vector many times. A sound one has each read once.
    """

    def __init__(self, file_size: int) -> None:
        self._allowance = 4 * file_size

    def items(self, table: Any, field: str) -> list[Any]:
        """Return a vector of tables, or a short one of numbers."""
        length = getattr(table, f"{field}Length")()
        self.charge(4 * length)
        return list(map(getattr(table, field), range(length)))

    def array(self, table: Any, field: str) -> NDArray[Any]:
        """Return a vector of numbers. It is a copy, so that a mapped file can be closed."""
        if getattr(table, f"{field}IsNone")():
            return np.empty(0, np.uint8)
        array = getattr(table, f"{field}AsNumpy")().copy()
        self.charge(array.nbytes)
        return array

    def text(self, raw: bytes | None) -> str:
        """Return a string, which may be absent or not UTF-8."""
        self.charge(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def charge(self, size: int) -> None:
        """Count bytes that are about to be copied."""
        self._allowance -= size
        if self._allowance < 0:
            raise InvalidInputError("The file is corrupted: it lists more than it could hold.")
