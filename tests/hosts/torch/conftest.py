import gc
import pkgutil

import pytest

from onert_backend.hosts.torch import wrapper
from onert_backend.hosts.torch.recomputing import schedule


@pytest.fixture
def on_the_heap(monkeypatch):
    """Do without the arena, which the profiler cannot see, and save starting the planner."""
    monkeypatch.setattr(wrapper, "_open_arena", lambda *arguments, **options: None)
    monkeypatch.setattr(
        schedule, "call_in_child", lambda name, *arguments: pkgutil.resolve_name(name)(*arguments)
    )
    gc.freeze()  # A first step looks through all objects, and the libraries have many.
    yield
    gc.unfreeze()
