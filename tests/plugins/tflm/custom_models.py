"""One model for each custom operator that ships with TFLite Micro."""

import numpy as np
from flatbuffers import flexbuffers

from tests.tflite_builder import ModelBuilder

FLOAT32, INT32, INT16 = 0, 2, 7  # as the option "T" has them


def custom_model(name, inputs, outputs, **options):
    """Each tensor is a shape and a type, or an input may be an array of constants."""
    builder = ModelBuilder()
    read = [builder.input(*t) if isinstance(t, tuple) else builder.constant(t) for t in inputs]
    written = builder.op("CUSTOM", read, [builder.tensor(*tensor) for tensor in outputs])
    builder.model.operatorCodes[-1].customCode = name
    builder.graph.operators[-1].customOptions = list(flexbuffers.Dumps(options))
    return builder.finish(*written)


def detection(boxes=30, classes=3, kept=5, shapes=None):
    shapes = shapes or [(1, kept, 4), (1, kept), (1, kept), (1,)]
    return custom_model(
        "TFLite_Detection_PostProcess",
        [((1, boxes, 4),), ((1, boxes, classes + 1),), np.ones((boxes, 4), np.float32)],
        [(shape,) for shape in shapes],
        max_detections=kept,
        max_classes_per_detection=1,
        num_classes=classes,
        nms_score_threshold=0.5,
        nms_iou_threshold=0.5,
        **{f"{side}_scale": 10.0 for side in "xyhw"},
    )


def _samples(*shape):
    return shape, "int16"


def _decode():
    header = np.zeros(16, np.uint8)
    header[[1, 4, 5, 6]] = 1, 1, 2, 4  # versions, the bits of an index, the table's length
    table = np.concatenate([header, np.arange(4, dtype=np.uint8)])
    return custom_model("TFLM_DECODE", [np.zeros(8, np.uint8), table], [((32,), "int8")])


def _ffts():
    for code, data_type in (FLOAT32, "float32"), (INT32, "int32"), (INT16, "int16"):
        signal, spectrum = ((2, 64), data_type), ((2, 66), data_type)
        yield custom_model("SignalRfft", [signal], [spectrum], T=code, fft_length=64)
        yield custom_model("SignalIrfft", [spectrum], [signal], T=code, fft_length=64)


def shipped_models():
    energies, valid, zeros = ((8,), "uint32"), ((), "bool"), np.zeros(9, np.int16)
    smoothing = ["smoothing", "one_minus_smoothing", "smoothing_bits", "min_signal_remaining"]
    smoothing += ["alternate_smoothing", "alternate_one_minus_smoothing", "clamping"]
    return [
        detection(),
        detection(boxes=4, classes=9, kept=6),
        detection(shapes=[(1, 50, 4), (1, 50), (1, 50), (1,)]),
        _decode(),
        *_ffts(),
        custom_model(
            "CIRCULAR_BUFFER", [((1, 1, 2, 8), "int8")], [((1, 5, 2, 8), "int8")], cycles_max=1
        ),
        custom_model("SignalDelay", [_samples(3, 10)], [_samples(3, 10)], delay_length=7),
        custom_model("SignalEnergy", [_samples(16)], [energies], start_index=0, end_index=8),
        custom_model("SignalFftAutoScale", [_samples(16)], [_samples(16), ((), "int32")]),
        custom_model(
            "SignalFilterBank", [energies, *[zeros] * 5], [((8,), "uint64")], num_channels=8
        ),
        custom_model(
            "SignalFilterBankLog",
            [energies],
            [_samples(8)],
            input_correction_bits=1,
            output_scale=1,
        ),
        custom_model(
            "SignalFilterBankSpectralSubtraction",
            [energies],
            [energies, energies],
            num_channels=8,
            spectral_subtraction_bits=4,
            **dict.fromkeys(smoothing, 1),
        ),
        custom_model("SignalFilterBankSquareRoot", [((8,), "uint64"), ((), "int32")], [energies]),
        custom_model(
            "SignalFramer",
            [_samples(3, 8)],
            [_samples(3, 2, 10), valid],
            frame_size=10,
            frame_step=4,
            prefill=True,
        ),
        custom_model(
            "SignalOverlapAdd", [_samples(3, 2, 10)], [_samples(3, 8)], T=INT16, frame_step=4
        ),
        custom_model(
            "SignalPCAN", [energies, energies, np.ones(125, np.int16)], [energies], snr_shift=6
        ),
        custom_model(
            "SignalStacker",
            [_samples(8)],
            [_samples(32), valid],
            num_channels=8,
            stacker_left_context=1,
            stacker_right_context=2,
            stacker_step=1,
        ),
        custom_model("SignalWindow", [_samples(2, 9), zeros], [_samples(2, 9)], shift=4),
    ]
