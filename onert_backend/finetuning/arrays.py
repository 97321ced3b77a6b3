"""Samples from an `.npz` file."""

import math
import shutil
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from onert_backend.errors import InvalidInputError
from onert_backend.finetuning.samples import Rows, Samples, in_parts
from onert_backend.ir.operand import Shape

_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip's member: the lengths of its two last fields
_HOW = "Write it with numpy.savez(path, inputs=..., labels=...), or give a folder of images."


def read_arrays(
    path: Path, file: BinaryIO, sample: Shape, new_spool: Callable[[], BinaryIO]
) -> Samples:
    """Check an open file, whose inputs must have a sample's shape, give or take axes of 1.

    An array that cannot be read by rows where it lies is copied to a file from `new_spool`.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
            if not {"inputs", "labels"} <= members.keys():
                found = ", ".join(members) or "nothing"
                raise InvalidInputError(f'it has {found}, and not "inputs" and "labels". {_HOW}')
            inputs = _rows(archive, members["inputs"], file, new_spool)
            labels = _rows(archive, members["labels"], file, new_spool)
            crcs = [archive.getinfo(members[name]).CRC for name in ("inputs", "labels")]
        _check_shapes(inputs, labels, sample)
        _check_finite("input", inputs)
        _check_finite("label", labels)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise InvalidInputError(f"{path} is damaged, or is no .npz ({error}). {_HOW}") from None
    checksum = zlib.crc32(repr(crcs).encode())
    inputs = replace(inputs, shape=sample)
    return Samples(name=str(path), inputs=inputs, labels=labels, checksum=checksum)


def squeezed(shape: Shape) -> Shape:
    """Drop the axes of 1."""
    return tuple(size for size in shape if size != 1)


def _rows(
    archive: zipfile.ZipFile, name: str, file: BinaryIO, new_spool: Callable[[], BinaryIO]
) -> Rows:
    entry = archive.getinfo(name)
    with archive.open(entry) as member:
        is_first_version = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_by_columns, dtype = read_header(member)
        if dtype.kind not in "biuf" or not shape:
            raise InvalidInputError(
                f"{name} holds {dtype} of shape {shape}, and not numbers for each sample."
            )
        header_size = member.tell()
        if entry.file_size - header_size != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"{name} has not the size that it states")
        rows = Rows(file=file, count=shape[0], shape=shape[1:], dtype=dtype)
        if entry.compress_type == zipfile.ZIP_STORED:
            _read_through(member)
            file.seek(entry.header_offset)
            lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            rows = replace(rows, start=file.tell() + sum(lengths) + header_size)
        else:
            rows = replace(rows, file=new_spool())
            shutil.copyfileobj(member, rows.file)
    return _transposed(rows, new_spool()) if is_by_columns else rows


def _read_through(member: IO[bytes]) -> None:
    """Have the archive check a member's checksum."""
    while member.read(1 << 20):
        pass


def _transposed(stored: Rows, spool: BinaryIO) -> Rows:
    """Copy an array that is in Fortran's order, as one from pandas may be."""
    values = replace(stored, shape=())
    for part in in_parts(stored.count, stored.shape):
        starts = range(0, math.prod(stored.shape) * stored.count, stored.count)
        columns = [values.read(range(start + part.start, start + part.stop)) for start in starts]
        spool.write(np.reshape(columns, (*stored.shape[::-1], -1)).T.astype(stored.dtype).tobytes())
    return replace(stored, file=spool, start=0)


def _check_shapes(inputs: Rows, labels: Rows, sample: Shape) -> None:
    if squeezed(inputs.shape) != squeezed(sample):
        is_permuted = sorted(inputs.shape) == sorted(sample)
        advice = " Transpose them." if is_permuted else ""
        raise InvalidInputError(
            f"its inputs have the shape {(inputs.count, *inputs.shape)}, and the model takes "
            f"(samples, {', '.join(map(str, sample))}).{advice}"
        )
    if inputs.count != labels.count:
        raise InvalidInputError(f"it has {inputs.count:,} inputs and {labels.count:,} labels.")
    if not inputs.count or 0 in labels.shape:
        raise InvalidInputError("it has no samples.")


def _check_finite(what: str, rows: Rows) -> None:
    for first, values in rows.parts() if rows.dtype.kind == "f" else ():
        with np.errstate(over="ignore"):
            are_finite = np.isfinite(values.astype(np.float32, copy=False))
        if not are_finite.all():
            row = first + int(np.argwhere(~are_finite)[0, 0])
            raise InvalidInputError(f"the {what} of sample {row:,} has a NaN or an infinity.")
