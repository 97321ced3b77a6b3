"""Benchmarks add rows to named tables, which are printed when the run ends."""

from collections import defaultdict

import pytest
from rich import box
from rich.console import Console
from rich.table import Table

from tests.conftest import shared  # noqa: F401 - a fixture

_TABLES = defaultdict(list)


@pytest.fixture
def record():
    return lambda title, row: _TABLES[title].append(row)


def pytest_unconfigure():
    for title, rows in _TABLES.items():
        table = Table(*rows[0], title=title, box=box.MARKDOWN)
        for row in rows:
            table.add_row(
                *(f"{cell:,}" if isinstance(cell, int) else cell for cell in row.values())
            )
        Console(width=200).print(table)
