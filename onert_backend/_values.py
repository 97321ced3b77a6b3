"""Checks on the numbers that callers pass in, and the way that sizes are shown to them."""

import operator
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onert_backend.errors import InvalidInputError

Int64Array: TypeAlias = NDArray[np.int64]
ByteArray: TypeAlias = NDArray[np.uint8]
Integers: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]

INT64_MAX = 2**63 - 1

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?(?:([kmgt])(ib|b)?|b)?", re.IGNORECASE)


def whole_number(value: Any, name: str, *, minimum: int = 0) -> int:
    """Return `value` as an int, if it is an integer from `minimum` that fits 64 bits."""
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidInputError(f"{name} must be a whole number, not {value!r}.") from None
    if number < minimum:
        raise InvalidInputError(f"{name} must be at least {minimum}, not {number}.")
    if number > INT64_MAX:
        raise InvalidInputError(f"{name} does not fit a 64-bit integer.")
    return number


def size_in_bytes(size: int | str, name: str) -> int:
    """Return a size given as bytes or as text. KiB and K are 1,024 bytes, and KB is 1,000."""
    if not isinstance(size, str):
        return whole_number(size, name)
    match = _SIZE.fullmatch(size.strip())
    if not match or ("." in match[1] and not match[2]):
        raise InvalidInputError(f'"{size}" is not a size. Give bytes, or a unit as in 256KiB.')
    number, prefix, suffix = match.groups("")
    base = 1000 if suffix.lower() == "b" else 1024
    power = " kmgt".index(prefix.lower())
    return whole_number(int(Fraction(number) * base**power), name)


def frozen_integers(values: Any, name: str) -> Int64Array:
    """Return a read-only int64 copy of a sequence. Nothing is rounded or wrapped on the way."""
    complaint = f"{name} must be a flat sequence of whole numbers that fit 64 bits."
    try:
        array = np.asarray(values)
    except ValueError:
        raise InvalidInputError(complaint) from None
    if array.ndim != 1 or (
        array.size and (array.dtype.kind not in "iu" or array.max() > INT64_MAX)
    ):
        raise InvalidInputError(complaint)
    # An array over `bytes` cannot be made writable again, so what was checked stays checked.
    return np.frombuffer(array.astype(np.int64, copy=False).tobytes(), np.int64)


def counted(count: int, noun: str) -> str:
    """Return "1 tensor" or "1,200 tensors"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_bytes(count: int) -> str:
    """Show a size exactly, and in a binary unit too: "1,536 bytes (1.50 KiB)"."""
    units = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    exact = counted(count, "byte")
    power = (count.bit_length() - 1) // 10
    return f"{exact} ({count / 1024**power:.2f} {units[power - 1]})" if power > 0 else exact
