"""A verdict as one HTML file that needs no network."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

from onert_backend._files import StrPath, replacing
from onert_backend._values import counted, format_bytes
from onert_backend.errors import InvalidInputError
from onert_backend.fitting.verdict import Fit
from onert_backend.program.model_plan import ModelPlan
from onert_backend.report.answer import headline, rough_bytes, sentences, tiles
from onert_backend.report.bars import bar_of, total_bar
from onert_backend.report.inventory import Origin
from onert_backend.report.memory_map import MAX_DRAWN_TENSORS, memory_map_of

_STYLES = (
    "theme.css",
    "page.css",
    "answer.css",
    "charts.css",
    "tables.css",
    "modules.css",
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


def write_report(fit: Fit, path: StrPath, *, origins: Sequence[Origin] = ()) -> None:
    """Write a verdict and its plan as one HTML file, whole or not at all.

    All the text in it is shown as given, and never read as markup.

    Args:
        origins: From a host that knows the model's modules, one for each of the verdict's labels.
    """
    if not isinstance(fit, Fit):
        raise InvalidInputError(f"A report is of a Fit, not {fit!r}. Get one from fit().")
    # Where the plan's bytes are not what decides, a line would look like a second verdict.
    rooms = [] if fit.obstacle or fit.unknown else [pool.room for pool in fit.pools]
    # A model whose own plan cannot be verified has the runtime's instead, which may be larger.
    is_stand_in = fit.plan.size > fit.parts.get("tensors", fit.plan.size)
    layout = None if is_stand_in else memory_map_of(fit, rooms, origins)
    page = _template().render(
        fit=fit,
        model=fit.plan if isinstance(fit.plan, ModelPlan) else None,
        headline=headline(fit),
        sentences=sentences(fit),
        tiles=list(tiles(fit, layout)),
        total=total_bar(fit, layout),
        bar_of=bar_of,
        layout=layout,
        layout_before=fit.before and not fit.before.obstacle and memory_map_of(fit.before),
        is_stand_in=is_stand_in,
        rooms=rooms,
        max_drawn_tensors=MAX_DRAWN_TENSORS,
        style="\n".join(map(_asset, _STYLES)),
        script="\n".join(map(_asset, _SCRIPTS)),
    )
    with replacing(path) as draft:
        # A file's name may hold bytes that are not UTF-8, and it is the usual title.
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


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
        bytes=format_bytes, rough=rough_bytes, commas="{:,}".format, counted=counted
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    folder = name.rpartition(".")[2]
    return (resources.files("onert_backend.report") / "assets" / folder / name).read_text("utf-8")
