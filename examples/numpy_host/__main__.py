"""Fine-tune a float TFLite classifier in a fixed budget, on one batch of made-up data."""

import argparse

import numpy as np

import onert_backend as ob
from examples.numpy_host import Host

OPTIMIZERS = {"adam": ob.Adam, "sgd": ob.SGD}


def fine_tune(host: Host, steps: int) -> None:
    """Train on random images and labels. Put your own data here."""
    rng, (*samples, classes) = np.random.default_rng(0), host.output.shape
    images = rng.random(host.input.shape, np.float32)
    labels = np.eye(classes, dtype=np.float32)[rng.integers(classes, size=samples)]
    print(f"A batch of {len(images)} trains in an arena of {host.plan.size:,} bytes.")
    print(f"Outside it: {host.plan.constant_size:,} bytes of constants, and NumPy's temporaries.")
    for step in range(1, steps + 1):
        print(f"step {step}: loss {host.run(images, labels).loss:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.numpy_host", description=__doc__)
    add = parser.add_argument
    add("model", help="a float32 .tflite file that ends in a softmax")
    add("--capacity", type=int, metavar="BYTES", help="the most that the arena may take")
    add("--batch", type=int, help="by default the largest that fits, or else the file's")
    add("--train-last", type=int, metavar="N", help="freeze all but the last N layers")
    add("--optimizer", choices=OPTIMIZERS, default="adam")
    add("--steps", type=int, default=5)
    add("--in-place", action="store_true", help="let outputs share memory with their inputs")
    add("--reorder", action="store_true", help="run the operators in an order with a lower peak")
    add("--poison", action="store_true", help="overwrite dead bytes with NaN after every step")
    options = vars(parser.parse_args())
    model, steps, optimizer = map(options.pop, ("model", "steps", "optimizer"))
    try:
        with Host(model, optimizer=OPTIMIZERS[optimizer](), **options) as host:
            fine_tune(host, steps)
    except ob.CapacityError as error:
        parser.exit(1, f"{error} Raise --capacity, or lower --batch or --train-last.\n")
    except ob.OnertBackendError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
