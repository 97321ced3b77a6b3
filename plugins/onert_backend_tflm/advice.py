"""What the options of `optimize` would reach."""

from collections.abc import Iterator
from dataclasses import replace

from onert_backend import Fit, Graph
from onert_backend.targets import Alternative, ModelOptions, Request, advised, with_options
from onert_backend_tflm.arena.prediction import predict
from onert_backend_tflm.builds import find_build
from onert_backend_tflm.judging import judged
from onert_backend_tflm.planning.mending import mended
from onert_backend_tflm.planning.offsets import as_the_runtime_sees
from onert_backend_tflm.planning.shrinking import obstacle_to_planning
from onert_backend_tflm.request import DEFAULT_EXTRA_WORK, MicroRequest
from onert_backend_tflm.tiling.choosing import best_form
from onert_backend_tflm.verdict import MicroFit

_PRICE_OF_TILING = (
    f"up to {DEFAULT_EXTRA_WORK:.0%} more arithmetic, more flash, and a few more operators"
)


def with_advice(
    fit: MicroFit, graph: Graph, request: MicroRequest, *, is_optimized: bool
) -> MicroFit:
    """Add advice to the verdict of `optimize`, or to that on a model as it stands."""
    graph, _ = mended(graph)
    if obstacle_to_planning(predict(graph, request.build)):
        return fit
    alternatives = list(_alternatives(request))
    if not is_optimized:
        alternatives = [
            Alternative("optimize", "the firmware must use the new model", lambda same: same),
            *(
                each._replace(option=f"optimize {each.option}", combines=False)
                for each in alternatives
            ),
        ]

    def attempt(changed: MicroRequest) -> MicroFit:
        return judged(best_form(graph, changed, request.room).graph, changed)

    return advised(fit, request, alternatives, attempt)


def with_tiling_advice(fit: Fit, graph: Graph, request: Request) -> Fit:
    """Add to a verdict on a model's tensors what tiling makes of them, and adds to the tail."""
    wheel = find_build("reference64")

    def attempt(plain: Request) -> Fit:
        options = ModelOptions(in_place=True, reorder=True)
        ours = MicroRequest(
            **vars(replace(plain, options=options)), build=wheel, is_portable=True, tile=True
        )
        model, _ = mended(as_the_runtime_sees(graph))
        form = best_form(model, ours)
        if form.tiling is None:
            return fit
        before = predict(model, wheel)
        after = predict(form.graph, wheel)
        added = max(0, after.tail - before.tail)
        return replace(fit, parts={**fit.parts, "tensors": after.head + added})

    if request.limits.pools or request.options.keep_inputs:
        return fit
    price = f"in TFLite Micro, for {_PRICE_OF_TILING}"
    tiling: Alternative[Request] = Alternative("optimize --tile", price, lambda same: same)
    return advised(fit, request, [tiling], attempt)


def _alternatives(request: MicroRequest) -> Iterator[Alternative[MicroRequest]]:
    options = request.options
    if not request.tile or request.max_extra_work < DEFAULT_EXTRA_WORK:
        yield Alternative(
            f"--max-extra-work {100 * DEFAULT_EXTRA_WORK:g}" if request.tile else "--tile",
            _PRICE_OF_TILING,
            lambda old: replace(old, tile=True, max_extra_work=DEFAULT_EXTRA_WORK),
        )
    if not (request.build.tables_in_flash or request.is_portable):
        price = "the output must be a header, whose own set-up the firmware must use"
        yield Alternative("--tables-in-flash", price, MicroRequest.with_tables_in_flash)
    if not (options.overlap or request.is_portable):
        price = f"the model is then safe only with {request.build.kernels}"
        yield with_options("--overlap", price, overlap=True)
    if not (options.in_place and options.reorder):
        option = "without --no-in-place and --no-reorder"
        price = "operators share memory, and may run in another order"
        yield with_options(option, price, combines=False, in_place=True, reorder=True)
    if options.keep_inputs:
        price = "a run overwrites its inputs"
        yield with_options("without --keep-inputs", price, combines=False, keep_inputs=False)
