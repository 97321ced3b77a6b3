"""Traces and plans as CSV, in MiniMalloc's format, however a spreadsheet has saved it."""

import csv
import io
import itertools
import logging
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from onert_backend._files import StrPath, replacing
from onert_backend._values import INT64_MAX
from onert_backend.errors import InvalidInputError
from onert_backend.planning.plan import Plan
from onert_backend.planning.problem import (
    MAX_BUFFERS,
    InvalidBufferError,
    Problem,
    check_buffer_count,
)

_logger = logging.getLogger(__name__)

_REQUIRED = ("id", "lower", "upper", "size")
_COLUMNS = {
    **{name: name for name in (*_REQUIRED, "alignment", "offset", "gaps")},
    "buffer": "id",
    "buffer_id": "id",
    "start": "lower",
    "begin": "lower",
    "end": "upper",
}
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 100
_READABLE = (
    "We read a trace saved as CSV UTF-8 or by PyTorch's profiler, a model named .tflite, .circle "
    "or .onnx, and a TFLite model as a C array."
)

# "64.0" and "64,00" are 64. Three zeros could be a thousands group, so they are not accepted.
_ZERO_FRACTION = re.compile(r"[.,](0{1,2}|0{4,})$")

# A spreadsheet runs a cell that starts like a formula, and we strip the spaces around a cell. An
# apostrophe guards against each. An id that looks guarded gets one more, so that it reads back.
_NEEDS_GUARD = re.compile(r"\A(?='*[=+\-@\s])|\s'*\Z")
_GUARD = re.compile(r"\A'(?='*[=+\-@\s])|(\s'*)'\Z")


class _HeaderRow(NamedTuple):
    row: int
    separator: str
    columns: dict[str, int]
    inclusive: bool  # whether the upper bound is an "end"
    width: int


def parse_trace_csv(data: bytes, path: StrPath) -> Problem:
    """Parse a trace. A filled `offset` cell pins its buffer."""
    table = _parse(data, path)
    return table.problem(fixed=table.offsets())


def _parse(data: bytes, path: StrPath) -> "_TraceRows":
    _check_text(data, path)
    header = _find_header(data, path)
    if data.count(b"\n") > MAX_BUFFERS:
        rows = itertools.islice(io.BytesIO(data), header.row, None)
        try:
            check_buffer_count(sum(1 for row in rows if row.strip(b",;| \t\r\n")))
        except InvalidInputError as error:
            raise InvalidInputError(f"{path}: {error}") from None
    table = _TraceRows(header, path)
    for row, cells in itertools.islice(_rows(data, header.separator, path), header.row, None):
        if "".join(cells).strip():
            table.add(row, cells)
    return table


def write_trace(problem: Problem, path: StrPath) -> None:
    """Write a trace, whole or not at all. Pins go in the `offset` column."""
    pins = (problem.fixed.get(position, "") for position in range(len(problem)))
    _write(problem, pins if problem.fixed else None, path)


def write_plan_csv(plan: Plan, path: StrPath) -> None:
    """Write a plan as its trace with every offset filled in."""
    _write(plan.problem, plan.offsets.tolist(), path)


def parse_plan_csv(data: bytes, path: StrPath) -> tuple[Problem, list[int]]:
    """Return the problem and the unverified offsets of a plan. A CSV cannot say which were pins."""
    table = _parse(data, path)
    problem = table.problem(fixed={})
    offsets = table.offsets()
    for position in range(len(problem)):
        if position not in offsets:
            raise InvalidInputError(
                f'{path}: buffer "{problem.ids[position]}" has no offset, so this is a trace and '
                'not a plan. Make a plan of it with "onert-backend plan".'
            )
    return problem, list(offsets.values())


def _write(problem: Problem, offsets: Iterable[object] | None, path: StrPath) -> None:
    columns: dict[str, Iterable[object]] = {
        "id": (_NEEDS_GUARD.sub(r"\g<0>'", name) for name in problem.ids),
        "lower": problem.lower.tolist(),
        "upper": problem.upper.tolist(),
        "size": problem.size.tolist(),
    }
    if (problem.alignment != 1).any():
        columns["alignment"] = problem.alignment.tolist()
    if offsets is not None:
        columns["offset"] = offsets
    # Another spreadsheet may split at any separator, and start a formula in the middle of an id.
    plain = not re.search(r"[;\t|\r]", "".join(problem.ids))
    quoting: Any = csv.QUOTE_MINIMAL if plain else csv.QUOTE_NONNUMERIC
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=quoting)
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


def _check_text(data: bytes, path: StrPath) -> None:
    try:
        data.decode()
        at = data.find(b"\0")
    except UnicodeDecodeError as error:
        at = error.start
    if at >= 0:
        row = data.count(b"\n", 0, at) + 1
        _refuse(path, row, f"this is a binary file, or not UTF-8 text. {_READABLE}")


def _rows(data: bytes, separator: str, path: StrPath) -> Iterator[tuple[int, list[str]]]:
    """Yield rows, numbered as a spreadsheet numbers them."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")
    # The reader ends an open quote silently at the end of the file, with all the rows after it
    # inside. A last line of our own shows whether that happened.
    reader = csv.reader(itertools.chain(text, "\0"), delimiter=separator, skipinitialspace=True)
    row = 0
    try:
        for row, cells in enumerate(reader, 1):
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\0"):
                _refuse(path, row, "a quote is opened and never closed.")
            yield row, cells
    except csv.Error as error:
        _refuse(path, row + 1, f"this is not CSV ({error}). Look for a quote that is not closed.")


def _find_header(data: bytes, path: StrPath) -> _HeaderRow:
    """Take the row and the separator that give the most required columns."""
    best_score = 0
    best = (1, ",", [""])
    for separator in _SEPARATORS:
        try:
            for row, cells in itertools.islice(_rows(data, separator, path), _HEADER_WITHIN_ROWS):
                names = [re.sub(r"[\s-]", "_", cell.strip().lower()) for cell in cells]
                score = len({_COLUMNS.get(name) for name in names}.intersection(_REQUIRED))
                if score > best_score:
                    best_score = score
                    best = (row, separator, names)
        except InvalidInputError:
            continue  # With the right separator, reading the rows will report it.

    row, separator, names = best
    columns: dict[str, int] = {}
    for position, name in enumerate(names):
        if name in _COLUMNS and columns.setdefault(_COLUMNS[name], position) != position:
            twin = names[columns[_COLUMNS[name]]]
            _refuse(path, row, f'the columns "{twin}" and "{name}" mean the same. Remove one.')
    if missing := ", ".join(f'"{name}"' for name in _REQUIRED if name not in columns):
        advice = "A trace starts with: id,lower,upper,size"
        if not columns:
            advice = f"{_READABLE} {advice}"
        _refuse(path, row, f"missing column {missing}. {advice}")
    return _HeaderRow(row, separator, columns, names[columns["upper"]] == "end", len(names))


class _TraceRows:
    """Collects the rows of a trace."""

    def __init__(self, header: _HeaderRow, path: StrPath) -> None:
        self._header = header
        self._path = path
        self._rows = array("q")
        self._ids: list[str] = []
        names = ("lower", "upper", "size", "alignment", "offset")
        self._numbers = {name: array("q") for name in names if name in header.columns}
        self._pinned = array("q")
        self._has_gaps = False

    def add(self, row: int, cells: list[str]) -> None:
        columns = self._header.columns
        width = self._header.width
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                _refuse(
                    self._path,
                    row,
                    f"there are {len(cells)} cells under a header of {width}. Write numbers "
                    "without thousands separators, and quote an id that holds a separator.",
                )
            cells += [""] * (width - len(cells))
        for name, numbers in self._numbers.items():
            cell = cells[columns[name]]
            try:
                numbers.append(int(cell))
            except (ValueError, OverflowError):
                if name == "offset" and not cell.strip():
                    continue
                numbers.append(self._number(row, name, cell.strip()))
            if name == "offset":
                self._pinned.append(len(self._ids))
        name = cells[columns["id"]].strip()
        self._ids.append(_GUARD.sub(r"\1", name) if "'" in name else name)
        self._rows.append(row)
        self._has_gaps |= "gaps" in columns and bool(cells[columns["gaps"]].strip())

    def _number(self, row: int, name: str, cell: str) -> int:
        """Read a whole number in any form that a spreadsheet may give it."""
        if not cell:
            if name == "alignment":
                return 1
            _refuse(self._path, row, f"the {name} is empty.")
        digits = _ZERO_FRACTION.sub("", cell).replace("\N{MINUS SIGN}", "-")
        if not re.fullmatch(r"[-+]?\d+", digits):
            _refuse(
                self._path,
                row,
                f'the {name} "{cell[:40]}" is not a whole number. Write it in plain digits, with '
                "no fraction, unit, exponent or thousands separator.",
            )
        if len(digits) > 40 or abs(int(digits)) >= 2**63:
            _refuse(self._path, row, f"the {name} does not fit a 64-bit integer.")
        return int(digits)

    def offsets(self) -> dict[int, int]:
        return dict(zip(self._pinned, self._numbers.get("offset", ()), strict=True))

    def problem(self, fixed: dict[int, int]) -> Problem:
        if self._has_gaps:
            _logger.warning("%s: buffers with gaps count as live throughout.", self._path)
        numbers = {name: np.array(values, np.int64) for name, values in self._numbers.items()}
        sizes = numbers["size"]
        is_named_total = len(sizes) > 2 and self._ids[-1].lower() in ("total", "sum")
        if is_named_total and sizes[-1] == sizes[:-1].sum():
            _refuse(self._path, self._rows[-1], "this looks like a total. Remove or rename it.")
        if self._header.inclusive:
            for position in np.flatnonzero(numbers["upper"] == INT64_MAX)[:1]:
                cause = f"the end is too large. It is inclusive, so at most {INT64_MAX - 1}."
                _refuse(self._path, self._rows[position], cause)
        try:
            return Problem(
                numbers["lower"],
                numbers["upper"] + self._header.inclusive,
                numbers["size"],
                ids=self._ids,
                alignment=numbers.get("alignment", 1),
                fixed=fixed,
            )
        except InvalidBufferError as error:
            _refuse(self._path, self._rows[error.position], str(error))
        except InvalidInputError as error:
            raise InvalidInputError(f"{self._path}: {error}") from None


def _refuse(path: StrPath, row: int, cause: str) -> NoReturn:
    raise InvalidInputError(f"{path}, row {row}: {cause}") from None
