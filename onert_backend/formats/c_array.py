"""Finding a TFLite model in C source, as `xxd -i`, TFLite Micro's tools or `optimize` write it.

The model is the list of numbers whose bytes 4 to 7 are TFLite's identifier, whatever its name and
attributes. The numbers are bytes, or little-endian words.

Nothing is preprocessed. No pattern backtracks, so time grows with the file's size.
"""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from onert_backend.errors import InvalidInputError
from onert_backend.formats.tflite.survey import survey

C_SUFFIXES = (".h", ".hpp", ".hh", ".c", ".cc", ".cpp", ".cxx", ".inc", ".ino")

_IDENTIFIER = b"TFL3"
_WIDTHS = (1, 2, 4, 8)  # of a number, in bytes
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
# Directives may stand at a list's ends, as where #ifdef chooses between two declarations.
_DIRECTIVES = rb"(?: \s*+ \# [^\r\n{}]*+ )*+"
_FIRST_NUMBERS = re.compile(
    rb"\{ %b ( (?: [^,{};]*+ , ){1,7} [^,{};]*+ )" % _DIRECTIVES, re.VERBOSE
)
_TO_THE_END = re.compile(rb"( [^#}]*+ ) %b \s*+ (\})?" % _DIRECTIVES, re.VERBOSE)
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
    start: int  # of its first number
    width: int  # of each number, in bytes


class CModel(NamedTuple):
    """The bytes of a model, and what is odd about their array."""

    data: bytes
    notes: tuple[str, ...]


def model_in_c_array(source: bytes) -> CModel:
    """Return the one model in a C or C++ file.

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
    numbers = _TO_THE_END.match(code, array.start)
    assert numbers is not None
    if not numbers[2]:
        cause = "an #if or the like among its numbers" if b"#" in numbers[0] else "no closing brace"
        raise InvalidInputError(f'The file is truncated or unclear: "{array.name}" has {cause}.')
    data = _bytes_of(numbers[1], array.width)
    survey(data)  # The flatbuffer itself says whether it is whole.
    stated = _stated_lengths(array, code[: array.start] + code[numbers.end() :])
    stale = set(stated) - {len(data), len(data) // array.width}
    notes = tuple(
        f'"{array.name}" has {len(data):,} bytes, but its stated length is {length:,}. '
        "The whole array is used."
        for length in sorted(stale)
    )
    return CModel(data, notes)


def _code_of(source: bytes) -> bytes:
    """Drop the comments, and empty the literals."""
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's > writes
        source = source.decode("utf-16", errors="replace").encode()
    return _COMMENT_OR_LITERAL.sub(
        lambda found: b" " if found[0].startswith(b"/") else b'""',
        source.removeprefix(codecs.BOM_UTF8),
    )


def _model_arrays(code: bytes) -> Iterator[_Array]:
    for found in _FIRST_NUMBERS.finditer(code):
        first = list(map(_integer, found[1].split(b",")))
        for width in _WIDTHS:
            head = b"".join(_packed(value, width) or b"" for value in first[: 8 // width])
            if head[4:] == _IDENTIFIER:
                before = code[max(0, found.start() - _MAX_DECLARATION) : found.start()]
                declarators = _DECLARATOR.findall(before.rpartition(b";")[2])
                name, extent = declarators[-1] if declarators else (b"the array", b"")
                yield _Array(name.decode(), extent, found.start(1), width)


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


def _packed(value: int | None, width: int) -> bytes | None:
    """Return the bytes of a number, signed or not, if it fits in so many."""
    if value is None or not -(256**width) // 2 <= value < 256**width:
        return None
    return value.to_bytes(width, "little", signed=value < 0)


def _number(width: int, text: bytes) -> bytes:
    packed = _packed(_integer(text), width)
    if packed is None:
        shown = b" ".join(text.split())[:40].decode(errors="replace")
        raise InvalidInputError(
            f"The model's array holds {shown!r} where a {'byte' if width == 1 else 'word'} "
            "belongs. It must be numbers with commas between them."
        )
    return packed


def _bytes_of(numbers: bytes, width: int) -> bytes:
    numbers = numbers.rstrip().removesuffix(b",")
    number = lru_cache(4096)(partial(_number, width))  # Bytes have a few hundred spellings.
    parts = []
    start = 0
    while start <= len(numbers):
        comma = numbers.find(b",", start + _CHUNK)
        end = len(numbers) if comma < 0 else comma
        parts.append(b"".join(map(number, numbers[start:end].split(b","))))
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
