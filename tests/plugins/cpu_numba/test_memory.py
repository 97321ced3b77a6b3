import pytest

import onert_backend as ob
from onert_backend_cpu_numba import memory


def test_arena_beyond_the_machine_is_refused(cpu):
    with pytest.raises(ob.CapacityError, match="memory available"):
        cpu.allocate(2**50)


def test_limit_of_a_container_counts(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("5000\n")
    (tmp_path / "memory.current").write_text("3000\n")
    (tmp_path / "memory.stat").write_text("anon 2500\ninactive_file 500\n")
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    assert memory.available_memory() == 2500
