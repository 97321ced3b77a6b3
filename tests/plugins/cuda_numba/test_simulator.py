import os
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT


def run_simulated(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_suite_passes_in_the_simulator():
    suite = Path(__file__).with_name("simulated.py")
    assert "skipped" not in run_simulated("pytest", "-q", "-p", "no:cacheprovider", suite)


def test_check_replays_a_plan_in_the_simulator(write):
    plan = write("id,lower,upper,size,offset\na,0,2,100,0\nb,1,3,37,100\nc,2,4,99,1\n")
    assert "cuda-numba" in run_simulated("onert_backend", "check", plan, "--backend", "cuda-numba")
