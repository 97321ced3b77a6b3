"""A bound model's constants: computing those that its file does not store, and saving them."""

from onert_backend.binding.calls import Call, Calls
from onert_backend.binding.host import Host
from onert_backend.ir.graph import Graph
from onert_backend.ir.kinds import Index
from onert_backend.program.lineage import Lineage
from onert_backend.training.model_registry import ModelRegistry


class Constants:
    """Keeps the computed constants in the states that `ModelRegistry` describes."""

    def __init__(self, registry: ModelRegistry, graph: Graph, calls: Calls) -> None:
        self._registry = registry
        self._operands = graph.operands
        self._lineage = Lineage(graph)
        twins = self._lineage.twins.keys()
        self._folding = [call for call in calls.folding if twins.isdisjoint(_results(call))]

    @property
    def pending_calls(self) -> list[Call]:
        """The calls that `fold` would make."""
        if self._registry.is_folded:
            return []
        is_pending = self._registry.is_pending
        return [call for call in self._folding if any(map(is_pending, _results(call)))]

    def fold(self, host: Host) -> None:
        """Give every pending constant its values, and leave all others as they are."""
        registry = self._registry
        if registry.is_folded:
            return
        tensors = registry.trainable_tensors
        pending = set(filter(registry.is_pending, registry.computed))
        calls = self.pending_calls
        try:
            for twin in filter(pending.__contains__, self._lineage.twins):
                tensors[twin].fill_buffer(self._stored_bytes(twin))
            for call in calls:
                self._perform(host, call, pending)
        except BaseException:
            registry.compute_again(pending)
            raise
        registry.derived |= {index for index in pending if tensors[index].is_frozen}
        registry.is_folded = True

    def changed(self) -> dict[int, bytes]:
        """Return the bytes that a copy of the model's file must have in place of its own."""
        contents = {}
        # A constant comes before what is computed from it, which may hold newer values for it.
        for index in self._in_order_of_making():
            if self._registry.has_own_values(index):
                values = self._registry.trainable_tensors[index].read()
                place, values = self._lineage.as_stored(index, values)
                contents[place] = values.tobytes()
        changed = {i: new for i, new in contents.items() if new != self._stored_bytes(i)}
        for twin, source in self._lineage.twins.items():
            if source in changed:
                changed.setdefault(twin, self._operands[source].read())
        return changed

    def _perform(self, host: Host, call: Call, pending: set[Index]) -> None:
        """Make a call, but keep any of its results that has values of its own."""
        results = (self._registry.trainable_tensors[i] for i in _results(call) if i not in pending)
        kept = [(tensor, tensor.read()) for tensor in results]
        try:
            host.perform(call)
        finally:
            for tensor, values in kept:
                tensor.write(values)

    def _in_order_of_making(self) -> list[int]:
        held = self._registry.trainable_tensors
        stored = (i for i, operand in enumerate(self._operands) if operand.content is not None)
        computed = (index for call in self._folding for index in _results(call))
        return [index for index in (*stored, *self._lineage.twins, *computed) if index in held]

    def _stored_bytes(self, index: int) -> bytes:
        """Return what the file has for a constant, which is nothing if it must be computed."""
        operand = self._operands[self._lineage.twins.get(index, index)]
        return b"" if operand.content is None else operand.read()


def _results(call: Call) -> tuple[int, ...]:
    return call.facts["operation"].outputs
