"""A small host: NumPy operators that train a network with a skip connection in planned memory.

    hidden = x @ W1;  block = relu(hidden) @ W2;  y = (hidden + block) @ W3;  loss = mean (y - t)²

The host owns the operators and their order. onert-backend owns every byte that they touch.
"""

from typing import Any

import numpy as np

import onert_backend as ob
from onert_backend import TensorBuilder as Builder
from onert_backend import TensorKind as Kind

BATCH, INPUTS, WIDTH, OUTPUTS = 64, 8, 32, 4

# Operand indices.
X, TARGET, HIDDEN, ACTIVE, JOINED, Y, W1, W2, W3 = range(9)
WIDTHS = {X: INPUTS, TARGET: OUTPUTS, HIDDEN: WIDTH, ACTIVE: WIDTH, JOINED: WIDTH, Y: OUTPUTS}
WEIGHTS = {W1: (INPUTS, WIDTH), W2: (WIDTH, WIDTH), W3: (WIDTH, OUTPUTS)}

# A step names each of its tensors by kind and index.
value = {i: (Kind.TRAINABLE if i in WEIGHTS else Kind.NON_CONST, i) for i in range(9)}
derivative = {i: (Kind.GRADIENT if i in WEIGHTS else Kind.BACK_PROP, i) for i in range(9)}
MASK = Kind.LAYER_SCOPE, ("relu", 0)  # kept from relu's forward step to its backward one
SHARE = (
    Kind.DISPOSABLE,
    ("relu", HIDDEN),
)  # HIDDEN has two readers, so its derivative has two writers


def by_kind(forward, backward, disposable, layer_scope):
    """The builder has four families of calls for the six kinds."""
    return dict(
        zip(Kind, (forward, forward, backward, backward, disposable, layer_scope), strict=True)
    )


REGISTER = by_kind(
    Builder.register_tensor_info,
    Builder.register_backward_tensor_info,
    Builder.register_disposable_tensor_info,
    Builder.register_layer_scope_tensor_info,
)
FIRST_USE = by_kind(
    Builder.notify_first_use,
    Builder.notify_backward_first_use,
    Builder.notify_disposable_first_use,
    Builder.notify_layer_scope_first_use,
)
LAST_USE = by_kind(
    Builder.notify_last_use,
    Builder.notify_backward_last_use,
    Builder.notify_disposable_last_use,
    Builder.notify_layer_scope_last_use,
)


def dense(x, w, out):
    np.matmul(x.numpy(), w.numpy(), out=out.numpy())


def dense_back_to_input(d_out, w, d_x):
    np.matmul(d_out.numpy(), w.numpy().T, out=d_x.numpy())


def dense_back_to_weight(d_out, x, d_w):
    np.matmul(x.numpy().T, d_out.numpy(), out=d_w.numpy())


def relu(x, mask, out):
    np.greater(x.numpy(), 0, out=mask.numpy())
    gate(x, mask, out)


def gate(x, mask, out):
    np.multiply(x.numpy(), mask.numpy(), out=out.numpy())


def copy(source, target):
    target.copy_from(source)


def add_into(source, target):
    target.accumulate(source)


class SkipNet:
    """Takes the options of `TensorBuilder`."""

    def __init__(self, *, debug: bool = False, **options: Any) -> None:
        self.registry, self.adam = ob.TensorRegistry(), ob.Adam(learning_rate=1e-2)
        self.builder = Builder(
            self.registry, ob.get_backend("cpu-numba"), optimizer=self.adam, debug=debug, **options
        )
        self.debug, self.step, self.loss = debug, 0, float("nan")
        self.program: list[tuple[Any, ...]] = [
            (self.load_batch, value[X], value[TARGET]),
            (dense, value[X], value[W1], value[HIDDEN]),
            (relu, value[HIDDEN], MASK, value[ACTIVE]),
            (dense, value[ACTIVE], value[W2], value[JOINED]),
            (add_into, value[HIDDEN], value[JOINED]),
            (dense, value[JOINED], value[W3], value[Y]),
            (self.squared_error, value[Y], value[TARGET], derivative[Y]),
            *self.dense_backward(JOINED, W3, Y),
            (copy, derivative[JOINED], derivative[HIDDEN]),
            *self.dense_backward(ACTIVE, W2, JOINED),
            (gate, derivative[ACTIVE], MASK, SHARE),
            (add_into, SHARE, derivative[HIDDEN]),
            *self.dense_backward(X, W1, HIDDEN)[1:],
        ]
        self.plan_memory()
        rng = np.random.default_rng(0)
        for index, shape in WEIGHTS.items():
            self.registry.trainable_tensors[index].write(rng.normal(0, shape[0] ** -0.5, shape))

    def dense_backward(self, x: int, w: int, out: int) -> list[tuple[Any, ...]]:
        return [
            (dense_back_to_input, derivative[out], value[w], derivative[x]),
            (dense_back_to_weight, derivative[out], value[x], derivative[w]),
            (self.update, value[w], derivative[w]),
        ]

    def plan_memory(self) -> None:
        """Register and claim each tensor at its first step, and release it after its last."""
        uses = [(time, name) for time, (_, *names) in enumerate(self.program) for name in names]
        last, seen = {name: time for time, name in uses}, set()
        self.dying = [[name for name in last if last[name] == t] for t in range(len(self.program))]
        for (_, *names), dying in zip(self.program, self.dying, strict=True):
            for kind, index in (name for name in names if name not in seen):
                REGISTER[kind](self.builder, index, describe(kind, index))
                FIRST_USE[kind](self.builder, index)
            seen.update(names)
            self.notify_last_uses(dying)
        self.builder.allocate()
        self.builder.allocate_backward()

    def notify_last_uses(self, names: list[tuple[Kind, Any]]) -> None:
        for kind, index in names:
            LAST_USE[kind](self.builder, index)

    def train_step(self) -> float:
        self.step += 1
        for (operator, *names), dying in zip(self.program, self.dying, strict=True):
            operator(*(self.registry.tensors(kind)[index] for kind, index in names))
            if self.debug:
                self.notify_last_uses(dying)  # Now that they are allocated, this poisons them.
        return self.loss

    def load_batch(self, x, target):
        x.write(np.random.default_rng(self.step).normal(size=x.shape))
        target.write(np.abs(x.numpy()[:, :OUTPUTS]) - x.numpy()[:, OUTPUTS:])

    def squared_error(self, y, target, d_y):
        error = np.subtract(y.numpy(), target.numpy(), out=d_y.numpy())
        self.loss = float(np.mean(error**2))
        error *= 2 / error.size

    def update(self, weights, gradient):
        self.adam.apply(weights, gradient, step=self.step)


def describe(kind: Kind, index: Any) -> ob.OperandInfo:
    if index in WEIGHTS:
        return ob.OperandInfo(WEIGHTS[index], "float32", constant=True)
    data_type = "bool" if (kind, index) == MASK else "float32"
    return ob.OperandInfo((BATCH, WIDTHS.get(index, WIDTH)), data_type)


if __name__ == "__main__":
    for options in ({"planner": "bump"}, {"planner": "wic"}, {"share": True}):
        net = SkipNet(**options)
        losses = [net.train_step() for _ in range(50)]
        print(
            f"{options}: {net.builder.total_size:,} bytes, loss {losses[0]:.3f} to {losses[-1]:.3f}"
        )
