"""Calling a host's functions. Each is given the arguments that it names, and no others."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from onert_backend.binding.tensors import Tensors
from onert_backend.errors import InvalidInputError
from onert_backend.tensors.tensor import HostArena, Tensor

Function = Callable[..., Any]
Direction = Literal["forward", "backward", "loss"]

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


@dataclass(frozen=True, kw_only=True)
class Call:
    """One thing for the host to do.

    Attributes:
        name: What a message calls it.
        type: That of the operator.
        tensors, facts: The arguments, by name.
    """

    name: str
    type: str
    direction: Direction
    tensors: Mapping[str, Tensors]
    facts: Mapping[str, Any] = field(default_factory=dict)
    bodies: tuple["Routine", ...] = ()

    @property
    def argument_names(self) -> list[str]:
        return [*self.tensors, *self.facts, *(["bodies"] if self.direction == "forward" else [])]


class Routine(NamedTuple):
    """The calls that run a subgraph."""

    inputs: Tensors
    outputs: Tensors
    calls: tuple[Call, ...]


class Host:
    """The functions for some calls.

    Raises:
        InvalidInputError: If one is missing or names an unknown argument. None has been called.
    """

    def __init__(
        self,
        calls: Iterable[Call],
        operators: Mapping[str, Any],
        loss: Function | None = None,
        *,
        arrays: bool,
    ) -> None:
        if not isinstance(operators, Mapping):
            raise InvalidInputError(
                f"Give the operators as a mapping from types, such as CONV_2D, not {operators!r}."
            )
        self._arrays = arrays
        samples = {(call.type, call.direction): call for call in calls}
        functions = {
            (name, direction): loss if direction == "loss" else _find(operators, name, direction)
            for name, direction in samples
        }
        _check_present([key for key, function in functions.items() if not callable(function)])
        self._functions = {
            key: (function, _arguments_of(function, samples[key]))
            for key, function in functions.items()
            if function is not None
        }

    def perform(self, call: Call) -> Any:
        """Call the function, and return what it does."""
        function, names = self._functions[call.type, call.direction]
        tensors = {name: call.tensors[name] for name in names if name in call.tensors}
        others = {name: call.facts[name] for name in names if name in call.facts}
        if "bodies" in names:
            others["bodies"] = tuple(map(self._body, call.bodies))
        try:
            if not self._arrays:
                return function(**tensors, **others)
            return _call_on_arrays(partial(function, **others), tensors, call)
        except Exception as error:
            error.add_note(f"In the step {call.name}.")
            raise

    def _body(self, routine: Routine) -> Body:
        def run() -> None:
            for call in routine.calls:
                self.perform(call)

        return Body(routine.inputs, routine.outputs, run)


def _find(operators: Mapping[str, Any], name: str, direction: Direction) -> Function | None:
    operator = operators.get(name)
    return getattr(operator, direction, operator if direction == "forward" else None)


def _check_present(missing: list[tuple[str, Direction]]) -> None:
    absent = sorted(name for name, direction in missing if direction == "forward")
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
        faults.append("Training needs loss=, a function of outputs, labels and derivatives.")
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
