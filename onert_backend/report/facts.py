"""The few facts that stand under the headline, each with a sentence that explains it."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onert_backend._values import format_bytes
from onert_backend.fitting.verdict import Change, Firmware, Fit, Training
from onert_backend.report.layout import Layout
from onert_backend.report.peak import Peak

_MAX_NAMES = 3
_ARENA = "The arena is the one block of RAM that TFLite Micro works in."


class Fact(NamedTuple):
    """One tile. `key` is its id on the page."""

    key: str
    label: str
    value: str
    remark: str
    stands_out: bool = False


def facts_of(fit: Fit, layout: Layout | None) -> Iterator[Fact]:
    """Yield what matters most in this kind of verdict."""
    if fit.firmware and (fit.ok or fit.change):
        yield _for_the_firmware(fit)
    if fit.firmware and fit.change:
        yield _shrinking(fit.change.before, fit.firmware)
        yield _new_operators(fit.change, fit.firmware)
        yield _kernels(fit.change)
        yield _output(fit.change, is_written=fit.ok)
    if fit.training:
        yield from _training(fit.training, is_largest_batch=fit.is_largest_batch)
    if layout:
        yield _peak(layout.peak)
    if layout and len(layout.peak.tensors) and not (fit.change or fit.training):
        yield _largest(layout)


def counted(count: int, noun: str) -> str:
    """Return "1 tensor" or "1,200 tensors"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(names: Sequence[str], most: int | None = None) -> str:
    """Return "ADD (3 times), MUL", the commonest first. Past the `most`, names are only counted."""
    counts = Counter(names)
    told = [name if n == 1 else f"{name} ({n:,} times)" for name, n in counts.most_common(most)]
    untold = len(counts) - len(told)
    return ", ".join(told) + (f" and {untold:,} more" if untold else "")


def _for_the_firmware(fit: Fit) -> Fact:
    key, label = "firmware", "For the firmware"
    if not fit.ok:
        return Fact(key, label, "No number yet", "There is one once a file can be written.")
    if fit.arena_size is None:
        return Fact(key, label, "No number", "A device needs another size. For it, give --target.")
    reserve = ", which includes your reserve" if fit.limits.reserve else ""
    remark = f"Give the arena this size{reserve}. {_ARENA}"
    return Fact(key, label, f"{fit.arena_size:,} bytes", remark, stands_out=True)


def _shrinking(old: Firmware, new: Firmware) -> Fact:
    if old.arena is None or new.arena is None:
        label, before, after = "Tensors alone", old.head, new.head
        meaning = "The runtime's own part is unknown."
    else:
        label, before, after = "Whole arena", old.arena, new.arena
        meaning = "That is the tensors and all that the runtime needs."
    if before == after:
        trend = "The same before and after."
    elif after < before:
        trend = f"{1 - after / before:.1%} less than before."
    else:
        trend = f"{counted(after - before, 'byte')} more than before."
    return Fact("arena", label, f"{before:,} → {after:,} bytes", f"{trend} {meaning}")


def _new_operators(change: Change, firmware: Firmware) -> Fact:
    value = ", ".join(change.new_operators) or "None"
    total = counted(len(firmware.operators), "operator")
    remark = f"The firmware's op resolver needs {total} in all."
    return Fact("operators", "New operators to register", value, remark)


def _kernels(change: Change) -> Fact:
    if change.kernels is None:
        value, remark = "Any kernels", "Kernels are the code that runs the operators."
    else:
        value = f"Only {change.kernels}"
        remark = "Other code for the operators may give wrong results."
    return Fact("kernels", "Safe with", value, remark)


def _output(change: Change, *, is_written: bool) -> Fact:
    path = os.fspath(change.output)
    if not is_written:
        return Fact("output", "File", "None was written", f"It would have been {path}.")
    remark = "The firmware takes this file." if change.changed else "The model in it is unchanged."
    return Fact("output", "File written", path, remark)


def _training(training: Training, *, is_largest_batch: bool) -> Iterator[Fact]:
    remark = "A step runs forward and backward, and then updates the weights."
    if training.accumulate:
        runs = counted(training.accumulate, "run")
        remark = f"It updates the weights with the mean gradient of {runs}."
    yield Fact("optimizer", "Training with", training.optimizer or "An unknown optimizer", remark)
    if training.batch is not None:
        remark = "One run takes this many at once."
        if is_largest_batch:
            remark = "This is the largest batch that fits."
        yield Fact("batch", "Batch", counted(training.batch, "sample"), remark)
    if training.recomputed:
        value = tally(training.recomputed, _MAX_NAMES)
        price = f"{training.extra_work:.1%} more work"
        remark = f"Run again in place of keeping the results, for {price}."
    else:
        value, remark = "Nothing", "Each activation is kept until the backward pass has used it."
    yield Fact("recomputed", "Recomputed", value, remark)


def _peak(peak: Peak) -> Fact:
    remark = f"The most bytes are in use then: {format_bytes(peak.size)}."
    return Fact("peak", "Peak", peak.step or f"Time {peak.time}", remark)


def _largest(layout: Layout) -> Fact:
    inventory, tensor = layout.inventory, layout.peak.tensors[0]
    told = [format_bytes(int(inventory.size[tensor])), inventory.shape(tensor)]
    remark = ", ".join(filter(None, told)) + "."
    name = inventory.short_names[tensor]
    # A trace's ids are often numbers, and one alone would be read as a size.
    value = name if inventory.labels else f"Buffer {name}"
    return Fact("largest", "The largest at the peak", value, remark)
