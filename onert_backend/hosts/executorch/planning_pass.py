"""The memory planning pass, and the algorithm inside it."""

from collections.abc import Iterable
from typing import Any

from executorch.exir import memory_planning
from executorch.exir.passes import MemoryPlanningPass

from onert_backend import api
from onert_backend.hosts.executorch.program import DEFAULT_MEMORY, program_of, users_by_memory
from onert_backend.program.footprint import padded
from onert_backend.program.lowering import Lowering
from onert_backend.program.passes.alias import alias
from onert_backend.program.verifier import verify_program


class PlanningPass(MemoryPlanningPass):  # type: ignore[misc]
    """Plans each memory with `auto`. The arguments are those of `memory_planning_pass`."""

    def __init__(
        self,
        *,
        in_place: bool,
        time_limit: float | None,
        verify: bool,
        init_mutable_buffers: bool,
        **options: Any,
    ) -> None:
        super().__init__(memory_planning.MemoryPlanningAlgorithmSuite([self._plan]), **options)
        self._in_place = in_place
        self._time_limit = time_limit
        self._verify = verify
        self._init_mutable_buffers = init_mutable_buffers

    def run(self, graph_module: Any, graph_signature: Any = None) -> Any:
        result = super().run(graph_module, graph_signature)
        # Each method would set a shared buffer as it loads, and undo what another had written.
        plans_buffers = self.alloc_mutable_buffers and not self.share_mutable_buffers
        if plans_buffers and self._init_mutable_buffers and graph_signature is not None:
            _store_initial_values(graph_module, graph_signature)
        if self._verify:  # Left to itself, ExecuTorch does this only under DEBUG logging.
            memory_planning.Verifier(
                graph_module,
                self.alloc_graph_input,
                self.alloc_graph_output,
                plans_buffers,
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
        sizes = list(getattr(graph_module, "input_mem_buffer_sizes", None) or ())
        results = {}
        overwrites = {}
        is_optimal = True
        for memory, users in users_by_memory(specs).items():
            program = program_of(graph_module, users)
            owners = list(users)
            lowering = Lowering(alias(program) if self._in_place else program, alignment)
            plan = api.plan(lowering.problem, time_limit=self._time_limit)
            addresses = lowering.addresses(plan.offsets.tolist())
            verify_program(program, addresses)

            sizes += [0] * (memory + 1 - len(sizes))
            base = padded(sizes[memory], alignment)
            for value, address in addresses.items():
                for spec, start in users[owners[value.operand]]:
                    offset = base + address + start
                    results[spec] = memory_planning.SpecAllocResult(memory, None, offset)
            for found in lowering.program.aliases:
                overwrites[owners[found.value.operand]] = owners[found.base.operand]
            sizes[memory] = base + plan.size + extra_padding
            is_optimal &= plan.optimal
        sizes += [0] * (DEFAULT_MEMORY + 1 - len(sizes))

        if overwrites or not is_optimal:
            stock = memory_planning.greedy(alignment, specs, graph_module, signature, extra_padding)
            # It drops a memory that only a body uses, so its sizes count only if it has them all.
            has_all = list(map(bool, stock.bufsizes)) == list(map(bool, sizes))
            if has_all and sum(stock.bufsizes) < sum(sizes):
                return stock
        for output, source in overwrites.items():
            output.storage_base = source
            output.storage_base_offset = 0
        return memory_planning.MemoryAlgoResult(results, sizes)


def _store_initial_values(graph_module: Any, signature: Any) -> None:
    """Otherwise a buffer that the model changes starts with whatever its memory held."""
    mutated = set(signature.buffers_to_mutate.values())
    for node in graph_module.graph.find_nodes(op="placeholder"):
        if signature.inputs_to_buffers.get(node.target) in mutated:
            node.meta["et_init_buffer"] = True
