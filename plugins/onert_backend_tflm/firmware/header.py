"""Writing a model as a header for firmware.

The model and the macros are C99 and C++11, and include nothing. C++ that has TFLite Micro on its
include path also gets the checks of its build, the function that sets the model up, and with
--tables-in-flash the header's own kernels.
"""

import os
import re
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from onert_backend import Graph
from onert_backend_tflm.arena.tail import resource_variables
from onert_backend_tflm.builds import ALIGNMENT, Build
from onert_backend_tflm.firmware import HEADER_SUFFIXES
from onert_backend_tflm.firmware.guards import guards
from onert_backend_tflm.firmware.resolver import Registration, registrations
from onert_backend_tflm.firmware.tables import initializer, tables_of
from onert_backend_tflm.firmware.template import filled
from onert_backend_tflm.kernels.in_header import REPLACED, WRAPPED
from onert_backend_tflm.request import MicroRequest
from onert_backend_tflm.verdict import MicroFit

NO_ARENA_SIZE = (
    "With no --target, the header gives no arena size, since none would be true on a device."
)

# `has_tables_in_flash` looks for this in headers that users have stored, so it must not change.
_TABLES_IN_FLASH = "The convolutions' tables are in flash."
_MAX_OPENING_COMMENT = 2048  # bytes

_BYTES_PER_LINE = 16


def write_header(
    draft: Path, model: bytes, graph: Graph, fit: MicroFit, request: MicroRequest
) -> None:
    """Write the header of a model, whose names begin with that of the verdict's output."""
    assert fit.output is not None
    name = c_name(fit.output)
    operators = registrations(graph)
    remarks = "\n *\n".join(
        textwrap.fill(remark, 96, initial_indent=" * ", subsequent_indent=" * ")
        for remark in _remarks(fit, request)
    )
    # The include guard has a checksum, so that two headers of one name clash at compile time.
    # With a guard of the name alone, the second would silently be the first.
    checksum = zlib.crc32(remarks.encode(), zlib.crc32(model))
    opening = filled(
        "opening",
        name,
        remarks=remarks,
        checksum=f"{checksum:08X}",
        arena=_arena(name.upper(), None if request.is_portable else fit.size),
        operator_count=len(operators),
        adding_macro=_adding_macro(name, operators, request.build),
        size=len(model),
    )
    sections = "\n".join(_sections(name, graph, operators, request))
    with draft.open("w", encoding="ascii", newline="\n") as file:
        file.write(opening)
        file.writelines(_lines(model))
        file.write(filled("closing", name, sections=sections))


def has_tables_in_flash(graph: Graph) -> bool:
    """Return whether a model was loaded from a header that was written with --tables-in-flash."""
    if graph.source is None or graph.source.path.suffix.lower() not in HEADER_SUFFIXES:
        return False
    with graph.source.open() as file:
        return _TABLES_IN_FLASH.encode() in file.read(_MAX_OPENING_COMMENT)


def _remarks(fit: MicroFit, request: MicroRequest) -> Iterator[str]:
    """Yield the paragraphs of the opening comment. They must hold no text of the user's."""
    if request.is_portable:
        yield NO_ARENA_SIZE
        return
    yield f"Target: {request.build.name}, with {request.build.kernels}."
    yield f"The arena's size is for {request.build.release}."
    if fit.limits.reserve:
        yield f"It includes a reserve of {fit.limits.reserve} bytes."
    if request.build.tables_in_flash:
        yield f"{_TABLES_IN_FLASH} The arena is too small unless this header adds the operators."
    if fit.change and fit.change.kernels:
        yield f"The model's memory plan is safe only with {fit.change.kernels}."


def _sections(
    name: str, graph: Graph, operators: Sequence[Registration], request: MicroRequest
) -> Iterator[str]:
    """Yield the C++ that needs the runtime."""
    builtins = {each.operator for each in operators if not each.custom}
    if not request.is_portable:
        yield guards(name, request.build, builtins)
    if request.build.tables_in_flash and builtins.intersection(WRAPPED):
        yield filled("tables", name, tables=initializer(tables_of(graph)))
    if request.build.tables_in_flash and builtins.intersection(REPLACED):
        yield filled("copies", name)
    yield _set_up(name, graph, operators)


def _set_up(name: str, graph: Graph, operators: Sequence[Registration]) -> str:
    kernels = _users_kernels(operators).values()
    parameters = [f"const TFLMRegistration* {kernel}" for kernel in kernels]
    variables = len(resource_variables(graph))
    creation = f"tflite::MicroResourceVariables::Create(allocator, {variables})"
    return filled(
        "set_up",
        name,
        parameters=", ".join(parameters),
        more_parameters="".join(f", {parameter}" for parameter in parameters),
        more_arguments="".join(f", {kernel}" for kernel in kernels),
        resolver_size=max(len(operators), 1),  # C++ has no empty arrays.
        variables=creation if variables else "nullptr",
    )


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


def _users_kernels(operators: Sequence[Registration]) -> dict[Registration, str]:
    """Name a parameter for each operator whose kernel the firmware must bring."""
    unknown = (each for each in operators if each.custom and not each.method)
    return {each: f"kernel{number}" for number, each in enumerate(unknown, 1)}


def _adding_macro(name: str, operators: Sequence[Registration], build: Build) -> str:
    comment = ["Adds the operators to a tflite::MicroMutableOpResolver. True if all were added."]
    kernels = _users_kernels(operators)
    steps = [f"{name.upper()}_LIBRARY_MATCHES"]
    for each in operators:
        literal = _string_literal(each.operator)
        if each.method:
            own = _own_kernel(name, each) if build.tables_in_flash else ""
            steps.append(f"(resolver).{each.method}({own}) == kTfLiteOk /* {literal} */")
        elif kernel := kernels.get(each):
            comment.append(f"{kernel} points to your TFLMRegistration for {literal}.")
            steps.append(f"(resolver).AddCustom({literal}, ({kernel})) == kTfLiteOk")
        else:
            steps.append(f"false /* TFLite Micro has no kernel for {literal}. */")
    explanation = "\n * ".join(comment)
    parameters = ", ".join(("resolver", *kernels.values()))
    condition = " && \\\n   ".join(steps)
    return (
        f"/* {explanation} */\n"
        f"#define {name.upper()}_ADD_OPERATORS({parameters}) \\\n  ({condition})"
    )


def _own_kernel(name: str, registration: Registration) -> str:
    """Return the C++ that makes the header's registration of an operator, if it has one."""
    operator = registration.operator
    if operator in WRAPPED:
        return f"{name}_detail::WithTables<tflite::Register_{operator}>()"
    return f"{name}_detail::Register_{operator}()" if operator in REPLACED else ""


def _string_literal(text: str) -> str:
    """Quote text so that it can end no string, comment or line, and holds no trigraph."""
    escaped = re.sub(rb"[^\w .:-]", lambda found: b"\\%03o" % ord(found[0]), text.encode())
    return f'"{escaped.decode()}"'


def _lines(data: bytes) -> Iterator[str]:
    for start in range(0, len(data), _BYTES_PER_LINE):
        digits = data[start : start + _BYTES_PER_LINE].hex(",")
        yield f"  0x{digits.replace(',', ', 0x')},\n"
