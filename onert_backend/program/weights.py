"""Which of a model's constants are weights, and train.

1. Each operator that reads a constant gives a verdict on it: see `roles.py`.
2. A verdict on a computed constant goes to its sources: see `lineage.py`.
3. A constant that one of its operators needs unchanged does not train.
4. What the file says of a constant overrules its role. Only exports from PyTorch say anything.
5. A verdict that is a guess is marked as one, and a note names the constant.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from onert_backend.errors import InvalidInputError
from onert_backend.ir.graph import Graph, Operation, Provenance
from onert_backend.program.inference import is_folded
from onert_backend.program.lineage import Lineage
from onert_backend.program.program import Constant
from onert_backend.program.roles import (
    BIAS,
    DATA,
    SETTING,
    STATISTIC,
    WEIGHT,
    Roles,
    Verdict,
    is_float_constant,
    is_one_number,
)

_MOST_NAMES = 6

_PARAMETER = Verdict("a parameter in PyTorch", trains=True)
_BUFFER = Verdict("no parameter in PyTorch", trains=False)
_UNREACHED = Verdict("out of the derivatives' reach", trains=False)
_IN_A_BODY = Verdict("inside a subgraph", trains=False)
_MERGED = Verdict("a weight that the export merged with a fixed value", False, is_sure=False)

_SHARED = "shared by several operators, though the export may have merged equal weights"
_COMBINED = "one of several constants that a weight is computed from"
_LITERAL = "spelt out by an operator, unlike the other weights"
_DOUBTS = {
    Provenance.EITHER: "a parameter or a buffer, which this export does not tell apart",
    Provenance.FOLDED: (
        "computed by the exporter, which cuts any tie to other weights. To train the parameters "
        "themselves, export with optimize=False or do_constant_folding=False"
    ),
}


class Survey:
    """What trains, if all of a model does.

    Attributes:
        constants: By operand. Those that train come first, in the order of their first use.
        layers: The operands that train in each layer, in the file's order. A layer is an operator
            with weights, and the Add of its bias.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._lineage = Lineage(graph)
        self._roles = Roles(graph)
        self._stores_weights = any(
            is_float_constant(operand) and operand.origin for operand in graph.operands
        )
        self._verdicts: dict[int, list[Verdict]] = defaultdict(list)
        self._readers = Counter[int]()
        for judged in self._roles.verdicts.values():
            self._readers.update({index for index, _ in judged})
            for index, verdict in judged:
                self._pass_on(index, verdict)
        for index in graph.subgraphs[0].outputs:
            is_computed = index not in self._lineage.sources(index)
            if is_float_constant(graph.operands[index]) and is_computed:
                self._pass_on(index, DATA)

        verdicts = {index: self._conclude(index) for index in self._verdicts}
        for index, verdict in self._unjudged():
            verdicts.setdefault(index, verdict)
        self.constants = {
            index: self._constant(index, verdicts[index])
            for index in sorted(verdicts, key=lambda index: not verdicts[index].trains)
        }
        self.layers = self._find_layers()

    def _pass_on(self, index: int, verdict: Verdict) -> None:
        """Give a verdict to a constant's sources. Beside a weight, some may only scale it."""
        operands = self._graph.operands
        sources = self._lineage.sources(index)
        is_scalar = is_one_number(operands[index])
        large = [source for source in sources if is_scalar or not is_one_number(operands[source])]
        stored = [source for source in large if not self._lineage.is_literal(source)]
        meant = set(stored or large)
        if verdict.trains and len(meant) > 1:
            verdict = Verdict(_COMBINED, trains=True, is_sure=False)
        for source in sources:
            self._verdicts[source].append(verdict if source in meant else SETTING)

    def _conclude(self, index: int) -> Verdict:
        verdicts = self._verdicts[index]
        provenance = self._graph.operands[self._lineage.held_in(index)].provenance
        verdict = max(verdicts, key=lambda each: (each.trains, each.is_sure))
        if provenance is Provenance.BUFFER:
            return verdict if verdict.is_sure and not verdict.trains else _BUFFER
        if STATISTIC in verdicts:
            return _MERGED if verdict.trains or provenance is Provenance.PARAMETER else STATISTIC
        if provenance is Provenance.PARAMETER:
            verdict = verdict if verdict in (WEIGHT, BIAS) else _PARAMETER
        elif verdict.trains and any(each.is_sure and not each.trains for each in verdicts):
            return _MERGED
        elif provenance is not None:
            return Verdict(_DOUBTS[provenance], verdict.trains, is_sure=False)
        elif self._lineage.is_literal(index) and self._stores_weights:
            if not verdict.trains:
                return verdict._replace(is_sure=True)
            return Verdict(_LITERAL, trains=verdict == WEIGHT, is_sure=False)
        if verdict.trains and self._readers[index] > 1:
            return Verdict(_SHARED, trains=True, is_sure=False)
        return verdict

    def _unjudged(self) -> Iterator[tuple[int, Verdict]]:
        """Yield every constant in use, with the verdict for one that no derivative reaches."""
        graph = self._graph
        for number, subgraph in enumerate(graph.subgraphs):
            running = (op for op in subgraph.operations if not is_folded(graph, op))
            for index in _float_constants(graph, running):
                for source in self._lineage.sources(index):
                    yield source, _IN_A_BODY if number else _UNREACHED

    def _constant(self, index: int, verdict: Verdict) -> Constant:
        name = self._graph.operands[self._lineage.held_in(index)].name
        return Constant(name=name, operand=index, **verdict._asdict())

    def _find_layers(self) -> list[list[int]]:
        operations = self._graph.subgraphs[0].operations
        layers: dict[int, list[int]] = {}
        for position, judged in self._roles.verdicts.items():
            sources = (source for index, _ in judged for source in self._lineage.sources(index))
            weights = [source for source in sources if self.constants[source].trains]
            biased = self._roles.biased_by(operations[position])
            if biased in layers:
                layers[biased] += weights
            elif weights:
                layers[position] = weights
        return list(layers.values())


def choose_weights(
    graph: Graph, *, train_last: int | None = None, patterns: Sequence[str] = ()
) -> tuple[Constant, ...]:
    """Return a model's floating-point constants, each with whether it trains.

    Raises:
        InvalidInputError: If none does, or a pattern matches no weight's name.
    """
    survey = _with_layers(graph)
    constants = survey.constants.values()
    weights = [constant for constant in constants if constant.trains]
    if patterns:
        chosen = {each.operand for pattern in patterns for each in _matching(weights, pattern)}
        reason = "not chosen by its name"
    elif train_last is not None:
        chosen = {weight for layer in survey.layers[-train_last:] for weight in layer}
        reason = "in an earlier layer"
    else:
        return tuple(constants)
    return tuple(
        replace(constant, trains=False, reason=reason, is_sure=True)
        if constant.trains and constant.operand not in chosen
        else constant
        for constant in constants
    )


def last_layer(graph: Graph) -> list[int]:
    """Return the operands that train in a model's last layer, its weights first."""
    return _with_layers(graph).layers[-1]


def _with_layers(graph: Graph) -> Survey:
    survey = Survey(graph)
    if not survey.layers:
        raise InvalidInputError(_why_nothing_trains(graph, list(survey.constants.values())))
    return survey


def _matching(weights: list[Constant], pattern: str) -> list[Constant]:
    """Return the weights whose whole names match a shell's pattern or, if none do, a part."""
    for tried in (pattern, f"*{pattern}*"):
        if found := [weight for weight in weights if fnmatchcase(weight.name, tried)]:
            return found
    names = some_of([weight.name for weight in reversed(weights)])
    raise InvalidInputError(
        f'No weight\'s name matches "{pattern}". From the last, they are {names}. '
        "plan --train --json lists them all."
    )


def doubts(graph: Graph, constants: Iterable[Constant]) -> Iterator[str]:
    """Yield the notes that name each constant whose verdict is a guess."""
    unsure: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for constant in constants:
        if not constant.is_sure:
            unsure[constant.trains, constant.reason].append(constant.name)
    for (trains, reason), names in unsure.items():
        outcome = "left to train" if trains else "left frozen"
        yield f"Unsure of {some_of(names)}, {outcome}: {reason}."
    if graph.lost_parameters:
        yield (
            f"Unsure of {some_of(graph.lost_parameters)}. The file has no constant for these "
            "parameters. Either each is tied to one that it has, or the export merged or dropped "
            "it, which optimize=False prevents."
        )


def some_of(names: Sequence[str]) -> str:
    """Quote the first few names, and count the rest."""
    quoted = ", ".join(f'"{name}"' for name in names[:_MOST_NAMES])
    rest = len(names) - _MOST_NAMES
    return f"{quoted} and {rest:,} more" if rest > 0 else quoted


def _float_constants(graph: Graph, operations: Iterable[Operation]) -> Iterator[int]:
    inputs = (index for operation in operations for index in operation.given_inputs)
    return (index for index in inputs if is_float_constant(graph.operands[index]))


def _why_nothing_trains(graph: Graph, constants: Sequence[Constant]) -> str:
    tensors = [each for each in constants if not is_one_number(graph.operands[each.operand])]
    callers = [op.type for op in graph.subgraphs[0].operations if op.bodies]
    if callers and any(each.reason == _IN_A_BODY.reason for each in tensors):
        return (
            f"The model's weights are all inside the bodies of its {callers[0]}, which cannot be "
            "trained. Export the branch or the body as a model of its own."
        )
    has_integer_weights = any(operand.quantization for operand in graph.operands)
    if has_integer_weights or not tensors:
        return "The model has no floating-point weights. Train its float version."
    first = tensors[0]
    return f'None of the model\'s constants is a weight: "{first.name}" is {first.reason}.'
