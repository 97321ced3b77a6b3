"""A convolution as products of patches and filters, a strip of output pixels at a time.

Pixels are counted through the batch. A strip lies within one sample, or is made of whole ones.
BLAS works on a tensor where it lies, unless its channels come first and the strip has several
samples. Then the strip is *staged* in scratch.
"""

from typing import NamedTuple

from onert_backend.jit import step
from onert_backend_cpu_numba.operators.loops.floats import Floats, Indices, entry, is_given
from onert_backend_cpu_numba.operators.loops.lanes import LANES
from onert_backend_cpu_numba.operators.loops.matrices import (
    Matrix,
    add_rows,
    fill_rows,
    flipped,
    multiply,
    some_columns,
    some_rows,
)
from onert_backend_cpu_numba.operators.loops.patches import Image, transfer
from onert_backend_cpu_numba.operators.loops.runs import (
    clamp_run,
    copy_run,
    fill_run,
    unclamp_run,
)


class Geometry(NamedTuple):
    """A convolution, and how it is cut.

    Attributes:
        is_pointwise: Whether the patches are just the pixels.
        unit_length: The values in a unit of a patch.
        chunk: The values of a patch that are made at a time, in whole units.
        staging: The values of scratch that come before the patches.
    """

    image: Image
    filters: int
    groups: int
    filters_last: bool
    is_pointwise: bool
    is_clamped: bool
    low: float
    high: float
    unit_length: int
    chunk: int
    staging: int


class Operands(NamedTuple):
    """The inputs of a convolution, or their derivatives. Any may be None."""

    image: Floats
    weights: Floats
    bias: Floats


class _Strip(NamedTuple):
    start: int
    length: int
    plane: int  # the output pixels of one sample
    channels_last: bool
    is_staged: bool


@entry
def convolve(
    geometry: Geometry, bounds: Indices, y: Floats, inputs: Operands, scratch: Floats
) -> None:
    """Compute the strips between some bounds."""
    filters = geometry.filters
    group_filters = filters // geometry.groups
    weights = _weights(geometry, inputs.weights)
    has_bias = is_given(inputs.bias)
    for k in range(len(bounds) - 1):
        strip = _strip(geometry, bounds[k], bounds[k + 1])
        results = _staged(strip, scratch, filters) if strip.is_staged else _view(strip, y, filters)
        if has_bias:
            fill_rows(results, inputs.bias)
        for group in range(geometry.groups):
            first = group * group_filters
            sums = some_columns(results, first, group_filters)
            for done in range(0, weights.columns, geometry.chunk):
                depth = min(geometry.chunk, weights.columns - done)
                patches = _patches(geometry, strip, inputs.image, scratch, group, done, depth)
                _transfer(geometry, strip, patches, inputs.image, group, done, True)
                part = some_columns(some_rows(weights, first, group_filters), done, depth)
                multiply(sums, patches, flipped(part), 1, has_bias or done > 0)
        if strip.is_staged:
            _restage(strip, results, y, filters, False)
        if geometry.is_clamped:
            clamp_run(results.values, geometry.low, geometry.high, strip.length * filters)


@entry
def derive(
    geometry: Geometry,
    bounds: Indices,
    dy: Floats,
    y: Floats,
    inputs: Operands,
    derivatives: Operands,
    scratch: Floats,
    first_filter: int,
    filter_count: int,
) -> None:
    """Set the derivatives that are given to what the strips of some whole samples add to them.

    Given `y`, `dy` first passes through the clamp. Of the weights' derivative, only that of a range
    of filters in each group is set.
    """
    filters = geometry.filters
    group_filters = filters // geometry.groups
    weights = _weights(geometry, inputs.weights)
    gradient = _weights(geometry, derivatives.weights)
    if is_given(derivatives.bias):
        fill_run(derivatives.bias, 0, filters)
    for k in range(len(bounds) - 1):
        strip = _strip(geometry, bounds[k], bounds[k + 1])
        given = _view(strip, dy, filters)
        if geometry.is_clamped and is_given(y):
            outputs = _view(strip, y, filters).values
            unclamp_run(given.values, outputs, geometry.low, geometry.high, strip.length * filters)
        if strip.is_staged:
            given = _staged(strip, scratch, filters)
            _restage(strip, given, dy, filters, True)
        if is_given(derivatives.bias):
            add_rows(derivatives.bias, given)
        if is_given(derivatives.image) and not geometry.is_pointwise:
            _clear_new_samples(geometry.image, strip, derivatives.image)

        for group in range(geometry.groups):
            first = group * group_filters
            for done in range(0, weights.columns, geometry.chunk):
                depth = min(geometry.chunk, weights.columns - done)
                if is_given(derivatives.weights):
                    patches = _patches(geometry, strip, inputs.image, scratch, group, done, depth)
                    _transfer(geometry, strip, patches, inputs.image, group, done, True)
                    own = first + first_filter
                    part = some_columns(some_rows(gradient, own, filter_count), done, depth)
                    multiply(
                        part, flipped(some_columns(given, own, filter_count)), patches, 1, k > 0
                    )
                if is_given(derivatives.image):
                    dx = derivatives.image
                    patches = _patches(geometry, strip, dx, scratch, group, done, depth)
                    part = some_columns(some_rows(weights, first, group_filters), done, depth)
                    multiply(patches, some_columns(given, first, group_filters), part, 1, False)
                    _transfer(geometry, strip, patches, dx, group, done, False)


@step
def _strip(geometry: Geometry, start: int, stop: int) -> _Strip:
    image = geometry.image
    plane = image.rows.out_size * image.columns.out_size
    is_staged = not image.channels_last and stop - start > plane
    return _Strip(start, stop - start, plane, image.channels_last, is_staged)


@step
def _weights(geometry: Geometry, values: Floats) -> Matrix:
    """Return the weights with a row for each filter."""
    image = geometry.image
    depth = image.group_channels * image.rows.taps * image.columns.taps
    stride = geometry.filters if geometry.filters_last else depth
    return Matrix(values, geometry.filters, depth, stride, geometry.filters_last)


@step
def _view(strip: _Strip, tensor: Floats, channels: int) -> Matrix:
    """Return a strip where it lies in a tensor, with a row for each pixel."""
    if strip.channels_last:
        return Matrix(tensor + strip.start * channels, strip.length, channels, channels, False)
    sample, pixel = divmod(strip.start, strip.plane)
    start = tensor + sample * channels * strip.plane + pixel
    return Matrix(start, strip.length, channels, strip.plane, True)


@step
def _staged(strip: _Strip, scratch: Floats, columns: int) -> Matrix:
    """Return room for a strip, stored as the tensors are, with a vector to spare in each row."""
    stored = columns if strip.channels_last else strip.length
    stride = (stored + 2 * LANES - 1) // LANES * LANES
    return Matrix(scratch, strip.length, columns, stride, not strip.channels_last)


@step
def _restage(strip: _Strip, staged: Matrix, tensor: Floats, channels: int, gathers: bool) -> None:
    """Copy the planes of whole samples to where they are staged, or back."""
    for pixel in range(0, strip.length, strip.plane):
        planes = tensor + (strip.start + pixel) * channels
        for channel in range(staged.columns):
            run = staged.values + channel * staged.stride + pixel
            plane = planes + channel * strip.plane
            copy_run(run if gathers else plane, plane if gathers else run, strip.plane)


@step
def _patches(
    geometry: Geometry,
    strip: _Strip,
    image: Floats,
    scratch: Floats,
    group: int,
    done: int,
    depth: int,
) -> Matrix:
    """Return where a chunk of a strip's patches belongs: in the image itself, or in scratch."""
    if geometry.is_pointwise and not strip.is_staged:
        pixels = _view(strip, image, geometry.image.channels)
        return some_columns(pixels, group * geometry.image.group_channels + done, depth)
    return _staged(strip, scratch + geometry.staging, depth)


@step
def _transfer(
    geometry: Geometry,
    strip: _Strip,
    patches: Matrix,
    values: Floats,
    group: int,
    done: int,
    gathers: bool,
) -> None:
    image = geometry.image
    if not geometry.is_pointwise:
        transfer(patches, values, image, group, strip.start, done // geometry.unit_length, gathers)
    elif strip.is_staged:
        planes = values + (group * image.group_channels + done) * strip.plane
        _restage(strip, patches, planes, image.channels, gathers)


@step
def _clear_new_samples(image: Image, strip: _Strip, dx: Floats) -> None:
    if strip.start % strip.plane == 0:
        size = image.channels * image.rows.size * image.columns.size
        samples = max(strip.length // strip.plane, 1)
        fill_run(dx + strip.start // strip.plane * size, 0, samples * size)
