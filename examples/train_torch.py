"""Train a model in a planned arena, and print how much the peak resident memory grew.

From a clone:  python -m examples.train_torch ResNet-18 --plan-file resnet.json

Run it again to start from the saved plan, and with --plain to compare.
"""

import argparse
import json
import re
import statistics
import time
from pathlib import Path

import torch
from torch.utils.checkpoint import checkpoint

from examples import torch_models
from onert_backend.hosts.torch import planned

BLOCKS = (
    "ResNetBasicLayer",
    "ResNetEmbeddings",
    "MobileNetV2InvertedResidual",
    "MobileNetV2Stem",
    "GPT2Block",
    "BertLayer",
)


def loss_of(model, inputs, labels):
    return torch.nn.functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())


def training_step(model):
    """Return an ordinary step with AdamW."""
    optimizer = torch.optim.AdamW(model.parameters())

    def step(inputs, labels):
        optimizer.zero_grad()
        loss = loss_of(model, inputs, labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def lean_training_step(model):
    """Return a step with activation checkpointing, and each weight's update in a backward hook."""
    blocks = [block for block in model.modules() if type(block).__name__ in BLOCKS]
    for block in blocks or model[:-1]:
        block.forward = lambda *a, f=block.forward, **k: checkpoint(f, *a, use_reentrant=False, **k)
    optimizers = {weight: torch.optim.AdamW([weight]) for weight in model.parameters()}

    def update(weight):
        optimizers[weight].step()
        optimizers[weight].zero_grad()

    for weight in optimizers:
        weight.register_post_accumulate_grad_hook(update)

    def step(inputs, labels):
        loss = loss_of(model, inputs, labels)
        loss.backward()
        return loss.item()

    return step


def resident(field):
    """Return a figure of this process's memory from Linux, in bytes."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=torch_models.NAMES)
    parser.add_argument("--plan-file")
    parser.add_argument("--plain", action="store_true", help="do without onert-backend")
    parser.add_argument("--lean", action="store_true", help="checkpoint, and update in hooks")
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()

    torch.manual_seed(0)
    model, batch = torch_models.build(options.model), torch_models.batch_for(options.model)
    step = (lean_training_step if options.lean else training_step)(model)
    Path("/proc/self/clear_refs").write_text("5")  # The peak counts from here.
    start = resident("VmRSS")
    if not options.plain:
        step = planned(step, plan_file=options.plan_file)

    losses, seconds = [], []
    for _ in range(options.steps):
        started = time.perf_counter()
        losses.append(step(*batch))
        seconds.append(time.perf_counter() - started)
    result = {
        "growth": resident("VmHWM") - start,
        "seconds": statistics.median(seconds[2:] or seconds),
    }
    print(json.dumps(result | {"loss": losses[-1]} | ({} if options.plain else vars(step.stats))))


if __name__ == "__main__":
    main()
