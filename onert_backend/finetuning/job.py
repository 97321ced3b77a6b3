"""`train`: from a model's file and some data to a tuned file."""

import glob
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from onert_backend._files import StrPath, check_writable
from onert_backend._values import whole_number
from onert_backend.backend.catalog import get_backend
from onert_backend.backend.interface import Backend
from onert_backend.binding.model import bind
from onert_backend.errors import InvalidInputError
from onert_backend.finetuning import model_file
from onert_backend.finetuning.data import DataReader
from onert_backend.finetuning.epochs import Epochs, Watcher
from onert_backend.finetuning.objective import Objective, outputs_for
from onert_backend.finetuning.session import Session
from onert_backend.finetuning.sizing import Sizer
from onert_backend.fitting.limits import Size, size_or_none
from onert_backend.formats.weights import check_copy
from onert_backend.ir.graph import Graph
from onert_backend.ir.optimizers import SGD, AdamW, Optimizer
from onert_backend.operators.coverage import check_coverage
from onert_backend.operators.interface import OperatorSet, operators_for
from onert_backend.operators.layers import LossKind
from onert_backend.operators.losses import Loss, ending_in_logits
from onert_backend.program.inference import is_computed
from onert_backend.program.model_plan import ModelPlan
from onert_backend.program.pipeline import ModelOptions
from onert_backend.program.weights import Survey, last_layer

# Each has PyTorch's defaults. Its Adam is its AdamW with no decay.
OPTIMIZERS: dict[str, Optimizer] = {"adam": AdamW(weight_decay=0), "adamw": AdamW(), "sgd": SGD()}

_HEAD_RATE = 1e-2  # A new head that trains alone has far to go, and nothing to spoil.
_CACHE_LINE = 64


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """What `train` did.

    Attributes:
        output: The tuned model, or None if `progress` stopped the run.
        losses: The mean of each whole epoch, those before a checkpoint included.
        batch: The samples to each update.
        parts: The bytes that count against the capacity: the "arena", the "constants" that do not
            train, and any "temporaries" of operators that allocate.
        loss, loss_reason: Which loss was taken, and why.
        accuracy, validation_loss: On the validation data. Only a classifier has an accuracy.
        classes: For a folder, the name of each output.
    """

    output: Path | None
    losses: list[float]
    batch: int
    parts: Mapping[str, int]
    plan: ModelPlan
    loss: str
    loss_reason: str
    accuracy: float | None
    validation_loss: float | None
    classes: tuple[str, ...]

    @property
    def size(self) -> int:
        """Every byte that counts against the capacity."""
        return sum(self.parts.values())


def train(
    model: StrPath,
    data: StrPath,
    output: StrPath,
    *,
    capacity: Size | None = None,
    batch: int | None = None,
    epochs: int = 10,
    optimizer: str | Optimizer = "adam",
    learning_rate: float | None = None,
    train_last: int | None = None,
    weights: str | Sequence[str] = (),
    new_head: bool = False,
    loss: str | None = None,
    validate: StrPath | None = None,
    checkpoint: StrPath | None = None,
    mean: float | Sequence[float] = 0.0,
    std: float | Sequence[float] = 1.0,
    dims: Mapping[str, int] | None = None,
    backend: str | Backend = "cpu-numba",
    operators: str | OperatorSet | None = None,
    seed: int = 0,
    progress: Watcher | None = None,
) -> TrainingResult:
    """Train a float model, and write a copy of its file with the new weights.

    Args:
        data, validate: An `.npz` of `inputs` and `labels`, or a folder of folders of images.
        capacity: The bytes for all the model's tensors. The batch is then chosen to fit or, if it
            is given, kept by recomputing and accumulating.
        optimizer: "adam", "adamw" or "sgd", as in PyTorch, or one of ours.
        train_last, weights: Train only the last few layers, or the weights whose names match.
        new_head: Replace the last layer with one for the data's classes. With no other choice,
            only that trains.
        loss: "cross-entropy", "binary-cross-entropy" or "mse". The default suits the model.
        checkpoint: A file to save progress in. If it exists, training goes on from there.
        mean, std: An image's pixels, from 0 to 255, become `(pixel - mean) / std`.
        dims: As for `load_model`.
        operators: By default "cpu-numba" in host memory, and "torch" on a GPU.
        progress: Called for each image that is read, and after each update. After an update,
            True stops the run, with no output.

    Raises:
        InvalidInputError: Before training, with nothing written.
        CapacityError: The same. It gives the least capacity that works.
        DivergenceError: If the loss turns NaN. The last good checkpoint stays.
    """
    output = Path(output)
    room = size_or_none(capacity, "The capacity")
    batch = None if batch is None else whole_number(batch, "The batch", minimum=1)
    epochs = whole_number(epochs, "The number of epochs", minimum=1)
    seed = whole_number(seed, "The seed")
    loss = None if loss is None else Loss(loss.lower().replace("_", "-")).kind
    is_head_alone = new_head and not weights and train_last in (None, 1)
    options = ModelOptions(
        in_place=True,
        optimizer=_optimizer(optimizer, learning_rate, is_head_alone),
        train_last=1 if is_head_alone else train_last,
        weights=weights,
        alignment=_CACHE_LINE,
    )
    _check_files(output, checkpoint, [model, data, validate])
    watcher = progress or (lambda _: None)

    sizes = dict(dims or {})
    graph = model_file.load_trainable(Path(model), sizes)
    check_copy(graph, output)
    device = get_backend(backend) if isinstance(backend, str) else backend
    kernels = operators_for(device, operators)
    running = (op for op in graph.subgraphs[0].operations if is_computed(graph, op))
    check_coverage(kernels, graph, running)

    with ExitStack() as files:
        reader = DataReader(graph, output.parent, files, watcher, mean, std)
        samples = reader.read(Path(data), closes_gaps=new_head)
        validation = None if validate is None else reader.read(Path(validate), samples.classes)
        reader.check_scaling_was_used()
        if new_head:
            folder = Path(files.enter_context(tempfile.TemporaryDirectory()))
            graph = model_file.with_new_head(
                graph, outputs_for(graph, samples, loss), seed, folder, sizes
            )
            if weights:
                options = replace(options, weights=(*options.weights, *_head_names(graph)))
        objective = Objective.choose(graph, samples, loss)
        if validation is not None:
            objective.check(validation)
        if objective.kind is not LossKind.MEAN_SQUARED_ERROR:
            graph = ending_in_logits(graph)
        sizing = Sizer(graph, options, kernels).choose(room, batch, len(samples))
        settings = {
            "model": f"checksum {model_file.checksum_of(graph):08x}",
            "set of data": f"checksum {samples.checksum:08x}",
            "--batch": sizing.batch,
            "--seed": seed,
            "--loss": objective.kind.value,
            "--optimizer": repr(replace(options.optimizer, learning_rate=1)),  # type: ignore[type-var]
            "choice of weights": _summed_up([each.operand for each in sizing.plan.weights]),
        }
        with bind(sizing.plan, graph, backend=device) as bound:
            loop = Epochs(
                session=Session(bound, kernels, objective),
                samples=samples,
                validation=validation,
                batch=sizing.batch,
                seed=seed,
                checkpoint=None if checkpoint is None else Path(checkpoint),
                settings=settings,
            )
            loop.session.check_logits(samples)
            loop.resume()
            save = bound.snapshot() if loop.run(epochs, watcher) else None
        if save:  # The arena is free by now, so writing the file does not add to the peak.
            save(output)
    return TrainingResult(
        output=output if save else None,
        losses=loop.position.losses,
        batch=sizing.batch,
        parts=sizing.parts,
        plan=sizing.plan,
        loss=objective.kind.value,
        loss_reason=objective.reason,
        accuracy=loop.score.accuracy if loop.score else None,
        validation_loss=loop.score.loss if loop.score else None,
        classes=samples.classes,
    )


def _optimizer(given: str | Optimizer, rate: float | None, is_head_alone: bool) -> Optimizer:
    if not isinstance(given, Optimizer):
        if str(given).lower() not in OPTIMIZERS:
            names = ", ".join(OPTIMIZERS)
            raise InvalidInputError(f'There is no optimizer "{given}". Use one of: {names}.')
        given = OPTIMIZERS[given.lower()]
        rate = _HEAD_RATE if rate is None and is_head_alone else rate
    return given if rate is None else replace(given, learning_rate=rate)


def _check_files(output: Path, checkpoint: StrPath | None, sources: list[StrPath | None]) -> None:
    for written in filter(None, (output, checkpoint)):
        if Path(written).is_dir():
            raise InvalidInputError(f"Cannot write {written}: it is a folder.")
        for source in sources:
            check_writable(written, source)
    if checkpoint is not None and Path(checkpoint).resolve() == output.resolve():
        raise InvalidInputError("The checkpoint and the output need names of their own.")


def _summed_up(operands: list[int]) -> str:
    return f"{len(operands):,} with checksum {zlib.crc32(repr(operands).encode()):08x}"


def _head_names(graph: Graph) -> list[str]:
    constants = Survey(graph).constants
    return [glob.escape(constants[index].name) for index in last_layer(graph)]
