"""A verdict as one HTML file that needs no network."""

from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

from onert_backend._files import StrPath, replacing
from onert_backend._values import format_bytes
from onert_backend.errors import InvalidInputError
from onert_backend.fitting import wording
from onert_backend.fitting.verdict import Fit
from onert_backend.planning.budget import Deadline, Progress
from onert_backend.report.answer import answer_of
from onert_backend.report.bars import bar_of, total_bar
from onert_backend.report.changes import changes_of
from onert_backend.report.comparison import compare_planners
from onert_backend.report.facts import counted, facts_of, tally
from onert_backend.report.layout import MAX_DRAWN_TENSORS, layout_of
from onert_backend.targets.tflm import RELEASE

_STYLES = (
    "theme.css",
    "page.css",
    "answer.css",
    "charts.css",
    "tables.css",
    "narrow.css",
    "print.css",
)

# A browser will not import modules from a lone file, so these are joined into one, in this order.
_SCRIPTS = (
    "format.js",
    "dom.js",
    "plan.js",
    "view.js",
    "plot.js",
    "map.js",
    "live.js",
    "cards.js",
    "tooltip.js",
    "search.js",
    "gestures.js",
    "explorer.js",
    "table.js",
    "main.js",
)


def write_report(
    fit: Fit,
    path: StrPath,
    *,
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> None:
    """Write a verdict and its plan as one HTML file, whole or not at all.

    All the text in it is shown as given, and never read as markup. The options are those of
    `plan`, and bound the comparison with other planners.
    """
    if not isinstance(fit, Fit):
        raise InvalidInputError(f"A report is of a Fit, not {fit!r}. Get one from fit().")
    rooms = _rooms(fit)
    # A model whose own plan cannot be verified has the runtime's instead, which may be larger.
    is_stand_in = fit.firmware is not None and fit.plan.size > fit.firmware.head
    layout = None if is_stand_in else layout_of(fit.plan, fit.recording, rooms)
    page = _template().render(
        fit=fit,
        wording=wording,
        answer=answer_of(fit),
        facts=list(facts_of(fit, layout)),
        total=total_bar(fit, layout),
        pools=[(pool, bar_of(pool.parts, pool.capacity, {})) for pool in fit.pools],
        changes=changes_of(fit),
        layout=layout,
        is_stand_in=is_stand_in,
        rooms=rooms,
        comparison=layout and compare_planners(fit, Deadline(time_limit, progress)),
        release=RELEASE,
        max_drawn_tensors=MAX_DRAWN_TENSORS,
        style="\n".join(map(_asset, _STYLES)),
        script="\n".join(map(_asset, _SCRIPTS)),
    )
    with replacing(path) as draft:
        # A file's name may hold bytes that are not UTF-8, and it is the usual title.
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _rooms(fit: Fit) -> list[int | None]:
    """Return the lines to draw on the map: what each memory has left for the tensors."""
    if fit.pools:
        return [pool.room for pool in fit.pools]
    # Where the plan's bytes are not what decides, a line would look like a second verdict.
    if "tensors" not in fit.parts or fit.room is None or fit.margin is None:
        return []
    return [fit.room] if fit.fits == (fit.plan.size <= fit.room) else []


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        bytes=format_bytes, commas="{:,}".format, counted=counted, tally=tally
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    folder = name.rpartition(".")[2]
    return (resources.files("onert_backend.report") / "assets" / folder / name).read_text("utf-8")
