"""The code of a C file, without its comments and literals, a piece at a time.

A model's source is six times as large as the model, so it is never in memory as a whole.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

_COMMENT_OR_LITERAL = re.compile(
    rb"""
      //  (?: [^\\\r\n]++ | \\\r\n | \\. )*+
    | /\* .*? (?: \*/ | \Z )
    | "   (?: [^"\\\r\n]++ | \\. )*+ "?
    | '   (?: [^'\\\r\n] | \\. ) '
    """,
    re.DOTALL | re.VERBOSE,
)
_TO_THE_LAST_COMMA = re.compile(rb".*[^'],", re.DOTALL)  # but for one in ','


def code_of(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a file's text with the comments dropped, and the literals emptied."""
    opener = b""  # of the comment or string that the last piece ended in
    for piece in _cut_after_commas(_utf8(chunks)):
        code, opener = _stripped(opener + piece)
        yield code


def _utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = iter(chunks)
    first = next(rest, b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's > writes
        return map(str.encode, codecs.iterdecode(chain([first], rest), "utf-16", "replace"))
    return chain([first.removeprefix(codecs.BOM_UTF8)], rest)


def _cut_after_commas(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut a text anew, where no cut can part an escape or a comment's two-character mark."""
    held: list[bytes] = []
    for chunk in chunks:
        if found := _TO_THE_LAST_COMMA.match(chunk):
            yield b"".join((*held, found[0]))
            held = [chunk[found.end() :]]
        else:
            held.append(chunk)
    yield b"".join(held)


def _stripped(piece: bytes) -> tuple[bytes, bytes]:
    """Return a piece's code, and the opener of the comment or string that it ends in, if any."""
    opener = b""

    def stand_in(found: re.Match[bytes]) -> bytes:
        nonlocal opener
        is_comment = found[0].startswith(b"/")
        if found.end() == len(piece):  # That is at a comma, which closes nothing.
            opener = found[0][:2] if is_comment else b'"'
        return b" " if is_comment else b'""'

    code = _COMMENT_OR_LITERAL.sub(stand_in, piece)
    return code, opener
