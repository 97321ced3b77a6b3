"""The verdict in the words that open the page. Nothing is decided here."""

from collections.abc import Iterator

from onert_backend._values import counted, format_bytes
from onert_backend.fitting.verdict import Fact, Fit, Section
from onert_backend.report.memory_map import MemoryMap
from onert_backend.report.modules import Modules, ModuleTotal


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
    if layout and layout.modules and layout.modules.largest:
        own.insert(0, _largest_module(layout.modules.largest, layout.modules, layout))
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


def rough_bytes(size: int) -> str:
    """Return "1.50 KiB", where there is no room for the exact size too."""
    return format_bytes(size).rpartition("(")[2].removesuffix(")")


def _largest_module(largest: ModuleTotal, modules: Modules, layout: MemoryMap) -> Fact:
    (kind, _), *others = largest.at_peak.most_common()
    kinds = f"{'chiefly' if others else 'all'} {layout.kinds.terms[kind].label.lower()}"
    told = [f"Its own tensors take {rough_bytes(largest.size)}, {kinds}."]
    inventory = layout.inventory
    first = next(each for each in layout.peak.tensors if inventory.modules[each] == largest.module)
    if inventory.labels[first].operator:
        told.append(f"The largest is from {inventory.labels[first].operator}.")
    if largest.recomputed:
        count = counted(len(largest.recomputed), "tensor")
        told.append(f"It recomputes {count}, of {rough_bytes(sum(largest.recomputed))}.")
    elif modules.whole.recomputed:
        told.append("It recomputes nothing.")
    if modules.outside > largest.size:
        told.append(f"More, {modules.share(modules.outside)}, is of no module.")
    text = f"{largest.name}: {modules.share(largest.size)} of the peak"
    return Fact("Largest module", text, " ".join(told))
