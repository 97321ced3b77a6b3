"""What the HTML report adds to planning, for the command and for the two functions."""

import subprocess
import sys
import time

import pytest

import onert_backend as ob
from bench.support import child, generated

BUFFERS = 100_000
ROUNDS = 3
TRACES = {
    "long-lived, nested": ("nested", BUFFERS),
    "long-lived, at random": ("short", BUFFERS, BUFFERS),
    "short-lived": ("short", BUFFERS),
}


def seconds(job, *arguments, **options):
    started = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - started


def in_python(trace, report):
    """Return the seconds of `fit` and of `write_report`, once all their code is loaded."""
    fit = ob.fit(trace)
    ob.write_report(fit, report)
    return seconds(ob.fit, trace), seconds(ob.write_report, fit, report)


@pytest.mark.parametrize("name", TRACES)
def test_report_takes_at_most_three_times_the_plan(record, tmp_path, name):
    trace, report = tmp_path / "trace.csv", tmp_path / "report.html"
    ob.write_trace(generated(*TRACES[name]), trace)

    def command(*options):
        line = [sys.executable, "-m", "onert_backend", "plan", trace, *options]
        return seconds(subprocess.run, line, check=True, capture_output=True)

    with child() as process:
        fitting, writing = process.submit(in_python, trace, report).result()
    pairs = [(command(), command("--html", report)) for _ in range(ROUNDS)]
    plain, with_report = map(min, zip(*pairs, strict=True))
    row = {
        "100,000 buffers": name,
        "plan, s": f"{plain:.2f}",
        "with --html, times that": f"{with_report / plain:.2f}",
        "fit, s": f"{fitting:.2f}",
        "with write_report, times that": f"{1 + writing / fitting:.2f}",
        "file, MB": f"{report.stat().st_size / 1e6:.1f}",
    }
    record("The report", row)
    assert with_report <= 3 * plain
    assert fitting + writing <= 3 * fitting
