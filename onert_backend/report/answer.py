"""The verdict in the words that open the page. Nothing is decided here."""

from collections.abc import Iterator

from onert_backend._values import format_bytes
from onert_backend.fitting.verdict import Fact, Fit, Section
from onert_backend.report.memory_map import MemoryMap


def headline(fit: Fit) -> str:
    """Say whether it fits, on what and by how much. Nothing else on the page gives the verdict."""
    subject = "The training step" if fit.details.is_training else "It"
    place = f" {fit.details.place}".rstrip()
    if count := len(fit.limits.pools):
        place += " in the pool" if count == 1 else f" in the {count:,} pools"
    if fit.fits is None and fit.limits.is_set:
        return f"Whether there is room for it{place} is unknown"
    if fit.fits is None:
        more = ", and an unknown amount more" if fit.unknown else ""
        return f"{subject} needs {format_bytes(fit.size)}{place}{more}"
    if fit.obstacle:
        return f"{subject} does not fit: it cannot run{place} as it is"
    margin = None if fit.margin is None else format_bytes(fit.margin)
    if fit.fits:
        return f"{subject} fits{place}" + (f", with {margin} to spare" if margin else "")
    return f"{subject} does not fit{place}" + (f": {margin} over" if margin else "")


def sentences(fit: Fit) -> list[str]:
    """Return what stands under the headline."""
    if fit.obstacle:
        return ["No capacity would change that. The figures below are only a guide."]
    clauses = [fit.details.need]
    if fit.limits.capacity is not None:
        clauses.append(f"the capacity is {format_bytes(fit.limits.capacity)}")
    if not fit.details.place:
        clauses.append("only tensors are counted")
    clauses.append(fit.details.caveat)
    return [f"{clause[0].upper()}{clause[1:]}." for clause in clauses if clause]


def tiles(fit: Fit, layout: MemoryMap | None) -> Iterator[Fact]:
    """Yield the few facts that matter most."""
    own = [fact for fact in fit.details.facts if fact.section is Section.ANSWER]
    yield from own
    if fit.output and fit.ok:
        yield Fact("Written to", str(fit.output))
    elif fit.output:
        yield Fact("Written to", "no file", f"It would have been {fit.output}.")
    if layout is None:
        return
    peak = layout.peak
    meaning = f"The most bytes are in use then: {format_bytes(peak.size)}."
    yield Fact("Peak", peak.step or f"Time {peak.time}", meaning)
    if len(peak.tensors) and len(own) < 2:
        inventory = layout.inventory
        largest = peak.tensors[0]
        name = inventory.short_names[largest]
        told = filter(None, [format_bytes(int(inventory.size[largest])), inventory.shape(largest)])
        # A trace's ids are often numbers, and one alone would be read as a size.
        text = name if inventory.labels else f"Buffer {name}"
        yield Fact("Largest at the peak", text, f"{', '.join(told)}.")
