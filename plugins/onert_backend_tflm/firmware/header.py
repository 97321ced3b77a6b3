"""Writing a model as a header for firmware. It is C99 and C++11, and includes nothing."""

import os
import re
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from onert_backend import Graph
from onert_backend_tflm.builds import ALIGNMENT
from onert_backend_tflm.firmware.resolver import Registration, registrations
from onert_backend_tflm.request import MicroRequest
from onert_backend_tflm.verdict import MicroFit

NO_ARENA_SIZE = (
    "With no --target, the header gives no arena size, since none would be true on a device."
)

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


def write_header(
    draft: Path, model: bytes, graph: Graph, fit: MicroFit, request: MicroRequest
) -> None:
    """Write the header of a model, whose names begin with that of the verdict's output."""
    assert fit.output is not None
    name = c_name(fit.output)
    operators = registrations(graph)
    paragraphs = (
        textwrap.fill(remark, 96, initial_indent=" * ", subsequent_indent=" * ")
        for remark in _remarks(fit, request)
    )
    text = _HEADER.format(
        name=name,
        NAME=name.upper(),
        checksum=zlib.crc32(model),
        remarks="\n *\n".join(paragraphs),
        arena=_arena(name.upper(), None if request.is_portable else fit.size),
        operator_count=len(operators),
        operators=_adding_macro(name.upper(), operators),
        size=len(model),
        alignment=ALIGNMENT,
        data="\n".join(_lines(model)),
    )
    draft.write_bytes(text.encode("ascii"))


def _remarks(fit: MicroFit, request: MicroRequest) -> Iterator[str]:
    """Yield the paragraphs of the opening comment. They must hold no text of the user's."""
    if request.is_portable:
        yield NO_ARENA_SIZE
        return
    yield f"Target: {request.build.name}, with {request.build.kernels}."
    yield f"The arena's size is for {request.build.release}."
    if fit.limits.reserve:
        yield f"It includes a reserve of {fit.limits.reserve} bytes."
    if fit.change and fit.change.kernels:
        yield f"The model's memory plan is safe only with {fit.change.kernels}."


def c_name(path: Path) -> str:
    """Return a file's stem as an identifier. A checksum keeps apart those that had to change."""
    stem = path.stem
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
    parameters = ["resolver"]
    steps = []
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
    explanation = "\n * ".join(comment)
    condition = " && \\\n   ".join(steps or ["true"])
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
