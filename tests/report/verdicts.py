"""One verdict of each kind. Each function takes a folder to write in."""

import onert_backend as ob
from examples.make_model import classifier
from onert_backend.fitting.facts import training_facts
from onert_backend.fitting.limits import Limits
from onert_backend.fitting.verdict import Details, Label
from tests.plugins.tflm.custom_models import custom_model
from tests.plugins.tflm.test_firmware import with_offsets
from tests.plugins.tflm.vision_networks import bottlenecks
from tests.program.graphs import graph_of
from tests.support import problem_of
from tests.tflite_builder import dense_model

# The tiled model fits in this, and the model as it stands does not.
TILED_CAPACITY = 22_000


def saved(folder, model):
    (folder / "model.tflite").write_bytes(model)
    return folder / "model.tflite"


def chain(count, prefix="x"):
    """Dense layers with a TANH after each. Operator `k` writes "x{k + 1}". They widen slowly."""
    names = [f"{prefix}{k}" for k in range(count + 1)]
    operations = [
        f"{names[k + 1]} = " + (f"TANH {names[k]}" if k % 2 else f"FULLY_CONNECTED {names[k]} w{k}")
        for k in range(count)
    ]
    sizes = {name: 64 + (k - 1) // 2 * 2 for k, name in enumerate(names)}
    weights = " ".join(f"w{k}" for k in range(0, count, 2))
    return graph_of(names[0], names[-1], *operations, constants=weights, **sizes)


def optimized(folder, model, **options):
    return ob.optimize(saved(folder, model), folder / "small.tflite", **options)


def pools(_):
    """After the reserve, "b" fills the first pool, and the rest overflow the second by 1,000."""
    rows = (0, 2, 7000), (0, 2, 5000), (2, 4, 6500), (1, 2, 2000)
    problem = problem_of(*rows, ids=["a", "b", "c", "d"])
    return ob.fit(problem, pools=[7000, 8000], reserve=1500)


def recorded(_):
    """A step as a host describes one, with parts of its own that are not in the plan."""
    labels = [
        Label("encoder.0", "activations", (8, 128), "float32", "addmm"),
        Label("encoder.0.weight.grad", "gradients", (128, 128), "float32", "mm"),
    ]
    parts = {"weights": 65_536, "optimizer state": 131_072, "arena": 69_632}
    return ob.Fit(
        parts=parts,
        plan=ob.plan(problem_of((0, 6, 4096), (3, 9, 65_536))),
        limits=Limits(capacity=300_000),
        details=Details(
            place="in PyTorch",
            is_training=True,
            facts=list(training_facts("AdamW", ["encoder.0"], 0.25)),
            labels=labels,
            steps={0: "addmm in encoder.0", 3: "mm in encoder.0", 7: "update"},
            meanings={"arena": "what a step allocates", "gradients": "all that backward makes"},
        ),
    )


def training(_):
    return ob.fit(chain(20), optimizer=ob.Adam(), capacity=40_000, recompute=True)


VERDICTS = {
    "trace": lambda _: ob.fit(problem_of((0, 2, 600), (1, 3, 300)), capacity=2000, reserve=150),
    "no capacity": lambda _: ob.fit(chain(4)),
    "pools": pools,
    "target": lambda folder: ob.fit(
        saved(folder, classifier()), target="cortex-m4", capacity=20_000, reserve=500
    ),
    "unknown": lambda folder: ob.fit(
        saved(folder, custom_model("Mystery", [((1, 8), "float32")], [((1, 8), "float32")])),
        target="cortex-m4",
        capacity=100_000,
    ),
    "unsafe": lambda folder: ob.fit(
        saved(folder, with_offsets(dense_model(), 0, -1, 0, 0)),
        target="cortex-m4",
        capacity=100_000,
    ),
    "overlapped": lambda folder: optimized(
        folder, classifier(), overlap=True, target="reference64"
    ),
    "portable": lambda folder: optimized(folder, bottlenecks(), tile=True),
    "tiled": lambda folder: optimized(
        folder, bottlenecks(), target="cortex-m4", capacity=TILED_CAPACITY, tile=True
    ),
    "not written": lambda folder: optimized(
        folder, classifier(), target="cortex-m4", overlap=True, capacity=900
    ),
    "training": training,
    "training miss": lambda _: ob.fit(chain(20), optimizer=ob.Adam(), batch=32, capacity=40_000),
    "recorded": recorded,
}
