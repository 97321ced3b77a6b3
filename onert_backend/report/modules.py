"""Totals by module: the bytes at the peak, and what was recomputed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from onert_backend.report.inventory import NO_MODULE, Inventory
from onert_backend.report.peak import Peak
from onert_backend.report.terms import Kinds

# Past this many side by side, the smaller modules are folded into one row.
_MAX_SIBLINGS = 8
# A row starts unfolded if it has this share of the peak.
_LARGE_SHARE = 0.25


@dataclass(kw_only=True)
class ModuleTotal:
    """What one module holds, or several together.

    Attributes:
        module: The one that it stands for, with all inside it. Empty for any other row.
        at_peak: The bytes of each kind, by its position in the legend.
        recomputed: The bytes of each value that was made again, once however often that was.
        inner: Rows that add up to this one, the largest first.
    """

    name: str
    module: str = ""
    at_peak: Counter[int] = field(default_factory=Counter)
    recomputed: list[int] = field(default_factory=list)
    inner: list["ModuleTotal"] = field(default_factory=list)
    is_unfolded: bool = False

    @property
    def size(self) -> int:
        """Its bytes at the peak."""
        return self.at_peak.total()


@dataclass(frozen=True, kw_only=True)
class Modules:
    """A model's modules. Those that hold nothing at the peak and recompute nothing have no total.

    Attributes:
        names: All that have a tensor, or hold a module that has.
        whole: All the totals, nested as the modules are.
        largest: The one whose own tensors take the most at the peak, if any module's are live.
        outside: The bytes at the peak that are of no module.
    """

    names: list[str]
    whole: ModuleTotal
    largest: ModuleTotal | None
    outside: int

    def share(self, size: int) -> str:
        """Return some bytes' share of the peak, as "12.5%"."""
        return f"{size / self.whole.size:.1%}"


def modules_of(inventory: Inventory, kinds: Kinds, peak: Peak) -> Modules | None:
    """Add up the tensors by module, or return None if no module is known."""
    if set(inventory.modules) <= {NO_MODULE}:
        return None
    own = _own_totals(inventory, kinds, peak)
    live = [total for total in own if total.size and total.name != NO_MODULE]
    whole = _sum("All", _nested(own, depth=1))
    _unfold(whole, _LARGE_SHARE * peak.size)
    names = {name for module in set(inventory.modules) for name in _lineage(module)}
    return Modules(
        names=sorted(names, key=_in_numeric_order),
        whole=whole,
        largest=max(live, key=lambda total: total.size, default=None),
        outside=peak.size - sum(total.size for total in live),
    )


def _own_totals(inventory: Inventory, kinds: Kinds, peak: Peak) -> list[ModuleTotal]:
    """Return what each module holds, without the modules inside it."""
    totals = {name: ModuleTotal(name=name, module=name) for name in inventory.modules}
    for tensor in peak.tensors.tolist():
        kind = int(kinds.of_tensors[tensor])
        totals[inventory.modules[tensor]].at_peak[kind] += int(inventory.size[tensor])
    for first, *_ in inventory.recomputed:
        totals[inventory.modules[first]].recomputed.append(int(inventory.size[first]))
    return [total for total in totals.values() if total.size or total.recomputed]


def _nested(totals: list[ModuleTotal], depth: int) -> list[ModuleTotal]:
    """Return a row for each module at a depth. One that would have a single row inside is that."""
    families = defaultdict(list)
    for total in totals:
        families[_lineage(total.name)[depth - 1]].append(total)
    rows = []
    for module, family in families.items():
        below = [total for total in family if total.name != module]
        own = [total for total in family if total.name == module]
        inner = _nested(below, depth + 1)
        if own and inner:
            own = [replace(own[0], name=f"{module} itself", module="")]
        inner += own
        rows.append(inner[0] if len(inner) == 1 else _sum(module, inner, module))
    return rows


def _sum(name: str, rows: list[ModuleTotal], module: str = "") -> ModuleTotal:
    ranked = sorted(rows, key=lambda row: (-row.size, -sum(row.recomputed)))
    total = ModuleTotal(name=name, module=module, inner=ranked)
    for row in ranked:
        total.at_peak += row.at_peak
        total.recomputed += row.recomputed
    return total


def _unfold(total: ModuleTotal, large: float) -> None:
    """Unfold the large rows, and fold the long lists."""
    total.is_unfolded = total.size >= large
    for row in total.inner:
        _unfold(row, large)
    rest = total.inner[_MAX_SIBLINGS:]
    if len(rest) > 1:
        total.inner[_MAX_SIBLINGS:] = [_sum(f"{len(rest):,} more", rest)]


def _lineage(module: str) -> list[str]:
    """Return "a", "a.b" and "a.b.c" for "a.b.c"."""
    parts = module.split(".")
    return [".".join(parts[: end + 1]) for end in range(len(parts))]


def _in_numeric_order(module: str) -> list[str]:
    """Sort "layers.2" before "layers.10"."""
    return [part.zfill(20) if part.isdecimal() else part for part in module.split(".")]
