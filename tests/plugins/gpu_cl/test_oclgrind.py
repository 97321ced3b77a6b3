"""The conformance suite on Oclgrind, which simulates a GPU and watches each access to memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

SUITE = Path(__file__).with_name("simulated.py")
# Small groups put even small tensors in several, and leave few idle work-items to simulate.
OPTIONS = ["--data-races", "--uniform-writes", "--max-wgsize", "16"]

# Runs pytest after changing some text in the kernels.
WITH_A_FAULT = """
import sys, pytest
from onert_backend_gpu_cl import programs
right, wrong, *arguments = sys.argv[1:]
read = programs._read
assert right in "".join(map(read, ["prelude.cl", "walk_dense.cl"]))
programs._read = lambda file: read(file).replace(right, wrong)
sys.exit(pytest.main(arguments))
"""


def run_suite(python_arguments, *selection):
    """CI installs Oclgrind, so there a missing one is a failure."""
    if not shutil.which("oclgrind"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Oclgrind is not installed")
    pytest_arguments = ["-q", "--tb=short", "-p", "no:cacheprovider", SUITE, *selection]
    return subprocess.run(
        ["oclgrind", *OPTIONS, sys.executable, *python_arguments, *pytest_arguments],
        env=os.environ | {"PYOPENCL_NO_CACHE": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=900,
    )


def test_suite_has_no_invalid_access_and_no_data_race():
    done = run_suite(["-m", "pytest"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


@pytest.mark.parametrize(
    ("right", "wrong", "finding"),
    [
        (
            "if (holds_value(at, k)) to",
            "if (at.first + k <= at.unpadded + at.channels) to",
            "Invalid write",
        ),
        ("holds_value(at, k) ? from[k] : 0", "from[k]", "Invalid read"),
        ("run = get_global_id(0)", "run = get_global_id(0) / 2", "data race"),
    ],
    ids=["writes one value too far", "reads too far", "two work-items share a run"],
)
def test_faulty_kernel_fails_the_suite(right, wrong, finding):
    done = run_suite(["-c", WITH_A_FAULT, right, wrong], "-x", "-k", "fill_their_arenas")
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert "Oclgrind reports" in done.stdout
    assert finding in done.stdout
