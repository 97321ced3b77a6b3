"""The custom operators that ship with TFLite Micro. They are the same for every set of kernels."""

import math

from flatbuffers import flexbuffers

from onert_backend.targets import Storage
from onert_backend_tflm.builds import aligned
from onert_backend_tflm.kernels.checks import typed
from onert_backend_tflm.kernels.kernel import (
    INT,
    ITEM_SIZES,
    CannotRunError,
    Kernel,
    Node,
    Requests,
    Struct,
    channels_of,
    plain,
    require,
)

DETECTION = "TFLite_Detection_PostProcess"

_FLOAT = 4
_INT16 = 2
_UINT64 = 8
_BOX = 4 * _FLOAT

_RING = Struct(24, 40)  # the header of a circular buffer
_FFT_FACTORS = 66 * INT  # the length, the direction and 32 pairs of factors
_FLOAT_INVERSE_FFT = Struct(8, 16)

# A decoder's state, by the first byte of its ancillary tensor.
_LOOKUP = b"\0"
_HUFFMAN = b"\1"
_PRUNED = b"\2"
_DECODERS = {_LOOKUP: Struct(36, 72), _HUFFMAN: Struct(28, 56), _PRUNED: Struct(40, 80)}


def _option(node: Node, key: str, minimum: int = 0) -> int:
    try:
        value: int = flexbuffers.GetRoot(node.operation.custom_options).AsMap[key].AsInt
    except Exception:  # The library raises errors of every type on damaged bytes.
        raise CannotRunError(f"its options are corrupted, or lack {key}") from None
    require(value >= minimum, f"its {key} must be at least {minimum}")
    return value


def _detection(node: Node) -> Requests:
    boxes = node.shape(0, 3)[1]
    _, scored, scores_each = node.shape(1, 3)
    detections = _option(node, "max_detections")
    classes = _option(node, "num_classes")
    one_per_box = INT * boxes  # A float is as large.
    scratch = (
        boxes,  # which are still candidates
        _BOX * boxes,  # decoded
        _FLOAT * scored * scores_each,
        one_per_box,  # the scores of one class
        one_per_box,  # those above the threshold
        one_per_box * detections,  # the scores after suppression
        one_per_box * detections,  # sorted
        one_per_box,  # the indices of those above the threshold
        one_per_box * detections,  # sorted
        one_per_box * max(classes, detections),  # the classes, by score
        one_per_box * min(boxes, detections),  # the boxes selected
    )
    return Requests(scratch=scratch)


def _decode(node: Node) -> Requests:
    persistent = [node.build.pointer_size * len(node.outputs)]
    for position, output in enumerate(node.outputs):
        ancillary = node.tensor(2 * position + 1)
        method = ancillary.read()[:1] if ancillary.storage is Storage.INLINE else b""
        require(method in _DECODERS, f'"{ancillary.name}" names no known way of decoding')
        persistent.append(_DECODERS[method].size(node.build))
        has_zero_points = output.quantization and any(output.quantization.zero_points)
        if method == _PRUNED and channels_of(output) > 1 and has_zero_points:
            persistent.append(channels_of(output))
    return Requests(tuple(persistent))


def _ring(node: Node, capacity: int) -> int:
    """Return the bytes of a circular buffer, which holds each int16 twice."""
    return _RING.size(node.build) + 2 * _INT16 * capacity


def _one_for_each(node: Node, streams: int, size: int, *, lists: int) -> Requests:
    """Ask for a buffer for each stream of samples, and for some lists of their addresses."""
    addresses = node.build.pointer_size * streams
    return Requests((*(addresses,) * lists, streams * aligned(size)))


def _streams(node: Node, inner_rank: int = 1) -> tuple[int, int]:
    """Return how many streams of samples the input holds, and its last dimension."""
    shape = node.tensor(0).shape
    require(len(shape) >= inner_rank, "its input has too few dimensions")
    return math.prod(shape[:-inner_rank]), shape[-1]


def _delay(node: Node) -> Requests:
    streams, frame = _streams(node)
    return _one_for_each(node, streams, _ring(node, frame + _option(node, "delay_length")), lists=2)


def _framer(node: Node) -> Requests:
    capacity = aligned(_option(node, "frame_size"), _option(node, "frame_step", minimum=1))
    return _one_for_each(node, _streams(node)[0], _ring(node, capacity), lists=2)


def _overlap_add(node: Node) -> Requests:
    streams, frame = _streams(node, inner_rank=2)
    return _one_for_each(node, streams, frame * ITEM_SIZES[node.type(0)], lists=1)


def _stacker(node: Node) -> Requests:
    frames = _option(node, "stacker_left_context") + 1 + _option(node, "stacker_right_context")
    return Requests(initial=(_ring(node, frames * _option(node, "num_channels")),))


def _filter_bank(node: Node) -> Requests:
    return Requests(initial=(_UINT64 * (_option(node, "num_channels") + 1),))


def _spectral_subtraction(node: Node) -> Requests:
    return Requests(initial=(INT * _option(node, "num_channels"),))


def _fft_state(node: Node) -> int:
    """Return what KISS FFT needs for a real transform, done as a complex one of half the length."""
    half = _option(node, "fft_length") // 2
    complex_values = half + half * 3 // 2
    headers = 3 * node.build.pointer_size + _FFT_FACTORS
    return headers + 2 * ITEM_SIZES[node.type(0)] * complex_values


def _rfft(node: Node) -> Requests:
    padded_input = ITEM_SIZES[node.type(0)] * _option(node, "fft_length")
    return Requests(scratch=(padded_input,), initial=(_fft_state(node),))


def _irfft(node: Node) -> Requests:
    header = _FLOAT_INVERSE_FFT.size(node.build) if node.type(0) == "float32" else 0
    return Requests(initial=(header + _fft_state(node),))


_SAMPLES = ("int16",)
_ENERGIES = ("uint32",)
_FFT_TYPES = ("float32", "int16", "int32")

KERNELS = {
    DETECTION: Kernel(
        ("float32",),
        data=plain(112),
        prepare=_detection,
        checks=(typed(1, "float32"), typed(2, "float32")),
        opens=(0, 1, 2),
    ),
    "CIRCULAR_BUFFER": Kernel(("int8",), data=plain(8)),
    "TFLM_DECODE": Kernel(None, prepare=_decode),
    "SignalDelay": Kernel(_SAMPLES, data=Struct(20, 32), prepare=_delay),
    "SignalEnergy": Kernel(_SAMPLES, data=plain(8), results=_ENERGIES),
    "SignalFftAutoScale": Kernel(_SAMPLES),
    "SignalFilterBank": Kernel(
        _ENERGIES, data=Struct(36, 64), prepare=_filter_bank, results=("uint64",)
    ),
    "SignalFilterBankLog": Kernel(_ENERGIES, data=plain(8), results=_SAMPLES),
    "SignalFilterBankSpectralSubtraction": Kernel(
        _ENERGIES, data=Struct(44, 56), prepare=_spectral_subtraction
    ),
    "SignalFilterBankSquareRoot": Kernel(("uint64",), results=_ENERGIES),
    "SignalFramer": Kernel(_SAMPLES, data=Struct(28, 40), prepare=_framer),
    "SignalIrfft": Kernel(_FFT_TYPES, data=Struct(24, 32), prepare=_irfft),
    "SignalOverlapAdd": Kernel(("float32", "int16"), data=Struct(24, 32), prepare=_overlap_add),
    "SignalPCAN": Kernel(_ENERGIES, data=plain(4)),
    "SignalRfft": Kernel(_FFT_TYPES, data=Struct(32, 48), prepare=_rfft),
    "SignalStacker": Kernel(_SAMPLES, data=Struct(36, 56), prepare=_stacker),
    "SignalWindow": Kernel(_SAMPLES, data=plain(8)),
}
