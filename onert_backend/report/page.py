"""A plan as one HTML file that needs no network."""

from collections.abc import Sequence
from importlib import resources

import jinja2

from onert_backend._files import StrPath, replacing
from onert_backend._values import format_bytes
from onert_backend.lifetimes.model_plan import AnyPlan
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
    plan: AnyPlan,
    path: StrPath,
    *,
    title: str,
    verdict: str,
    fits: bool | None,
    fields: Sequence[tuple[str, str]],
    notes: Sequence[str],
    capacity: int | None = None,
) -> None:
    """Write the report, whole or not at all. All text is shown as given, never read as markup.

    Args:
        plan: What to draw. It need not fit.
        path: The HTML file.
        title: What was planned, such as the name of a file.
        verdict: The headline.
        fits: Colours the headline. None if there was nothing to fit.
        fields: The totals, each with its label.
        notes: Sentences on what was assumed or not counted.
        capacity: The room for the arena, drawn as a line.
    """
    catalog, peak = catalog_of(plan), find_peak(plan)
    at_peak = peak.buffers if peak else []
    page = _template().render(
        title=title,
        verdict=verdict,
        fits=fits,
        fields=fields,
        notes=notes,
        capacity=capacity,
        lower_bound=plan.lower_bound,
        catalog=catalog,
        totals=group_totals(catalog, at_peak),
        peak=peak,
        peak_entries=[catalog.entries[position] for position in at_peak],
        max_peak_rows=MAX_PEAK_ROWS,
        chart=peak and chart_of(plan, catalog, peak, capacity),
        comparison=compare_planners(plan),
        max_compared_buffers=MAX_COMPARED_BUFFERS,
        style="\n".join(map(_asset, _STYLES)),
        script="\n".join(map(_asset, _SCRIPTS)),
    )
    with replacing(path) as draft:
        # A file's name may hold bytes that are not UTF-8, and it is the usual title.
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _template() -> jinja2.Template:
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
