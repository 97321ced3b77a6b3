import os
import subprocess
import sys

from tests.support import ROOT


def test_outside_plugin_passes_the_suite_once_pip_has_installed_it(tmp_path):
    plugin = ROOT / "examples/file_backend"
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--target", tmp_path, plugin]
    for command in (install, ["pytest", "-q", "-p", "no:cacheprovider", plugin]):
        done = subprocess.run(
            [sys.executable, "-m", *command],
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
