"""Fine-tune a float classifier in a fixed budget, on one batch of made-up data."""

import argparse

import numpy as np

import onert_backend as ob
from examples.numpy_host import OPERATORS, cross_entropy

OPTIMIZERS = {"adam": ob.Adam, "adamw": ob.AdamW, "sgd": ob.SGD}


def fine_tune(model: ob.BoundModel, runs: int) -> None:
    """Train on random images and labels. Put your own data here."""
    if (len(model.inputs), len(model.labels)) != (1, 1):
        raise ob.InvalidInputError("Export the model with one input and one output.")
    rng, (*samples, classes) = np.random.default_rng(0), model.labels[0].shape
    images = rng.random(model.inputs[0].shape, np.float32)
    labels = np.eye(classes, dtype=np.float32)[rng.integers(classes, size=samples)]
    print(f"A batch of {len(images)} trains in an arena of {model.plan.size:,} bytes.")
    print(f"Outside it: {model.plan.constant_size:,} bytes of constants, and NumPy's temporaries.")
    for run in range(1, runs + 1):
        model.inputs[0].write(images)
        model.labels[0].write(labels)
        print(f"step {run}: loss {model.run(OPERATORS, loss=cross_entropy, arrays=True):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.numpy_host", description=__doc__)
    add = parser.add_argument
    add("model", help="a float32 model that ends in a softmax")
    add("--capacity", type=int, metavar="BYTES", help="the most that the arena may take")
    add("--batch", type=int, help="by default the largest that fits, or else the file's")
    add("--train-last", type=int, metavar="N", help="freeze all but the last N layers")
    add("--optimizer", choices=OPTIMIZERS, default="adam")
    add("--steps", type=int, default=5)
    add("--in-place", action="store_true", help="let outputs share memory with their inputs")
    add("--reorder", action="store_true", help="run the operators in an order with a lower peak")
    add("--recompute", action="store_true", help="drop activations, and compute them again")
    add("--accumulate", type=int, metavar="N", help="update with the mean gradient of N runs")
    add("--poison", action="store_true", help="overwrite dead bytes with NaN after every step")
    add("--backend", default="cpu-numba")
    add("--save", metavar="PATH", help="write the trained model")
    options = vars(parser.parse_args())
    path, steps, poison, backend, copy = (
        options.pop(name) for name in ("model", "steps", "poison", "backend", "save")
    )
    options["optimizer"] = OPTIMIZERS[options["optimizer"]]()
    try:
        graph = ob.load_model(path)
        plan = ob.plan_model(graph, **options)
        with ob.bind(plan, graph, backend=backend, debug=poison) as model:
            fine_tune(model, steps)
            if copy:
                model.save(copy)
    except ob.CapacityError as error:
        parser.exit(1, f"{error} Raise --capacity, or lower --batch or --train-last.\n")
    except ob.OnertBackendError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
