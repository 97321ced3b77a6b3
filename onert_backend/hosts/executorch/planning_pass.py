"""The memory planning pass, and the algorithm inside it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from executorch.exir import memory_planning
from executorch.exir.passes import MemoryPlanningPass

from onert_backend import api
from onert_backend.errors import InvalidInputError
from onert_backend.hosts.executorch.in_place import find_overwrites
from onert_backend.planning.problem import Problem

_DEFAULT_MEMORY = 1  # Memory 0 is for constants.


class PlanningPass(MemoryPlanningPass):  # type: ignore[misc]
    """Plans each memory with `auto`. The arguments are those of `memory_planning_pass`."""

    def __init__(
        self, *, in_place: bool, time_limit: float | None, verify: bool, **options: Any
    ) -> None:
        super().__init__(memory_planning.MemoryPlanningAlgorithmSuite([self._plan]), **options)
        self._in_place, self._time_limit, self._verify = in_place, time_limit, verify

    def run(self, graph_module: Any, graph_signature: Any = None) -> Any:
        result = super().run(graph_module, graph_signature)
        if self._verify:  # Left to itself, ExecuTorch does this only under DEBUG logging.
            memory_planning.Verifier(
                graph_module,
                self.alloc_graph_input,
                self.alloc_graph_output,
                self.alloc_mutable_buffers and not self.share_mutable_buffers,
                graph_signature,
            ).verify_storage_reuse(self.allow_lifetime_and_storage_overlap)
        return result

    def _plan(
        self,
        alignment: int,
        specs: Iterable[Any],
        graph_module: Any,
        signature: Any,
        extra_padding: int,
    ) -> Any:
        """Plan one graph. The bodies of its control flow have been, at the start of each memory."""
        specs = list(specs)
        for spec in specs:
            spec.realign(alignment)
        overwrites = find_overwrites(graph_module, specs) if self._in_place else {}
        sizes = list(getattr(graph_module, "input_mem_buffer_sizes", None) or ())
        results, optimal = {}, not overwrites
        for memory, blocks in _blocks(specs, overwrites).items():
            plan = api.plan(_problem(blocks, alignment), time_limit=self._time_limit)
            sizes += [0] * (memory + 1 - len(sizes))
            base = sizes[memory] + -sizes[memory] % alignment
            for members, offset in zip(blocks.values(), plan.offsets.tolist(), strict=True):
                for spec, within in members:
                    results[spec] = memory_planning.SpecAllocResult(
                        memory, None, base + offset + within
                    )
            sizes[memory], optimal = base + plan.size + extra_padding, optimal and plan.optimal
        sizes += [0] * (_DEFAULT_MEMORY + 1 - len(sizes))

        if not optimal:
            stock = memory_planning.greedy(alignment, specs, graph_module, signature, extra_padding)
            # It drops a memory that only a body uses, so its sizes count only if it has them all.
            if sum(stock.bufsizes) < sum(sizes) and list(map(bool, stock.bufsizes)) == list(
                map(bool, sizes)
            ):
                return stock
        for output, source in overwrites.items():
            output.storage_base, output.storage_base_offset = source, 0
        return memory_planning.MemoryAlgoResult(results, sizes)


_Blocks = dict[Any, list[tuple[Any, int]]]  # for each owner of storage, who lies where within it


def _blocks(specs: list[Any], overwrites: Mapping[Any, Any]) -> dict[int, _Blocks]:
    """Group tensors by memory, and then by the tensor whose storage they use."""
    planned, memories = set(specs), defaultdict[int, _Blocks](dict)
    for spec in specs:
        owner, within = spec, 0
        for _ in specs:  # A longer chain than this would be a cycle.
            if owner in overwrites:
                owner = overwrites[owner]
            elif owner.storage_base is not None:
                owner, within = owner.storage_base, within + owner.storage_base_offset
            else:
                break
        fits = 0 <= within <= owner.allocated_memory - spec.allocated_memory
        if (
            owner not in planned
            or owner.storage_base is not None
            or not fits
            or within % spec.alignment
        ):
            raise InvalidInputError(
                f"The storage_base of {spec} must lead to a planned tensor that holds it, aligned."
            )
        memory = _DEFAULT_MEMORY if owner.mem_id is None else owner.mem_id
        memories[memory].setdefault(owner, []).append((spec, within))
    return memories


def _problem(blocks: _Blocks, alignment: int) -> Problem:
    """ExecuTorch's lifetimes include their end."""
    return Problem(
        [min(spec.lifetime[0] for spec, _ in members) for members in blocks.values()],
        [max(spec.lifetime[1] for spec, _ in members) + 1 for members in blocks.values()],
        [owner.allocated_memory for owner in blocks],
        alignment=alignment,
    )
