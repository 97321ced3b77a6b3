"""Writing a model as a header for firmware. It is C99 and C++11, and includes nothing."""

import os
import re
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from onert_backend._files import StrPath
from onert_backend.targets.tflm import ALIGNMENT, Registration

HEADER_SUFFIXES = (".h", ".hpp")

_BYTES_PER_LINE = 16

# The guard has the model's checksum, so that two models of one name clash at compile time.
# With a guard of the name alone, the second would silently be the first.
_HEADER = """\
/* A model for TFLite Micro. Written by onert-backend optimize: do not edit.
 *
{remarks}
 */
#ifndef {NAME}_{checksum:08X}_H
#define {NAME}_{checksum:08X}_H

{arena}

#define {NAME}_OPERATOR_COUNT {operator_count}

{operators}

#define {NAME}_DATA_SIZE {size}

#if defined(__GNUC__) || defined(__clang__)
__attribute__((aligned({alignment}), unused))
#elif defined(__cplusplus)
alignas({alignment})
#else
_Alignas({alignment})
#endif
static const unsigned char {name}_data[{NAME}_DATA_SIZE] = {{
{data}
}};

#endif
"""


class Deployment(NamedTuple):
    """What a header tells the firmware about its model.

    Attributes:
        arena_size: None if it is not known for a device. The header then defines none.
        remarks: Paragraphs for the opening comment. They must hold no text of the user's.
    """

    arena_size: int | None
    operators: Sequence[Registration]
    remarks: Sequence[str]


def c_header(model: bytes, path: StrPath, deployment: Deployment) -> bytes:
    """Return the contents of a header, whose names begin with that of the file."""
    name = c_name(path)
    paragraphs = (
        textwrap.fill(remark, 96, initial_indent=" * ", subsequent_indent=" * ")
        for remark in deployment.remarks
    )
    return _HEADER.format(
        name=name,
        NAME=name.upper(),
        checksum=zlib.crc32(model),
        remarks="\n *\n".join(paragraphs),
        arena=_arena(name.upper(), deployment.arena_size),
        operator_count=len(deployment.operators),
        operators=_adding_macro(name.upper(), deployment.operators),
        size=len(model),
        alignment=ALIGNMENT,
        data="\n".join(_lines(model)),
    ).encode("ascii")


def c_name(path: StrPath) -> str:
    """Return a file's stem as an identifier. A checksum keeps apart those that had to change."""
    stem = Path(path).stem
    name = "_".join(re.findall("[a-z0-9]+", stem.lower()))
    if not name[:1].isalpha():
        name = f"model_{name}".rstrip("_")
    return name if name == stem else f"{name}_{zlib.crc32(os.fsencode(stem)):08x}"


def _arena(prefix: str, size: int | None) -> str:
    if size is None:
        return f"/* {prefix}_ARENA_SIZE is not defined: run optimize with --target to get it. */"
    return (
        f"/* The arena must start at a multiple of {ALIGNMENT} bytes. */\n"
        f"#define {prefix}_ARENA_SIZE {size}"
    )


def _adding_macro(prefix: str, operators: Sequence[Registration]) -> str:
    comment = ["Adds the operators to a tflite::MicroMutableOpResolver. True if all were added."]
    parameters, steps = ["resolver"], []
    for operator, method, custom in operators:
        literal = _string_literal(operator)
        if method:
            steps.append(f"(resolver).{method}() == kTfLiteOk /* {literal} */")
        elif custom:
            kernel = f"kernel{len(parameters)}"
            parameters.append(kernel)
            comment.append(f"{kernel} points to your TFLMRegistration for {literal}.")
            steps.append(f"(resolver).AddCustom({literal}, ({kernel})) == kTfLiteOk")
        else:
            steps.append(f"false /* TFLite Micro has no kernel for {literal}. */")
    explanation, condition = "\n * ".join(comment), " && \\\n   ".join(steps or ["true"])
    return (
        f"/* {explanation} */\n"
        f"#define {prefix}_ADD_OPERATORS({', '.join(parameters)}) \\\n  ({condition})"
    )


def _string_literal(text: str) -> str:
    """Quote text so that it can end no string, comment or line, and holds no trigraph."""
    escaped = re.sub(rb"[^\w .:-]", lambda found: b"\\%03o" % ord(found[0]), text.encode())
    return f'"{escaped.decode()}"'


def _lines(data: bytes) -> Iterator[str]:
    for start in range(0, len(data), _BYTES_PER_LINE):
        digits = data[start : start + _BYTES_PER_LINE].hex(",")
        yield f"  0x{digits.replace(',', ', 0x')},"
