"""Short names that can still be told apart.

A converter names a fused tensor after every operator that went into it, as in
"model/activation_1/Relu;model/batch_normalization_1/FusedBatchNormV3;model/conv2d_1/Conv2D". The
first of those clauses is the operator that gives the result, so the end of that one is kept.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

WIDTH = 48

_CUT = "..."
_MAX_MARKS = 2
_MARK_WIDTH = 20
_SEPARATORS = re.compile(r"[/;.:\s]+")
_ROLE = re.compile(r"(?: \[[^][]{1,24}\]){1,2}\Z")  # ours, such as " [gradient]"


def short_names(names: Sequence[str]) -> Sequence[str]:
    """Cut the long names to about `WIDTH`. Those that differ still differ, and roles stay whole."""
    long = {name: _stem_and_role(name) for name in names if len(name) > WIDTH}
    if not long:
        return names
    stems = _told_apart({stem for stem, _ in long.values() if len(stem) > WIDTH})
    shortened = {name: name for name, (stem, _) in long.items() if stem not in stems}
    taken = Counter({*shortened, *(name for name in names if name not in long)})
    for name, (stem, role) in long.items():
        if stem in stems:
            shortened[name] = _numbered(stems[stem] + role, taken)
    return [shortened.get(name, name) for name in names]


def _stem_and_role(name: str) -> tuple[str, str]:
    role = _ROLE.search(name) if name.endswith("]") else None
    return (name[: role.start()], role[0]) if role else (name, "")


def _told_apart(stems: Iterable[str]) -> dict[str, str]:
    """Shorten each stem. Where several come out alike, each keeps a word that the others lack."""
    short = {stem: _gist(stem) for stem in stems}
    for _ in range(_MAX_MARKS):
        for alike in _clashes(short):
            for stem, word in zip(alike, _rarest_words(alike), strict=True):
                short[stem] = _marked(short[stem], word, stem)
    return short


def _marked(text: str, word: str, stem: str) -> str:
    """Add a word to a stem's short text, on the side on which the stem has it."""
    mark = word[-_MARK_WIDTH:]
    if not word:
        return text
    if word in _SEPARATORS.split(_first_clause(stem)):
        return mark + _CUT + text.removeprefix(_CUT)
    return text.removesuffix(_CUT) + _CUT + mark


def _first_clause(stem: str) -> str:
    return stem.lstrip(";").partition(";")[0]


def _gist(stem: str) -> str:
    """Return as many of the last parts of the first clause as fit."""
    clause = _first_clause(stem)
    if len(clause) <= WIDTH - len(_CUT):
        return clause + _CUT
    end = clause[len(_CUT) - WIDTH :]
    whole_parts = end[max(end.find("/"), 0) :]
    return _CUT + (whole_parts if 2 * len(whole_parts) >= len(end) else end)


def _clashes(short: dict[str, str]) -> list[list[str]]:
    stems_by_short = defaultdict(list)
    for stem, text in short.items():
        stems_by_short[text].append(stem)
    return [stems for stems in stems_by_short.values() if len(stems) > 1]


def _rarest_words(stems: list[str]) -> list[str]:
    """Return the word of each stem that the fewest others have, or "" if all have all its words."""
    words = [dict.fromkeys(_SEPARATORS.split(stem)) for stem in stems]
    counts = Counter(word for own in words for word in own)
    rarest = (min(own, key=counts.__getitem__) for own in words)
    return [word if counts[word] < len(stems) else "" for word in rarest]


def _numbered(text: str, taken: Counter[str]) -> str:
    """Return a text that is not yet taken, with a number after it if need be, and take it."""
    distinct = text
    while distinct in taken:
        taken[text] += 1
        distinct = f"{text} #{taken[text]}"
    taken[distinct] = 1
    return distinct
