"""Faults around us, and files of the wrong kind: exit 2, the cause, and nothing lost."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import onert_backend as ob
from tests.tflite_builder import ModelBuilder, dense_model

TRACE = "id,lower,upper,size\nsnow\N{SNOWMAN},0,2,8\nb,1,3,8\nc,2,4,8\n"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12\n"


@pytest.fixture
def folder(write, monkeypatch):
    monkeypatch.chdir(write(TRACE).parent)
    write(dense_model(), "m.tflite")
    ob.save_plan(ob.plan(ob.read_trace("trace.csv")), "plan.json")
    return Path.cwd()


def command(*arguments, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, "-m", "onert_backend", *arguments],
        env=os.environ | environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize(
    ("arguments", "suffix"),
    [
        ("plan trace.csv -o", "csv"),
        ("plan trace.csv --html", "html"),
        ("optimize m.tflite --target cortex-m4 -o", "tflite"),
        ("optimize m.tflite --target cortex-m4 -o", "h"),
    ],
)
@pytest.mark.tflm
def test_output_that_cannot_be_written_is_named(cli, folder, arguments, suffix):
    Path(f"loop.{suffix}").symlink_to(f"loop.{suffix}")
    Path(f"full.{suffix}").symlink_to("/dev/full")
    Path(f"kept.{suffix}").write_text("older")
    Path(f"kept.{suffix}").chmod(0o444)
    causes = {"n" * 300: "too long", "loop": "links", "full": "No space", "kept": "read-only"}
    for stem, cause in causes.items():
        status, _, err = cli(*arguments.split(), f"{stem}.{suffix}")
        assert (status, f"Cannot write {stem}" in err, cause in err) == (2, True, True), err
    assert Path(f"kept.{suffix}").read_text() == "older"
    assert not list(folder.glob(".*"))


def test_folder_that_cannot_be_entered_is_named(cli, folder):
    (folder / "shut").mkdir(mode=0)
    user = os.geteuid()
    os.seteuid(user or 65534)  # Root can enter any folder.
    try:
        outcomes = cli("plan", "trace.csv", "-o", "shut/p.csv"), cli("plan", "shut/m.tflite")
    finally:
        os.seteuid(user)
    for status, _, err in outcomes:
        assert (status, "shut/" in err, "Permission denied" in err) == (2, True, True)


def test_full_standard_output_exits_with_2(folder):
    with Path("/dev/full").open("w") as full:
        done = command("check", "plan.json", stdout=full)
    assert (done.returncode, done.stderr.count("\n"), "No space" in done.stderr) == (2, 1, True)


@pytest.mark.parametrize(("capacity", "status"), [("16", 0), ("15", 1)])
def test_reader_that_leaves_early_changes_no_verdict(folder, capacity, status):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        done = command("plan", "trace.csv", "--capacity", capacity, stdout=pipe)
    assert (done.returncode, "Error" in done.stderr) == (status, False)


def test_letter_that_the_terminal_lacks_is_escaped(folder):
    done = command("plan", "trace.csv", PYTHONIOENCODING="ascii")
    assert (done.returncode, r"snow\u2603" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        ("plan x.tflite", POINTER, "git lfs pull"),
        ("plan x.onnx", POINTER, "git lfs pull"),
        ("plan x.csv", POINTER, "git lfs pull"),
        ("check x.json", POINTER, "git lfs pull"),
        ("optimize x.tflite -o s.tflite", POINTER, "git lfs pull"),
        ("plan x.pt", b"PK\3\4\0\0", ".tflite, .circle or .onnx"),
        ("plan x.md", "# Notes\n", ".tflite, .circle or .onnx"),
        ("plan x.json", '{"format": "onert-backend-plan"}', "onert-backend check"),
        ("optimize x.circle -o s.tflite", b"\0\0\0\0CIR0", "checks circle models"),
        ("optimize x.onnx -o s.tflite", b"\x08\x07", "checks onnx models"),
        ("check x.json", '{"format": "onert-backend-plan", "version": "1"}', 'is text: "1"'),
        ("plan x.csv", f"id,lower,end,size\na,0,{2**63 - 1},8\n", "row 2: the end is too large"),
        (f"plan x.tflite --batch {10**18}", dense_model(), "is too large"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
@pytest.mark.tflm
def test_wrong_input_is_told_its_cause(cli, folder, write, arguments, content, cause):
    write(content, arguments.split()[1])
    status, _, err = cli(*arguments.split())
    assert (status, cause in err) == (2, True), err


def test_csv_holds_a_models_plan_whenever_no_lever_changed_it(cli, folder, write):
    builder = ModelBuilder()
    source = builder.input((1, 8))
    write(builder.finish(builder.op("SOFTMAX", [source], builder.tensor((1, 8)))), "s.tflite")
    assert cli("plan", "s.tflite", "--in-place", "--reorder", "-o", "p.csv").status == 0
    assert ob.load_plan("p.csv").size == 64
    assert "cannot hold aliases" in cli("plan", "m.tflite", "--in-place", "-o", "p.csv").err
