"""Samples from a folder with a folder of images for each class.

Each image is decoded once, before training, so a bad one shows at once and epochs are quick.
"""

import logging
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from onert_backend.errors import InvalidInputError
from onert_backend.finetuning.samples import Array, Rows, Samples
from onert_backend.ir.operand import Shape
from onert_backend.program.weights import some_of

_FORMATS = "AVIF", "BMP", "GIF", "HEIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"
# Pillow may lack a decoder for these, and a photo must not be taken for a stray file.
_OTHER_PHOTOS = ".avif", ".dng", ".heic", ".heif"
_MODES = {1: "L", 3: "RGB"}
_MOST_CLASSES = 1_000_000

_logger = logging.getLogger(__name__)


class Pixels(NamedTuple):
    """How a model takes an image: `(pixel - mean) / deviation`, with pixels from 0 to 255."""

    sample: Shape
    channels_last: bool
    mean: Sequence[float]
    deviation: Sequence[float]

    @classmethod
    def of(
        cls, sample: Shape, is_onnx: bool, mean: Sequence[float], deviation: Sequence[float]
    ) -> "Pixels":
        """Find the channels of a sample. Where either end could be them, the format decides."""
        shape = (*sample, 1) if len(sample) == 2 else sample
        if len(shape) != 3 or not {shape[0], shape[-1]} & _MODES.keys():
            raise InvalidInputError(
                f"The model takes samples of shape {sample}, which is no grey or RGB image. Give "
                "the data as an .npz."
            )
        is_first = len(sample) == 3 and shape[0] in _MODES and (is_onnx or shape[-1] not in _MODES)
        pixels = cls(shape, not is_first, mean, deviation)
        for name, numbers in (("mean", mean), ("std", deviation)):
            if len(numbers) not in (1, pixels.channels) or not np.isfinite(numbers).all():
                raise InvalidInputError(f"The {name} is one number, or one for each channel.")
        if min(deviation) <= 0:
            raise InvalidInputError("The std must be positive.")
        return pixels

    @property
    def channels(self) -> int:
        return self.sample[-1 if self.channels_last else 0]

    def by_channel(self, numbers: Sequence[float]) -> Array:
        """Return some numbers in a shape that broadcasts to a sample."""
        return np.array(numbers, np.float32).reshape((-1,) if self.channels_last else (-1, 1, 1))


def read_images(
    folder: Path,
    pixels: Pixels,
    classes: tuple[str, ...],
    closes_gaps: bool,
    new_spool: Callable[[], BinaryIO],
    on_image: Callable[[int, int], None],
) -> Samples:
    """Decode a folder's images into files from `new_spool`.

    Args:
        classes: The name of each class number, if other samples have settled them.
        closes_gaps: Whether folders that are named by numbers only keep their order.
        on_image: Is told how many are done, and of how many.
    """
    files = _files_by_class(folder)
    if not classes:
        classes = tuple(name for name in _numbered(list(files)) if name or not closes_gaps)
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := [name for name in files if name not in numbers]:
        raise InvalidInputError(f"{folder}: the training data has no class {some_of(unknown)}.")
    count = sum(map(len, files.values()))
    inputs = Rows(file=new_spool(), count=count, shape=pixels.sample, dtype=np.dtype(np.uint8))
    labels = Rows(file=new_spool(), count=count, shape=(), dtype=np.dtype(np.int32))
    checksum = zlib.crc32(repr((list(pixels.mean), list(pixels.deviation))).encode())
    listed = ((name, file) for name, its_files in files.items() for file in its_files)
    for done, (name, file) in enumerate(listed):
        on_image(done, count)
        image = _decoded(folder / name / file, pixels).tobytes()
        label = np.int32(numbers[name]).tobytes()
        inputs.file.write(image)
        labels.file.write(label)
        checksum = zlib.crc32(image + label, checksum)
    return Samples(
        name=str(folder),
        inputs=inputs,
        labels=labels,
        checksum=checksum,
        classes=classes,
        mean=pixels.by_channel(pixels.mean),
        deviation=pixels.by_channel(pixels.deviation),
    )


def _files_by_class(folder: Path) -> dict[str, list[str]]:
    """Return each class's images, in order and relative to its folder. Name all else."""
    suffixes = {
        suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS
    }
    suffixes.update(_OTHER_PHOTOS)
    files: dict[str, list[str]] = {}
    strays = []
    for entry in sorted(folder.iterdir(), key=lambda path: path.name):
        if _is_hidden(entry) or not entry.is_dir():
            strays.append(str(entry))
            continue
        files[entry.name] = []
        for path in _files_under(entry):
            if _is_hidden(path) or path.suffix.lower() not in suffixes:
                strays.append(str(path))
            else:
                files[entry.name].append(str(path.relative_to(entry)))
    if strays:
        _logger.warning("Left out, as no image of a class: %s.", some_of(strays))
    if not files:
        raise InvalidInputError(f"{folder} has no folders. Give it one of images for each class.")
    if empty := [str(folder / name) for name, images in files.items() if not images]:
        raise InvalidInputError(f"There are no images in {some_of(empty)}.")
    return files


def _files_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        is_entered = path.is_dir() and not (_is_hidden(path) or path.is_symlink())
        yield from _files_under(path) if is_entered else [path]


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def _numbered(names: list[str]) -> tuple[str, ...]:
    """Return the name of each class number. Folders that are all named by numbers keep those."""
    numbers = {int(name): name for name in names if name.isascii() and name.isdigit()}
    if len(numbers) < len(names) or max(numbers) >= _MOST_CLASSES:
        return tuple(names)
    return tuple(numbers.get(number, "") for number in range(max(numbers) + 1))


def _decoded(path: Path, pixels: Pixels) -> Array:
    """Return an image upright, without any alpha, and stretched to the model's size."""
    height, width = pixels.sample[:2] if pixels.channels_last else pixels.sample[1:]
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=formats) as stored:
            stored.draft(None, (2 * max(height, width),) * 2)  # A large JPEG decodes smaller.
            image = ImageOps.exif_transpose(stored)
            if image.mode in ("F", "I"):
                raise ValueError("its pixels have 32 bits, and so no known range")
            if image.mode.startswith("I;16"):  # Converting would cut 16 bits off at 255.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert(_MODES[pixels.channels])
    except Exception as error:  # The decoders raise errors of every type on a damaged file.
        raise InvalidInputError(
            f"Cannot read the image {path} ({error}). Remove it, or save it as JPEG or PNG."
        ) from None
    values = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
    return values if pixels.channels_last else np.moveaxis(values, -1, 0)
