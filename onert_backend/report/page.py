"""A plan as one HTML file that needs no network."""

from collections.abc import Callable
from importlib import resources
from typing import Any

from onert_backend._files import StrPath, replacing
from onert_backend._values import format_bytes
from onert_backend.errors import InvalidInputError
from onert_backend.fitting import wording
from onert_backend.fitting.verdict import Fit
from onert_backend.planning.budget import Deadline, Progress
from onert_backend.report.catalog import catalog_of, group_totals
from onert_backend.report.chart import chart_of
from onert_backend.report.comparison import MAX_COMPARED_BUFFERS, compare_planners
from onert_backend.report.peak import find_peak

MAX_PEAK_ROWS = 100

_STYLES = ("theme.css", "page.css", "charts.css", "narrow.css")

# A browser will not import modules from a lone file, so these are joined into one, in this order.
_SCRIPTS = (
    "format.js",
    "plan.js",
    "view.js",
    "plot.js",
    "map.js",
    "live.js",
    "tooltip.js",
    "search.js",
    "gestures.js",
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
    plan, capacity = fit.plan, fit.room
    catalog, peak = catalog_of(plan), find_peak(plan)
    at_peak = peak.buffers if peak else []
    page = _template().render(
        title=fit.name,
        verdict=wording.headline(fit),
        fits=fit.fits,
        fields=[*wording.fields(fit), *wording.advice(fit)],
        notes=fit.notes,
        capacity=capacity,
        lower_bound=plan.lower_bound,
        catalog=catalog,
        totals=group_totals(catalog, at_peak),
        peak=peak,
        peak_entries=[catalog.entries[position] for position in at_peak],
        max_peak_rows=MAX_PEAK_ROWS,
        chart=peak and chart_of(plan, catalog, peak, capacity),
        comparison=compare_planners(plan, Deadline(time_limit, progress)),
        max_compared_buffers=MAX_COMPARED_BUFFERS,
        style="\n".join(map(_asset, _STYLES)),
        script="\n".join(map(_asset, _SCRIPTS)),
    )
    with replacing(path) as draft:
        # A file's name may hold bytes that are not UTF-8, and it is the usual title.
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(bytes=format_bytes, commas="{:,}".format)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    return (resources.files("onert_backend.report") / "assets" / name).read_text(encoding="utf-8")
