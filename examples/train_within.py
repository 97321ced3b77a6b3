"""Train a model within a capacity, and print the memory and the CPU time that each step took.

From a clone:  python -m examples.train_within GPT-2 --capacity 256MiB

With no capacity it is plain PyTorch, which can also save memory in two ways of its own.
"""

import argparse
import gc
import json
import os
import time
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from examples import torch_models
from examples.train_torch import loss_of, resident, training_step
from onert_backend.hosts.torch import planned


def profiled(job):
    """Return a job's result, and the most that it had allocated, by PyTorch's own profiler."""
    gc.collect()  # Older tensors that died in the job would be taken off its count.
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        result = job()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return result, int(torch.tensor(changes).cumsum(0).max())


def survey(model, batch):
    """Return the bytes that stay from step to step, and the peak of what the two passes add."""
    _, passes = profiled(lambda: loss_of(model, *batch).backward())
    state = 2 * sum(weight.nbytes for weight in model.parameters())  # AdamW's two moments
    return {"lasting": held_by(model, batch) + state, "passes": passes}


def held_by(model, batch):
    return sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers(), *batch))


def cpu_seconds():
    """Return the CPU time of this process and of its children, which do the planning."""
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


def train(model, batch, capacity, steps):
    """Return each step's loss and time, and the resident peak less Python and the libraries."""
    step = training_step(model)
    Path("/proc/self/clear_refs").write_text("5")  # The peak counts from here.
    start = resident("VmRSS") - held_by(model, batch)
    if capacity:
        step = planned(step, capacity=capacity)
    losses, seconds = [], []
    for _ in range(steps):
        started = cpu_seconds()
        losses.append(step(*batch))
        seconds.append(cpu_seconds() - started)
    result = {"losses": losses, "cpu_seconds": seconds, "resident": resident("VmHWM") - start}
    return result | (vars(step.stats) if capacity else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=torch_models.BATCHES)
    parser.add_argument("--capacity", help="bytes, or a size such as 256MiB")
    parser.add_argument("--checkpointing", action="store_true", help="use Transformers' own")
    parser.add_argument("--budget", type=float, help="use torch.compile, with this memory budget")
    parser.add_argument("--survey", action="store_true", help="only measure what is allocated")
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()

    torch.manual_seed(0)
    model, batch = torch_models.build(options.model), torch_models.batch_for(options.model)
    if options.checkpointing:
        model.model.activation_checkpointing_enable()
    if options.budget is not None:
        torch._functorch.config.activation_memory_budget = options.budget
        model.compile()
        loss_of(model, *batch).backward()  # Compiling is neither timed nor counted.
        model.zero_grad()
    if options.survey:
        print(json.dumps(survey(model, batch)))
    else:
        print(json.dumps(train(model, batch, options.capacity, options.steps)))


if __name__ == "__main__":
    main()
