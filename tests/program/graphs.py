"""Graphs written by hand or at random, and a checker that runs a plan on labelled bytes."""

import math

import numpy as np

import onert_backend as ob
from onert_backend.ir.graph import Operand, Operation, Role, Subgraph
from onert_backend.program.constants import with_derived_constants


class Builder:
    """Tensors are float32 and named. Each has 16 values unless `sizes` says otherwise."""

    def __init__(self, constants="", state="", **sizes):
        self._roles = dict.fromkeys(constants.split(), Role.CONSTANT)
        self._roles |= dict.fromkeys(state.split(), Role.STATE)
        self._sizes, self._names = sizes, []

    def indices(self, names):
        self._names += [n for n in dict.fromkeys(names.split()) if n not in [*self._names, "-"]]
        return tuple(None if name == "-" else self._names.index(name) for name in names.split())

    def op(self, text, **fields):
        """Parse "c = ADD a b"."""
        outputs, call = text.split("=")
        kind, _, inputs = call.strip().partition(" ")
        state = self.indices(
            " ".join(n for n in inputs.split() if self._roles.get(n) is Role.STATE)
        )
        return Operation(
            type=kind,
            inputs=self.indices(inputs),
            outputs=self.indices(outputs),
            state=state,
            **fields,
        )

    def subgraph(self, inputs, outputs, *operations):
        made = tuple(self.op(op) if isinstance(op, str) else op for op in operations)
        return Subgraph(operations=made, inputs=self.indices(inputs), outputs=self.indices(outputs))

    def graph(self, *subgraphs):
        shapes = {name: (1, self._sizes.get(name, 16)) for name in self._names}
        operands = tuple(
            Operand(
                name=name,
                shape=shape,
                data_type="float32",
                size=4 * math.prod(shape),
                role=self._roles.get(name, Role.ACTIVATION),
            )
            for name, shape in shapes.items()
        )
        return with_derived_constants(ob.Graph(operands=operands, subgraphs=subgraphs))


def graph_of(inputs, outputs, *operations, **options):
    builder = Builder(**options)
    return builder.graph(builder.subgraph(inputs, outputs, *operations))


def random_graph(seed, count=10):
    rng, sizes, operations = np.random.default_rng(seed), {"t0": 8}, []
    for k in range(1, count + 1):
        kind = rng.choice(["CONV_2D", "CONV_2D", "RESHAPE", "RELU", "ADD", "MUL", "MYSTERY"])
        a = rng.choice(list(sizes)[-4:])
        b = rng.choice([name for name in sizes if sizes[name] == sizes[a]])
        second = {"CONV_2D": rng.choice(["w0", "w1", "w2"]), "ADD": b, "MUL": b}.get(kind, "")
        sizes[f"t{k}"] = int(rng.choice([4, 8, 40])) if kind in ("CONV_2D", "MYSTERY") else sizes[a]
        operations.append(f"t{k} = {kind} {a} {second}")
    operations.append(f"out = CONV_2D t{count} w0")
    return graph_of(
        "t0", f"out t{rng.integers(1, count)}", *operations, constants="w0 w1 w2", **sizes
    )


def assert_runs_intact(plan):
    """Label each byte with the value that it holds, and check the labels at every read."""
    memory, holds = np.full(plan.size, -1), {}

    def bytes_of(k):
        return memory[plan.tensors[k].offset :][: plan.tensors[k].size]

    for step in plan.steps:
        reads = [k for k in step.reads if k is not None]
        for k in reads:
            assert (bytes_of(k) == holds[k]).all(), f"{plan.tensors[k].name} was overwritten"
        is_forward = step.phase in ("forward", "recompute")
        for k in (k for k in step.writes if k is not None):
            assert k not in holds or (bytes_of(k) == holds[k]).all()
            is_reshape = is_forward and step.label == "RESHAPE"
            is_view = is_reshape and plan.tensors[reads[0]].offset == plan.tensors[k].offset
            holds[k] = holds[reads[0]] if is_view else holds.get(k, k)
            for source in (r for r in reads if np.shares_memory(bytes_of(r), bytes_of(k))):
                assert is_forward
                assert step.label in ("RESHAPE", "RELU", "ADD", "MUL")
                assert plan.tensors[source].offset == plan.tensors[k].offset
            bytes_of(k)[:] = holds[k]


def life(plan, name):
    """Return the labels of the steps during which a tensor is live."""
    buffer = next(tensor.buffer for tensor in plan.tensors if tensor.name == name)
    return [
        step.label for step in plan.steps[plan.problem.lower[buffer] : plan.problem.upper[buffer]]
    ]


def sharing(plan):
    """Return the names of the tensors that share a buffer, in groups."""
    groups = {}
    for tensor in plan.tensors:
        groups.setdefault(tensor.buffer, []).append(tensor.name)
    return [" ".join(names) for names in groups.values() if len(names) > 1]
