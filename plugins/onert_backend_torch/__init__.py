"""The operators "torch": PyTorch's kernels, working on our tensors where they lie."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec

import onert_backend as ob


@ob.hookimpl
def onert_register_operators() -> Iterator[tuple[str, Callable[..., ob.OperatorSet]]]:
    yield "torch", _operators


def _operators() -> ob.OperatorSet:
    if find_spec("torch") is None:
        raise ob.BackendUnavailableError('The operators "torch" need PyTorch: pip install torch')
    from onert_backend_torch.operators import TorchOperators

    return TorchOperators()
