"""Calling a host's functions. Each is given the arguments that it names, and no others."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from onert_backend.binding.calls import Call, Direction, Routine
from onert_backend.binding.launcher import Launcher
from onert_backend.binding.tensors import Tensors
from onert_backend.errors import InvalidInputError
from onert_backend.operators.interface import OperatorSet
from onert_backend.operators.losses import Loss
from onert_backend.tensors.tensor import HostArena, Tensor

Function = Callable[..., Any]

_WRITTEN: dict[Direction, tuple[str, ...]] = {
    "forward": ("outputs", "state"),
    "backward": ("input_derivatives",),
    "loss": ("derivatives",),
}


@dataclass(frozen=True, kw_only=True)
class Operator:
    """A host's two functions for one type of operator. Any object with these names will do."""

    forward: Function
    backward: Function | None = None


class Body(NamedTuple):
    """A subgraph, as the operator that calls it is given it."""

    inputs: Tensors
    outputs: Tensors
    run: Callable[[], None]


class Host:
    """The functions for some calls: the host's own, and the kernels of any sets among them.

    Raises:
        InvalidInputError: If one is missing or names an unknown argument. None has been called.
    """

    def __init__(
        self,
        calls: Iterable[Call],
        launcher: Launcher,
        operators: Mapping[str, Any],
        loss: Function | Loss | str | None = None,
        *,
        arrays: bool,
    ) -> None:
        if not isinstance(operators, Mapping):
            raise InvalidInputError(
                "Give the operators as get_operators returns them, or as a mapping from types such "
                f"as CONV_2D, not {operators!r}."
            )
        self._arrays = arrays
        self._launcher = launcher
        self._sets = [*{each: None for each in operators.values() if isinstance(each, OperatorSet)}]
        self._functions: dict[tuple[str, Direction], Callable[[Call], Any]] = {}

        calls_by_set: dict[OperatorSet, list[Call]] = {each: [] for each in self._sets}
        missing = []
        for call in calls:
            key = call.type, call.direction
            given = loss if call.direction == "loss" else self._entry(operators, call.type)
            if isinstance(given, OperatorSet):
                calls_by_set[given].append(call)
            if key in self._functions:
                continue
            if function := self._function_for(call, given):
                self._functions[key] = function
            else:
                missing.append(key)
        _check_present(missing)
        for operator_set, its_calls in calls_by_set.items():
            launcher.prepare(operator_set, its_calls)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Enter the context that each set's kernels run in."""
        with ExitStack() as contexts:
            for operator_set in self._sets:
                contexts.enter_context(operator_set.running(self._launcher.backend))
            yield

    def perform(self, call: Call) -> Any:
        """Call the function, and return what it does."""
        try:
            return self._functions[call.type, call.direction](call)
        except Exception as error:
            error.add_note(f"In the step {call.name}.")
            raise

    def _entry(self, operators: Mapping[str, Any], type_name: str) -> Any:
        """Look a type up. A set also has those that only work out shapes, whatever their names."""
        entry = operators.get(type_name)
        is_unlisted = entry is None and self._sets and type_name not in self._sets[0]
        return self._sets[0] if is_unlisted else entry

    def _function_for(self, call: Call, given: Any) -> Callable[[Call], Any] | None:
        if isinstance(given, OperatorSet):
            return partial(self._launcher.perform, given)
        if call.direction == "loss" and isinstance(given, Loss | str) and self._sets:
            loss = Loss(given) if isinstance(given, str) else given
            return self._launcher.loss_function(self._sets[0], loss)
        function = getattr(given, call.direction, None if call.direction == "backward" else given)
        if not callable(function):
            return None
        return partial(self._call_by_names, function, _arguments_of(function, call))

    def _call_by_names(self, function: Function, names: list[str], call: Call) -> Any:
        tensors = {name: call.tensors[name] for name in names if name in call.tensors}
        others = {name: call.facts[name] for name in names if name in call.facts}
        if "bodies" in names:
            others["bodies"] = tuple(map(self._body, call.bodies))
        if not self._arrays:
            return function(**tensors, **others)
        return _call_on_arrays(partial(function, **others), tensors, call)

    def _body(self, routine: Routine) -> Body:
        def run() -> None:
            for call in routine.calls:
                self.perform(call)

        return Body(routine.inputs, routine.outputs, run)


def _check_present(missing: list[tuple[str, Direction]]) -> None:
    absent = sorted({name for name, direction in missing if direction == "forward"})
    one_way = sorted({name for name, direction in missing if direction == "backward"} - {*absent})
    faults = []
    if absent:
        faults.append(f"The operators lack {', '.join(absent)}.")
    if one_way:
        faults.append(
            f"Training needs a backward function for {', '.join(one_way)}: give "
            "ob.Operator(forward=..., backward=...)."
        )
    if any(direction == "loss" for _, direction in missing):
        faults.append(
            "Training needs loss=: a function of outputs, labels and derivatives or, with a set "
            'from get_operators, a name such as "cross-entropy".'
        )
    if faults:
        raise InvalidInputError(" ".join(faults))


def _arguments_of(function: Function, call: Call) -> list[str]:
    """Return the names of the arguments that a function takes."""
    offered = call.argument_names
    names = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            return offered
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if is_named and name in offered:
            names.append(name)
        elif parameter.default is parameter.empty:
            owner = "loss" if call.direction == "loss" else f"{call.direction} of {call.type}"
            raise InvalidInputError(
                f'The {owner} takes "{parameter}". Its arguments are passed by name, and can be: '
                f"{', '.join(offered)}."
            )
    return names


def _call_on_arrays(function: Function, tensors: Mapping[str, Tensors], call: Call) -> Any:
    """Hand over views of host memory. A device's tensors are copied out, and the results back."""
    copies: dict[Tensor, NDArray[Any]] = {}

    def array_of(tensor: Tensor) -> NDArray[Any]:
        if isinstance(tensor.require_buffer().arena, HostArena):
            return tensor.numpy()
        if tensor not in copies:
            copies[tensor] = tensor.read()
        return copies[tensor]

    arrays = {name: tuple(t and array_of(t) for t in listed) for name, listed in tensors.items()}
    result = function(**arrays)
    for name in _WRITTEN[call.direction]:
        for tensor in call.tensors[name]:
            if tensor is not None and tensor in copies:
                tensor.write(copies[tensor])
    return result
