"""Finding a TFLite model in C source, as `xxd -i`, TFLite Micro's tools or `optimize` write it.

The model is the list of numbers whose bytes 4 to 7 are TFLite's identifier, whatever its name and
attributes. The numbers are bytes, or little-endian words.

Nothing is preprocessed. No pattern backtracks, so time grows with the file's size. The model's
numbers become bytes as they are read, and only the code around them is kept as text.
"""

import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

from onert_backend.errors import InvalidInputError
from onert_backend.formats.c_code import code_of
from onert_backend.formats.tflite.survey import survey

C_SUFFIXES = (".h", ".hpp", ".hh", ".c", ".cc", ".cpp", ".cxx", ".inc", ".ino")

_IDENTIFIER = b"TFL3"
_WIDTHS = (1, 2, 4, 8)  # of a number, in bytes
_MAX_OPENING = 2**16  # characters at a list's start in which its first numbers are sought
_MAX_DECLARATION = 1000  # characters before a list in which its name is sought

# Directives may stand at a list's ends, as where #ifdef chooses between two declarations.
_DIRECTIVES = rb"(?: \s*+ \# [^\r\n{}]*+ )*+"
_FIRST_NUMBERS = re.compile(
    rb"\{ %b ( (?: [^,{};]*+ , ){1,7} [^,{};]*+ )" % _DIRECTIVES, re.VERBOSE
)
_END_OF_NUMBERS = re.compile(rb"[#}]")
_CLOSING = re.compile(rb"%b \s*+ \}" % _DIRECTIVES, re.VERBOSE)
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
    width: int  # of each number, in bytes


class CModel(NamedTuple):
    """The bytes of a model, and what is odd about their array."""

    data: bytes
    notes: tuple[str, ...]


def model_in_c_array(chunks: Iterable[bytes]) -> CModel:
    """Return the one model in a C or C++ file, which comes in chunks.

    Raises:
        InvalidInputError: If there is none or several, or the array is damaged.
    """
    code = bytearray()  # all but the models' numbers
    arrays: list[_Array] = []
    data = b""
    for opening, rest in _lists(code_of(chunks)):
        first_numbers = _FIRST_NUMBERS.match(opening)
        width = first_numbers and _width_in_a_model(first_numbers[1])
        if first_numbers and width:
            arrays.append(_Array(*_last_declarator(code), width))
            numbers = chain([opening[first_numbers.start(1) :]], rest)
            data, after = _read_list(arrays[-1], numbers)
            code += b"{" + after
        else:
            code += opening
            code += b"".join(rest)
    if not arrays:
        raise InvalidInputError(_why_no_model(bytes(code)))
    if len(arrays) > 1:
        raise InvalidInputError(
            f'It holds {len(arrays):,} models, such as "{arrays[0].name}" and "{arrays[1].name}". '
            "Put the one that you mean in a file of its own."
        )
    (array,) = arrays
    survey(data)  # The flatbuffer itself says whether it is whole.
    stated = _stated_lengths(array, bytes(code))
    stale = set(stated) - {len(data), len(data) // array.width}
    notes = tuple(
        f'"{array.name}" has {len(data):,} bytes, but its stated length is {length:,}. '
        "The whole array is used."
        for length in sorted(stale)
    )
    return CModel(data, notes)


def _lists(code: Iterable[bytes]) -> Iterator[tuple[bytes, Iterator[bytes]]]:
    """Cut code before each opening brace. Yield the start of each part, and the rest in pieces."""
    for braces, group in groupby(_after_how_many_braces(code), itemgetter(0)):
        rest: Iterator[bytes] = map(itemgetter(1), group)
        opening = b""
        while len(opening) < _MAX_OPENING and (piece := next(rest, None)) is not None:
            opening += piece
        if braces == 0 and re.match(rb"\s*+\d", opening):  # From a pipe, xxd writes no braces.
            yield b"{" + opening, chain(rest, [b"}"])
        else:
            yield opening, rest


def _after_how_many_braces(code: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    braces = 0
    for piece in code:
        before, *lists = piece.split(b"{")
        yield braces, before
        for text in lists:
            braces += 1
            yield braces, b"{" + text


def _width_in_a_model(first_numbers: bytes) -> int | None:
    """Return the bytes of each number with which a list begins as a model, if there are such."""
    values = list(map(_integer, first_numbers.split(b",")))
    for width in _WIDTHS:
        head = b"".join(_packed(value, width) or b"" for value in values[: 8 // width])
        if head[4:] == _IDENTIFIER:
            return width
    return None


def _last_declarator(code: bytearray) -> tuple[str, bytes]:
    """Return the name and the extent of the array whose list follows some code."""
    declarators = _DECLARATOR.findall(bytes(code[-_MAX_DECLARATION:]).rpartition(b";")[2])
    name, extent = declarators[-1] if declarators else (b"the array", b"")
    return name.decode(), extent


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


def _read_list(array: _Array, pieces: Iterator[bytes]) -> tuple[bytes, bytes]:
    """Return the bytes of a list's numbers, and the code that follows them."""
    number = lru_cache(4096)(partial(_number, array.width))  # Bytes have a few hundred spellings.
    data = io.BytesIO()
    unfinished = bytearray()  # what follows the last comma so far
    after = b""
    for piece in pieces:
        if end := _END_OF_NUMBERS.search(piece):
            after = b"".join((piece[end.start() :], *pieces))
        first, *others = piece[: end.start() if end else None].split(b",")
        unfinished += first
        if others:
            data.write(b"".join(map(number, (bytes(unfinished), *others[:-1]))))
            unfinished = bytearray(others[-1])
    if not _CLOSING.match(after):
        cause = "an #if or the like among its numbers" if after else "no closing brace"
        raise InvalidInputError(f'The file is truncated or unclear: "{array.name}" has {cause}.')
    if unfinished.strip():
        data.write(number(bytes(unfinished)))
    return data.getvalue(), after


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
