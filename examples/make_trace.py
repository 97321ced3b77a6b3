"""Write the buffer trace of one training step of a small U-Net: `python make_trace.py OUT.csv`."""

import sys

import onert_backend as ob

BATCH, SIDE, WIDTHS = 4, 128, (16, 32, 64, 128)


def layers() -> list[tuple[str, int]]:
    """Return each layer's name and the bytes of its output."""
    sizes = [4 * BATCH * (SIDE >> level) ** 2 * width for level, width in enumerate(WIDTHS)]
    down = [(f"down{i}.conv{k}", size) for i, size in enumerate(sizes) for k in (1, 2)]
    return down + [(name.replace("down", "up"), size) for name, size in reversed(down[:-2])]


def training_step() -> ob.Problem:
    """Layer `i` runs forward at time `i`, and backward at the mirrored time."""
    rows = []
    for forward, (name, size) in enumerate(layers()):
        backward = 2 * len(layers()) - 1 - forward
        rows += [
            (f"{name}.out", forward, backward + 1, size),
            (f"{name}.scratch", forward, forward + 1, 9 * size // BATCH),
            (f"{name}.grad", backward - 1, backward + 1, size),
            (f"{name}.grad_scratch", backward, backward + 1, 9 * size // BATCH),
        ]
    ids, lower, upper, size = zip(*rows, strict=True)
    return ob.Problem(lower, upper, size, ids=ids, alignment=64)


if __name__ == "__main__":
    ob.write_trace(training_step(), sys.argv[1])
