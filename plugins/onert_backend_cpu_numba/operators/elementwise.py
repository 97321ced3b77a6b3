"""Activations, broadcast arithmetic and sums."""

import math

from onert_backend import operators as layers
from onert_backend.operators import UNCLAMPED, Curve, Kernel, Views
from onert_backend_cpu_numba.operators.loops import curves, walks
from onert_backend_cpu_numba.operators.loops.floats import Floats
from onert_backend_cpu_numba.operators.loops.lanes import LANES
from onert_backend_cpu_numba.operators.routes import Walk, whole
from onert_backend_cpu_numba.operators.work_sharing import over_ranges, shares_of


class Activation(Kernel):
    def __init__(self, layer: layers.Activation, threads: int) -> None:
        self._function = curves.Function(curves.Kind[layer.curve.name], layer.a, layer.b)
        self._reads_output = layer.curve.reads_output
        self._shares = shares_of(layer.length, layer.length, threads, grain=2 * LANES)

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        over_ranges(self._shares, curves.apply, self._with(inputs), outputs[0], inputs[0])

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        dy = output_derivatives[0]
        kept = (outputs[0] if self._reads_output else None) or inputs[0] or dy
        over_ranges(self._shares, curves.derive, self._with(inputs), input_derivatives[0], dy, kept)

    def _with(self, inputs: Views) -> curves.Function:
        return self._function


class Clip(Activation):
    def __init__(self, layer: layers.Clip, threads: int) -> None:
        super().__init__(layers.Activation(layer.length, Curve.CLAMP), threads)

    def _with(self, inputs: Views) -> curves.Function:
        low, high, *_ = *inputs[1:], None, None
        bounds = _number(low, -math.inf), _number(high, math.inf)
        return curves.Function(curves.Kind.CLAMP, *bounds)


def _number(setting: Floats | None, default: float) -> float:
    return setting[0] if setting and setting.array.size else default


class FusedClamp:
    """The clamp at the end of another layer, if it has one."""

    def __init__(self, clamp: layers.Clamp, length: int, threads: int) -> None:
        self._function = curves.Function(curves.Kind.CLAMP, *clamp)
        self._shares = shares_of(length, length, threads, grain=2 * LANES)
        self._is_there = clamp != UNCLAMPED

    def forward(self, y: Floats) -> None:
        if self._is_there:
            over_ranges(self._shares, curves.apply, self._function, y, y)

    def backward(self, dy: Floats, y: Floats) -> None:
        if self._is_there:
            over_ranges(self._shares, curves.derive, self._function, dy, dy, y)


class Arithmetic(Kernel):
    def __init__(self, layer: layers.Arithmetic, threads: int) -> None:
        self._formula = walks.Formula(
            walks.Kind[layer.function.name], walks.Wanted.RESULT, *layer.clamp, scale=1.0
        )
        self._clamp = FusedClamp(layer.clamp, math.prod(layer.output), threads)
        left = whole(layer.left)
        right = whole(layer.right)
        output = whole(layer.output)
        self._result = Walk(layer.output, threads, output, left=left, right=right)
        is_linear = layer.function in (layers.Binary.ADD, layers.Binary.SUBTRACT)
        is_product = layer.function is layers.Binary.MULTIPLY

        def derivative(own: layers.Box, *, is_left: bool) -> Walk:
            return Walk(
                layer.output,
                threads,
                own,
                left=None if is_linear or (is_product and is_left) else left,
                right=None if is_linear or (is_product and not is_left) else right,
                source=output,
            )

        self._derivatives = {
            walks.Wanted.LEFT: derivative(left, is_left=True),
            walks.Wanted.RIGHT: derivative(right, is_left=False),
        }

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        left, right = inputs
        self._result.combine(self._formula, outputs[0], left, right, left)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        dy = output_derivatives[0]
        self._clamp.backward(dy, outputs[0])
        left, right = (side or dy for side in inputs)
        for (wanted, walk), target in zip(
            self._derivatives.items(), input_derivatives, strict=True
        ):
            if target:
                walk.combine(self._formula._replace(wanted=wanted), target, left, right, dy)


class Reduction(Kernel):
    def __init__(self, layer: layers.Reduction, threads: int) -> None:
        values = whole(layer.input)
        sums = whole(layer.output)
        self._summing = Walk(layer.input, threads, sums, source=values)
        self._spreading = Walk(layer.input, threads, values, source=sums)
        self._scale = layer.scale

    def forward(self, inputs: Views, outputs: Views, scratch: Floats) -> None:
        self._summing.scale(outputs[0], inputs[0], self._scale)

    def backward(
        self,
        inputs: Views,
        outputs: Views,
        output_derivatives: Views,
        input_derivatives: Views,
        scratch: Floats,
    ) -> None:
        self._spreading.scale(input_derivatives[0], output_derivatives[0], self._scale)
