"""The verdict in the words that open the page. Nothing is decided here."""

from typing import Literal, NamedTuple

from onert_backend._values import format_bytes
from onert_backend.fitting import wording
from onert_backend.fitting.verdict import Fit

Tone = Literal["good", "bad", "caution", "neutral"]


class Answer(NamedTuple):
    """Whether it fits, on what and by how much."""

    tone: Tone
    headline: str
    sentences: list[str]
    warnings: list[str]
    notes: list[str]


def answer_of(fit: Fit) -> Answer:
    """Word a verdict. The headline is the only place on the page that gives it."""
    remarks = [note for note in fit.notes if note != fit.obstacle]
    warnings = [fit.obstacle, *(note for note in remarks if note in fit.warnings)]
    return Answer(
        tone=_tone(fit),
        headline=_headline(fit),
        sentences=list(filter(None, [_need(fit), _scope(fit), _certainty(fit)])),
        warnings=list(filter(None, warnings)),
        notes=[note for note in remarks if note not in fit.warnings],
    )


def _tone(fit: Fit) -> Tone:
    if fit.fits is None:
        return "caution" if fit.obstacle else "neutral"
    return "good" if fit.fits else "bad"


def _headline(fit: Fit) -> str:
    subject, place = "The training step" if fit.training else "It", _place(fit)
    if fit.fits is None and fit.limits.is_set:
        return f"Whether there is room for it{place} is unknown"
    if fit.fits is None and fit.obstacle:
        return f"{subject} needs {format_bytes(fit.size)}{place}, and an unknown amount more"
    if fit.fits is None:
        return f"{subject} needs {format_bytes(fit.size)}{place}"
    margin = None if fit.margin is None else format_bytes(fit.margin)
    if fit.fits:
        return f"{subject} fits{place}" + (f", with {margin} to spare" if margin else "")
    if fit.obstacle and fit.firmware:
        return f"{subject} does not fit: it cannot run{place} as it is"
    return f"{subject} does not fit{place}" + (f": {margin} over" if margin else "")


def _place(fit: Fit) -> str:
    if fit.recording:
        return f" in {fit.recording.host}"
    if fit.firmware and fit.firmware.arena is not None:
        return f" on {fit.firmware.target or 'this machine'}"
    if count := len(fit.limits.pools):
        return " in the pool" if count == 1 else f" in the {count:,} pools"
    return ""


def _need(fit: Fit) -> str:
    capacity, size = fit.limits.capacity, format_bytes(fit.size)
    if fit.fits is False and fit.obstacle:
        return "No capacity would change that. The figures below are only a guide."
    if capacity is not None:
        at_least = "at least " if fit.obstacle else ""
        return f"It needs {at_least}{size}, and the capacity is {format_bytes(capacity)}."
    if fit.limits.pools:
        return f"It needs {size} in all."
    return "No capacity was given to compare that with."


def _scope(fit: Fit) -> str | None:
    is_whole = fit.recording or (fit.firmware and fit.firmware.arena is not None)
    return None if is_whole else "That leaves out what a runtime needs beside the tensors."


def _certainty(fit: Fit) -> str | None:
    if fit.fits is not False or fit.firmware or fit.recording:
        return None
    return f"{wording.certainty(fit).capitalize()}."
