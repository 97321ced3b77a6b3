"""One contestant's training, for a fresh process. Each imports only what it needs."""

import json
import os
import sys
import time
from itertools import pairwise

import numpy as np

from bench.support import resident


def ours(model, data, **options):
    import onert_backend as ob

    times, output = [], f"{data}.{model.rpartition('.')[2]}"
    watcher = lambda progress: times.append(time.perf_counter())  # noqa: E731
    options = {"epochs": 1, "learning_rate": 1e-6} | options
    return times, ob.train(model, data, output, progress=watcher, **options).size


def pytorch(model, data, batch, name):
    """The plain eager loop, which has all its data in memory."""
    import torch

    from tests.operators import networks

    arrays = np.load(data)
    inputs, labels = torch.from_numpy(arrays["inputs"]), torch.from_numpy(arrays["labels"])
    if name in networks.STYLED:
        network = networks.STYLED[name](10).eval()
        network.load_state_dict(torch.load(f"{model}.pt"))
    else:
        network, inputs = networks.Twin(model), inputs.movedim(-1, 1)
    times, optimizer = [], torch.optim.Adam(network.parameters(), 1e-6)
    for x, y in zip(inputs.split(batch), labels.split(batch), strict=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(x.float().contiguous()), y).backward()
        optimizer.step()
        times.append(time.perf_counter())
    return times, 0


if __name__ == "__main__":
    contestant, cores, options = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    times, size = {"ours": ours, "pytorch": pytorch}[contestant](**json.loads(options))
    step = min((later - earlier for earlier, later in pairwise(times)), default=0)
    print(json.dumps({"step": step, "size": size, "peak": resident()}))
