"""Saving all that training needs to go on, and loading it again."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from onert_backend._files import StrPath
from onert_backend._values import whole_number
from onert_backend.errors import InvalidInputError
from onert_backend.ir.kinds import Index
from onert_backend.ir.updates import has_stepped
from onert_backend.tensors.interface import ITensor, ITrainableTensor
from onert_backend.tensors.registry import TensorRegistryTemplate
from onert_backend.training.checkpoint_file import (
    CheckpointFile,
    Header,
    describe,
    open_checkpoint,
    write_checkpoint,
)
from onert_backend.training.model_registry import ModelRegistry

_Registry = TensorRegistryTemplate[Any, Any, Any, Any]
_Weights = Mapping[Index, ITrainableTensor]

_TRY_INDICES = "To load only the weights that match, give their indices."
_TRY_WEIGHTS_ONLY = "To change the optimizer or the frozen layers, load with weights_only=True."
_TRY_INFERENCE = (
    "An earlier release trained that tensor apart from the weight that it is computed from. Bind "
    "a plan for inference, load with weights_only=True, save the model, and train the copy."
)


def save_checkpoint(
    registry: _Registry,
    path: StrPath,
    *,
    step: int | None = None,
    progress: Mapping[str, Any] | None = None,
) -> None:
    """Write every weight, frozen or not, with its variables. The file is whole or unchanged.

    A bound model adds its state, and any gradients that it is accumulating. The step is by default
    its own, and otherwise 0. `progress` is any JSON to keep with them, as `train` does.

    Raises:
        StateError: If a bound model is running, or a run failed between two updates.
    """
    model = _model_of(registry)
    with model.held():
        model.check_whole()
        listed = registry.trainable_tensors.items()
        weights = {index: weight for index, weight in listed if model.has_own_values(index)}
        header = Header(
            step=model.step if step is None else whole_number(step, "The step"),
            summed=model.summed,
            variables=_variable_names(weights),
            step_counts={f"weight/{i}": w.step_count for i, w in weights.items() if w.step_count},
            progress=dict(progress or {}),
        )
        tensors = _named("weight", weights) | _variables(weights) | _named("state", model.state)
        if model.summed:
            tensors |= _named("gradient", model.gradient_tensors)
        write_checkpoint(path, header, tensors)


def load_checkpoint(
    registry: _Registry,
    path: StrPath,
    *,
    weights_only: bool = False,
    indices: Iterable[Index] | None = None,
) -> int:
    """Set every weight and variable, and return the step. A bound model takes it with them.

    Args:
        weights_only: Leave the optimizer's variables as they are, so that the file may come from
            another optimizer, or from a run with other layers frozen.
        indices: Load only these weights. The others may differ, or be missing on either side.

    Raises:
        InvalidInputError: If the file is damaged or for another model. No tensor has changed.
    """
    model = _model_of(registry)
    wanted = registry.trainable_tensors if indices is None else _chosen(registry, indices)
    for tensor in (*wanted.values(), *_variables(wanted).values()):
        if tensor.buffer is None:
            tensor.read()  # Raises the StateError that says why it is unbound.
    resumes = indices is None and not weights_only

    with model.held(), open_checkpoint(path) as file:
        absent = {i for i in wanted if i in model.computed and f"weight/{i}" not in file.described}
        weights = {index: weight for index, weight in wanted.items() if index not in absent}
        _check_weights(file, weights, model, is_whole=indices is None)
        resumed = {} if weights_only else _resumable(file, weights, is_bound=model is registry)
        tensors = _named("weight", weights) | _variables(resumed)
        if resumes:
            tensors |= _run_in_progress(file, model)
        file.check_values(tensors)

        trained = (i for i, weight in model.trainable_tensors.items() if not weight.is_frozen)
        stays_half_updated = model.is_half_updated and not all(i in wanted for i in trained)
        model.is_half_updated = True  # An interrupt may come.
        model.compute_again(absent)
        file.load(tensors)
        if not weights_only:
            _count_steps(file.header, wanted, resumed)
            model.step = file.header.step
        model.summed = file.header.summed if resumes else 0
        model.is_half_updated = stays_half_updated
    return file.header.step


def _model_of(registry: _Registry) -> ModelRegistry:
    """Return a bound model's registry. For any other, return that of a model with nothing in it."""
    return registry if isinstance(registry, ModelRegistry) else ModelRegistry()


def _chosen(registry: _Registry, indices: Iterable[Index]) -> _Weights:
    try:
        return {index: registry.trainable_tensors[index] for index in indices}
    except KeyError as error:
        raise InvalidInputError(f"The registry has no weight with the index {error}.") from None
    except TypeError:
        raise InvalidInputError(
            f"indices is a list of weights' indices, not {indices!r}."
        ) from None


def _named(kind: str, tensors: Mapping[Index, ITensor]) -> dict[str, ITensor]:
    named: dict[str, ITensor] = {}
    for index, tensor in tensors.items():
        if f"{kind}/{index}" in named:
            raise InvalidInputError(f"Two weights have indices that are both written {index}.")
        named[f"{kind}/{index}"] = tensor
    return named


def _variables(weights: _Weights) -> dict[str, ITensor]:
    return {
        f"opt_var/{index}/{number}": variable
        for index, weight in weights.items()
        for number, variable in enumerate(weight.opt_vars)
    }


def _variable_names(weights: _Weights) -> dict[str, list[str]]:
    return {
        f"weight/{index}": list(names)
        for index, weight in weights.items()
        if (names := getattr(weight, "opt_var_names", None))
    }


def _check_weights(
    file: CheckpointFile, weights: _Weights, model: ModelRegistry, *, is_whole: bool
) -> None:
    ours = _named("weight", weights)
    theirs = [name for name in file.described if is_whole and name.startswith("weight/")]
    activations = _named("weight", model.non_const_tensors)
    is_earlier = file.header.step_counts is None
    for name in sorted({*ours, *theirs}):
        advice = _TRY_INFERENCE if is_earlier and name in activations else _TRY_INDICES
        _check_tensor(file, name, ours.get(name), advice)


def _resumable(file: CheckpointFile, weights: _Weights, *, is_bound: bool) -> _Weights:
    """Return the weights whose variables are to be loaded, once they are known to match."""
    if is_bound and file.header.step_counts is None:
        # Before version 3, a bound model chose what trains by another rule.
        in_both = {
            index: weight
            for index, weight in weights.items()
            if weight.opt_vars and f"opt_var/{index}/0" in file.described
        }
        weights = in_both or weights
    for index, weight in weights.items():
        # One past the last, where the file must have none either.
        for number, variable in enumerate((*weight.opt_vars, None)):
            _check_tensor(file, f"opt_var/{index}/{number}", variable, _TRY_WEIGHTS_ONLY)
    for name, names in _variable_names(weights).items():
        _check_same(file, name, file.header.variables.get(name, names), names, _TRY_WEIGHTS_ONLY)
    return weights


def _run_in_progress(file: CheckpointFile, model: ModelRegistry) -> dict[str, ITensor]:
    """Return the state and the gradients that the file has values for."""
    summed = file.header.summed
    if summed >= model.period:
        raise InvalidInputError(
            f"{file.path} was saved after {summed:,} of the runs to an update. Plan with the same "
            "accumulate, or load with weights_only=True."
        )
    state = _named("state", model.state)
    tensors = {name: tensor for name, tensor in state.items() if name in file.described}
    if summed:
        tensors |= _named("gradient", model.gradient_tensors)
    for name, tensor in tensors.items():
        _check_tensor(file, name, tensor, _TRY_WEIGHTS_ONLY)
    return tensors


def _count_steps(header: Header, weights: _Weights, resumed: _Weights) -> None:
    """Give each weight its count of steps. One whose variables were not loaded starts afresh."""
    for index, weight in weights.items():
        if index not in resumed:
            weight.step_count = 0
            for variable in weight.opt_vars:
                variable.fill(0)
        elif header.step_counts is None:
            weight.step_count = header.step if has_stepped(weight) else 0
        else:
            weight.step_count = header.step_counts.get(f"weight/{index}", 0)


def _check_tensor(file: CheckpointFile, name: str, tensor: ITensor | None, advice: str) -> None:
    ours = None if tensor is None else describe(tensor)
    _check_same(file, name, file.described.get(name), ours, advice)


def _check_same(file: CheckpointFile, name: str, theirs: Any, ours: Any, advice: str) -> None:
    if theirs != ours:
        raise InvalidInputError(
            f'{file.path} is for another model or optimizer: "{name}" has '
            f"{json.dumps(theirs) if theirs else 'no entry'} there, and "
            f"{json.dumps(ours) if ours else 'no entry'} here. {advice}"
        )
