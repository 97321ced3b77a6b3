"""`onert-backend backends --check`."""

import json
import re

import numpy as np
import pytest

import onert_backend as ob
from onert_backend.backend.catalog import BackendStatus
from onert_backend.testing import BackendSuite, check
from tests.support import run_python

CHECKS = sum(name.startswith("test_") for name in dir(BackendSuite)) + 3  # and the large ones
SIZE = 4 << 20


class Plain(ob.Backend):
    name = "plain"

    def _allocate(self, size):
        return ob.HostArena(np.zeros(size, np.uint8))


class Full(Plain):
    def _allocate(self, size):
        if size >= SIZE:
            raise ob.CapacityError("No room.")
        return super()._allocate(size)


def with_fill(fill):
    tensor = type("Faulty", (ob.Tensor,), {"_fill": fill})
    return type("Faulty", (Plain,), {"tensor_types": ob.TensorTypes(tensor)})()


def fill_one_too_far(self, element):
    arena, offset, size = self.buffer
    count = min(size + element.itemsize, arena.size - offset) // element.itemsize
    arena.tensor(offset, count, self.data_type).write(np.full(count, element))


def fill_the_first_megabyte(self, element):
    self.numpy().reshape(-1)[: (1 << 20) // element.itemsize] = element


def fill_that_crashes(self, element):
    raise RuntimeError("The driver\nsays no. " + "Really. " * 100)


@pytest.fixture
def run_check(cli, monkeypatch):
    """Run the command with one backend that can run, and one that cannot."""
    statuses = [BackendStatus("mine", True, None), BackendStatus("other", False, "No driver.")]
    monkeypatch.setattr(check, "TENSOR_BYTES", SIZE)
    monkeypatch.setattr("onert_backend.cli.backends.list_backends", lambda: statuses)

    def run(backend, *options):
        monkeypatch.setattr("onert_backend.cli.backends.get_backend", lambda name: backend)
        return cli("backends", "--check", *options)

    return run


def test_sound_backend_passes_and_its_bandwidth_counts_reads_and_writes(run_check, monkeypatch):
    monkeypatch.setattr("timeit.repeat", lambda *_, **__: [1.0, SIZE / 1e9])
    outcome = run_check(Plain())
    assert outcome.status == 0
    assert [line.strip() for line in outcome.out.splitlines()] == [
        "mine         available",
        f"passed all {CHECKS} checks",
        "fill 1.0 GB/s, copy 2.0 GB/s, accumulate 3.0 GB/s",
        "other        unavailable. No driver.",
    ]


@pytest.mark.parametrize(
    ("fill", "failure"),
    [
        (fill_one_too_far, "fill: AssertionError: A byte outside"),
        (fill_the_first_megabyte, "large_fill: AssertionError: 786,432 values differ"),
        (fill_that_crashes, "fill: RuntimeError: The driver says no."),
    ],
)
def test_faulty_backend_fails_with_the_check_and_the_cause(run_check, fill, failure):
    outcome = run_check(with_fill(fill))
    assert outcome.status == 1
    assert re.search(rf"FAILED \d+ of {CHECKS} checks", outcome.out)
    assert failure in outcome.out
    assert max(map(len, outcome.out.splitlines())) < 300


def test_device_with_little_room_passes_without_a_bandwidth(run_check):
    outcome = run_check(Full())
    assert outcome.status == 0
    assert "too little of its memory is free" in outcome.out


def test_json_has_the_findings_and_the_same_status(run_check):
    outcome = run_check(with_fill(fill_the_first_megabyte), "--json")
    mine, other = json.loads(outcome.out)
    assert outcome.status == 1
    assert other == {"name": "other", "available": False, "reason": "No driver.", "check": None}
    assert mine["check"]["passed"] == CHECKS - 1
    assert [failure["check"] for failure in mine["check"]["failures"]] == ["large_fill"]
    assert list(mine["check"]["bandwidth"]) == ["copy", "accumulate"]


def test_our_backends_pass_with_no_test_package():
    code = """
import sys
sys.modules.update(dict.fromkeys(["pytest", "_pytest", "pytest_benchmark", "hypothesis", "torch"]))
from onert_backend.cli import main
main(["backends", "--check", "--json"])
"""
    checked = {e["name"]: e["check"] for e in json.loads(run_python(code)) if e["available"]}
    assert "cpu-numba" in checked
    assert all(each["passed"] == CHECKS for each in checked.values())
