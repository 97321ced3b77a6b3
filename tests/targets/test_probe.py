"""The child process that runs a model in the real interpreter."""

import signal

import pytest

from onert_backend.targets.tflm import probe
from tests.tflite_builder import dense_model

MODEL = dense_model(), 1 << 16, 1, 1  # with its arena, and its numbers of inputs and outputs


def test_a_hurried_run_invokes_once_and_measures_the_same():
    whole, hurried = probe.measure(*MODEL), probe.measure(*MODEL, lambda: True)
    assert len(whole.outputs.digests) > 1
    assert hurried == whole._replace(outputs=probe.Outputs(whole.outputs.digests[:1]))
    assert hurried.outputs.agree_with(whole.outputs)


@pytest.mark.parametrize("error", [-1000, -16, 0, 7, 16, 1 << 20])
def test_a_guess_does_not_change_the_smallest_arena(error):
    arena = probe.measure(*MODEL).arena
    assert probe.measure(*MODEL, likely_arena=arena + error).arena == arena


def test_a_difference_in_a_later_invocation_counts():
    assert not probe.Outputs(("a", "b")).agree_with(probe.Outputs(("a", "c", "d")))


def test_an_abort_ends_the_child(monkeypatch):
    children, start = [], probe.subprocess.Popen

    def noted(*arguments, **options):
        children.append(start(*arguments, **options))
        return children[-1]

    def abort():
        raise KeyboardInterrupt

    monkeypatch.setattr(probe.subprocess, "Popen", noted)
    with pytest.raises(KeyboardInterrupt):
        probe.measure(*MODEL, abort)
    assert children[0].wait() == -signal.SIGKILL
