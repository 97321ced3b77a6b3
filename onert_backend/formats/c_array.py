"""Finding a TFLite model in C source, as `xxd -i`, TFLite Micro's tools or `c_header` write it.

The model is the list of numbers whose bytes 4 to 7 are TFLite's identifier, whatever its name and
attributes. Nothing is preprocessed. No pattern backtracks, so time grows with the file's size.
"""

import codecs
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from onert_backend._files import StrPath
from onert_backend.errors import InvalidInputError

C_SUFFIXES = (".h", ".hpp", ".c", ".cc", ".cpp", ".inc")

_IDENTIFIER = b"TFL3"
_CHUNK = 2**20  # characters that are split into numbers at a time
_MAX_DECLARATION = 1000  # characters before a list in which its name is sought

_COMMENT_OR_LITERAL = re.compile(
    rb"""
      //  (?: [^\\\r\n]++ | \\\r\n | \\. )*+
    | /\* .*? (?: \*/ | \Z )
    | "   (?: [^"\\\r\n]++ | \\. )*+ "?
    | '   (?: [^'\\\r\n] | \\. ) '
    """,
    re.DOTALL | re.VERBOSE,
)
_FIRST_EIGHT = re.compile(rb"\{ ( (?: [^,{};]*+ , ){7} [^,{};]*+ )", re.VERBOSE)
_DECLARATOR = re.compile(rb"\b (\w++) \s*+ \[ ( [^][]*+ ) \]", re.VERBOSE)
_INTEGER = re.compile(
    rb"""
    \s*+ (?: \( [a-z_] [\w\s]*+ \) \s*+ )?  # a cast
    (?P<sign> -? )
    (?: 0x (?P<hex> [0-9a-f]{1,16} ) | (?P<octal> 0[0-7]{0,20} ) | (?P<decimal> [1-9]\d{0,19} ) )
    [ul]*+ \s*+
    """,
    re.IGNORECASE | re.VERBOSE,
)


class _Array(NamedTuple):
    """A list in braces that holds a model."""

    name: str
    extent: bytes  # what stands in its square brackets
    start: int  # just after the opening brace


def is_c_source(path: StrPath) -> bool:
    """Return whether a file's name says that it is C or C++."""
    return Path(path).suffix.lower() in C_SUFFIXES


def parse_c_array(source: bytes) -> bytes:
    """Return the bytes of the one model in a C or C++ file.

    Raises:
        InvalidInputError: If there is none or several, or the array is damaged.
    """
    code = _code_of(source)
    if re.match(rb"\s*+\d", code):  # From a pipe, xxd writes the numbers alone.
        code = b"{" + code + b"}"
    arrays = list(_model_arrays(code))
    if not arrays:
        raise InvalidInputError(_why_no_model(code))
    if len(arrays) > 1:
        raise InvalidInputError(
            f'It holds {len(arrays):,} models, such as "{arrays[0].name}" and "{arrays[1].name}". '
            "Put the one that you mean in a file of its own."
        )
    array = arrays[0]
    end = code.find(b"}", array.start)
    if end < 0:
        raise InvalidInputError(f'The file is truncated: "{array.name}" has no closing brace.')
    data = _bytes_of(code[array.start : end])
    for stated in _stated_lengths(array, code[: array.start] + code[end:]):
        if stated != len(data):
            raise InvalidInputError(
                f'"{array.name}" has {len(data):,} bytes, but its stated length is {stated:,}. '
                "Generate the file again, or correct the length."
            )
    return data


def _code_of(source: bytes) -> bytes:
    """Drop the comments, and empty the literals."""
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's > writes
        source = source.decode("utf-16", errors="replace").encode()
    return _COMMENT_OR_LITERAL.sub(
        lambda found: b" " if found[0].startswith(b"/") else b'""',
        source.removeprefix(codecs.BOM_UTF8),
    )


def _model_arrays(code: bytes) -> Iterator[_Array]:
    for found in _FIRST_EIGHT.finditer(code):
        if list(map(_integer, found[1].split(b",")[4:])) == list(_IDENTIFIER):
            before = code[max(0, found.start() - _MAX_DECLARATION) : found.start()]
            declarators = _DECLARATOR.findall(before.rpartition(b";")[2])
            name, extent = declarators[-1] if declarators else (b"the array", b"")
            yield _Array(name.decode(), extent, found.start(1))


def _why_no_model(code: bytes) -> str:
    declarator = _DECLARATOR.search(code)
    if declarator and not re.search(rb"=\s*+[{\"]", code):
        return (
            f'It declares "{declarator[1][:_MAX_DECLARATION].decode()}" but holds no data. '
            "Give the file that defines the array, usually a .cc or .c of the same name."
        )
    return (
        "It holds no TFLite model: no list of numbers in it has the identifier TFL3 as its "
        "bytes 4 to 7. Give the .tflite file, or what xxd -i makes of it."
    )


def _integer(text: bytes) -> int | None:
    """Return the value of a C integer constant, if this is one."""
    found = _INTEGER.fullmatch(text)
    if found is None:
        return None
    if found["hex"]:
        return int(found["sign"] + found["hex"], 16)
    if found["octal"]:
        return int(found["sign"] + found["octal"], 8)
    return int(found["sign"] + found["decimal"])


def _byte(text: bytes) -> int:
    value = _integer(text)
    if value is None or not -128 <= value <= 255:
        shown = b" ".join(text.split())[:40].decode(errors="replace")
        raise InvalidInputError(
            f"The model's array holds {shown!r} where a byte belongs. "
            "It must be numbers with commas between them."
        )
    return value % 256


def _bytes_of(numbers: bytes) -> bytes:
    numbers = numbers.rstrip().removesuffix(b",")
    byte = cache(_byte)  # Millions of numbers have a few hundred spellings.
    parts, start = [], 0
    while start <= len(numbers):
        comma = numbers.find(b",", start + _CHUNK)
        end = len(numbers) if comma < 0 else comma
        parts.append(bytes(map(byte, numbers[start:end].split(b","))))
        start = end + 1
    return b"".join(parts)


def _stated_lengths(array: _Array, code: bytes) -> Iterator[int]:
    """Yield the number in the square brackets, and each constant that is named as the length."""
    names = re.escape(array.name.encode()) + rb"_(?:len|length|size)"
    if re.fullmatch(rb"[A-Za-z_]\w*+", array.extent.strip()):
        names += b"|" + array.extent.strip()
    assigned = rb"\b(?:%b)\s*+=\s*+(\w++)\s*+;" % names
    defined = rb"#[ \t]*+define[ \t]++(?:%b)[ \t]++(\w++)[ \t]*+(?![^\r\n])" % names
    constants = re.findall(assigned, code, re.IGNORECASE) + re.findall(defined, code, re.IGNORECASE)
    for text in (array.extent, *constants):
        if (length := _integer(text)) is not None:
            yield length
