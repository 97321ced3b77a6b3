import os
import pty
import signal
import subprocess
import sys

import pytest

import onert_backend as ob
from onert_backend.cli.progress import SearchWatcher
from tests.planning.test_search import hard_problem


def test_terminal_shows_progress_and_ctrl_c_writes_the_best_plan(tmp_path):
    ob.write_trace(problem := hard_problem(), tmp_path / "t.csv")
    command = [sys.executable, "-m", "onert_backend", "plan", "t.csv", "-o", "p.json"]
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*command, "--time-limit", "300"],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"},
        stdout=subprocess.DEVNULL,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        shown = b""
        for awaited in (b"Ctrl-C keeps it", b"Interrupted"):
            while awaited not in shown:
                shown += os.read(screen, 4096)
            if b"Interrupted" not in shown:
                process.send_signal(signal.SIGINT)
    os.close(screen)
    assert process.returncode == 0
    assert ob.load_plan(tmp_path / "p.json").size < ob.plan(problem, planner="greedy").size


def test_ctrl_c_before_any_plan_is_acknowledged_and_a_second_aborts(capfd):
    with SearchWatcher() as watcher:
        signal.raise_signal(signal.SIGINT)
        assert "as soon as there is a plan" in capfd.readouterr().err
        assert watcher(ob.Progress(size=2, floor=1, used=0))
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
