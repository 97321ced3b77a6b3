"""What each column of the table claims, tried on a case. None of these reads the table."""

from dataclasses import replace

import numpy as np
import torch

from onert_backend.program.rules import Keeps, Reuse

_DRAWS = 3


def reuse_holds(case, reuse):
    """Return whether the real runtime's operator behaves as `reuse` says."""
    if reuse is Reuse.NONE:
        return True
    rng = np.random.default_rng(1)
    arrays = case.draw(rng)
    output = case.in_runtime(arrays)[0]
    if reuse is Reuse.VIEW:
        return 0 in case.drawn_places and output.tobytes() == arrays[0].tobytes()
    hosts = [place for place in case.drawn_places if arrays[place].size == output.size]
    return bool(hosts) and all(_is_elementwise(case, arrays, place, rng) for place in hosts)


def _is_elementwise(case, arrays, place, rng):
    """Return whether each output value stays when all but its own value of an input are redrawn."""
    expected = case.in_runtime(arrays)[0]
    for position in range(expected.size):
        changed = list(arrays)
        changed[place] = case.inputs[place].draw(rng)
        changed[place].flat[position] = arrays[place].flat[position]
        if case.in_runtime(changed)[0].flat[position] != expected.flat[position]:
            return False
    return True


def places_with_a_derivative(case):
    """Return the drawn inputs for which autograd finds a derivative other than zero."""
    rng = np.random.default_rng(2)
    arrays = case.draw(rng)
    from_above = _draw_derivatives(case, arrays, rng)
    return {
        place
        for place in case.drawn_places
        if is_float(arrays[place]) and _derivative(case, arrays, place, from_above).any()
    }


def keeps_enough(case, keeps):
    """Return whether each input's derivative can be had from only what `keeps` keeps for it."""
    rng = np.random.default_rng(3)
    return all(
        _derivative_survives(case, keeps, place, rng)
        for place in sorted(places_with_a_derivative(case))
        for _ in range(_DRAWS)
    )


def _derivative_survives(case, keeps, target, rng):
    """Overwrite each input that is not kept, as the arena would, and derive again."""
    arrays = case.draw(rng)
    from_above = _draw_derivatives(case, arrays, rng)
    expected = _derivative(case, arrays, target, from_above)

    left = case.draw(rng)
    for place, array in enumerate(arrays):
        is_other_factor = Keeps.FACTORS in keeps and {place, target} == {0, 1}
        steers = not is_float(array)  # Indices and masks are always kept.
        if Keeps.INPUTS in keeps or is_other_factor or steers:
            left[place] = array
    if Keeps.OUTPUTS in keeps and case.activation:
        (output,) = case.in_pytorch(arrays)
        from_above = [case.activation.backward(output, *from_above)]
        case = replace(case, activation=None)
    return torch.allclose(_derivative(case, left, target, from_above), expected, atol=1e-4)


def _draw_derivatives(case, arrays, rng):
    return [torch.tensor(rng.normal(size=y.shape)).float() for y in case.in_pytorch(arrays)]


def _derivative(case, arrays, place, from_above):
    tensors = [torch.tensor(array) for array in arrays]
    tensors[place].requires_grad_()
    outputs = case.in_pytorch(tensors)
    loss = sum((output * weight).sum() for output, weight in zip(outputs, from_above, strict=True))
    if not loss.requires_grad:
        return torch.zeros_like(tensors[place])
    return torch.autograd.grad(loss, tensors[place])[0]


def is_float(array):
    return array.dtype.kind == "f"
