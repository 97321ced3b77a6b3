"""One operator with its inputs, and how to run it in a plan, with guards around every tensor."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

import onert_backend as ob

_GUARD = 256  # bytes on each side


class Case(NamedTuple):
    """`reference` takes the inputs in float64. Those at the places `fixed` have no derivative."""

    type: str
    inputs: list
    reference: Callable
    options: dict | None = None
    fixed: tuple = ()
    opset: int = 20

    @property
    def varying(self):
        floats = [k for k, x in enumerate(self.inputs) if x is not None and x.dtype == np.float32]
        return [place for place in floats if place not in self.fixed]

    def expected(self, wanted, seed=0):
        """Return the outputs, some derivatives for them, and those of the wanted inputs."""
        tensors = [None if x is None else torch.tensor(x) for x in self.inputs]
        tensors = [t.double() if t is not None and t.is_floating_point() else t for t in tensors]
        leaves = [tensors[place].requires_grad_() for place in wanted]
        outputs = self.reference(*tensors)
        outputs = list(outputs) if isinstance(outputs, tuple | list) else [outputs]
        rng = np.random.default_rng(seed)
        given = [rng.normal(size=y.shape).astype(np.float32) * y.requires_grad for y in outputs]
        total = sum((y * torch.tensor(dy)).sum() for y, dy in zip(outputs, given, strict=True))
        derivatives = torch.autograd.grad(total, leaves) if leaves else []
        return [y.detach().numpy() for y in outputs], given, [dx.numpy() for dx in derivatives]


def graph_of(case, wanted, output_shapes):
    """Each wanted input comes from a Source, which has a weight. The others are constants."""
    operands, operations, inputs = [], [], []

    def add(operand):
        operands.append(operand)
        return len(operands) - 1

    def activation(name, shape):
        return add(
            ob.Operand(name=name, shape=shape, data_type="float32", size=4 * math.prod(shape))
        )

    start = activation("start", (1,))
    for place, array in enumerate(case.inputs):
        if array is None or place not in wanted:
            inputs.append(None if array is None else add(ob.Operand.constant(f"x{place}", array)))
            continue
        weight = add(ob.Operand.constant(f"w{place}", np.ones(2, np.float32)))
        inputs.append(activation(f"x{place}", array.shape))
        source = {"inputs": (start, weight), "outputs": (inputs[-1],), "options": {"place": place}}
        operations.append(ob.Operation(type="Source", custom=True, **source))
    outputs = tuple(activation(f"y{k}", shape) for k, shape in enumerate(output_shapes))
    options = case.options or {}
    operations.append(
        ob.Operation(type=case.type, inputs=tuple(inputs), outputs=outputs, options=options)
    )
    main = ob.Subgraph(operations=tuple(operations), inputs=(start,), outputs=outputs)
    return ob.Graph(operands=tuple(operands), subgraphs=(main,), opset=case.opset)


def guarded(model):
    """Move each activation, derivative and scratch between NaNs, and return those."""
    guards = []
    for planned, tensor in zip(model.plan.tensors, model.tensors, strict=True):
        if planned.kind not in (ob.TensorKind.TRAINABLE, ob.TensorKind.GRADIENT):
            memory = np.full((planned.size + 2 * _GUARD) // 4, np.nan, np.float32)
            tensor.set_buffer(model.backend.wrap(memory).buffer(_GUARD, planned.size))
            guards += [memory[: _GUARD // 4], memory[-_GUARD // 4 :]]
    return guards


def check(case, operators, wanted=None, *, plans_scratch=True):
    """Compare an operator's outputs and the derivatives of some inputs with PyTorch's."""
    wanted = case.varying if wanted is None else wanted
    outputs, given, derivatives = case.expected(wanted)
    graph = graph_of(case, wanted, [y.shape for y in outputs])
    found = {}

    def source(outputs, options):
        outputs[0][...] = case.inputs[options["place"]]

    def sink(output_derivatives, input_derivatives, options):
        found[options["place"]] = output_derivatives[0].copy()
        input_derivatives[1].fill(0)

    def loss(derivatives):
        for derivative, values in zip(derivatives, given, strict=True):
            derivative[...] = values

    plan = ob.plan_model(
        graph, optimizer=ob.SGD(), planner="bump", operators=operators if plans_scratch else None
    )
    with ob.bind(plan, graph) as model:
        guards = guarded(model)
        functions = {**operators, "Source": ob.Operator(forward=source, backward=sink)}
        model.run(functions, loss=loss, arrays=True)
        pairs = [*zip((y.read() for y in model.outputs), outputs, strict=True)]
    pairs += zip(map(found.get, wanted), derivatives, strict=True)
    for ours, theirs in pairs:
        tolerance = 2e-5 * max(np.abs(theirs).max(), 1)
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=tolerance, equal_nan=False)
    assert all(np.isnan(guard).all() for guard in guards)
