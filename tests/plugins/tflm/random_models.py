"""Seeded convolutional graphs that vary all that a safe distance depends on."""

import numpy as np

from tests.tflite_builder import ModelBuilder

SAME, VALID = 0, 1
KINDS = ["CONV_2D"] * 3 + ["DEPTHWISE_CONV_2D"] * 2
KINDS += ["MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD", "ADD", "MUL", "RESHAPE", "LEAKY_RELU", "MEAN"]


class RandomModel(ModelBuilder):
    def __init__(self, seed):
        super().__init__()
        self.rng = rng = np.random.default_rng(seed)
        self.data_type, self.scale = ("int8", 0.05) if seed % 2 else ("float32", None)
        shape = rng.integers(1, 4), rng.integers(5, 14), rng.integers(5, 14), rng.integers(1, 9)
        self.tensors, read = [self.input(shape, self.data_type, self.scale)], set()
        for _ in range(rng.integers(3, 10)):
            source = self.tensors[-1] if rng.random() < 0.75 else rng.choice(self.tensors)
            self.tensors.append(self.grow(rng.choice(KINDS), int(source)))
            read.update(self.graph.operators[-1].inputs)
        self.data = self.finish(*(tensor for tensor in self.tensors if tensor not in read))

    def output(self, shape):
        return self.tensor(shape, self.data_type, self.scale)

    def grow(self, kind, source):
        rng, shape = self.rng, self.shape(source)
        if kind in ("ADD", "MUL"):
            other = int(rng.choice([t for t in self.tensors if self.shape(t) == shape]))
            return self.op(kind, [source, other], self.output(shape), f"{kind.title()}Options")
        if kind == "LEAKY_RELU":
            return self.op(kind, [source], self.output(shape), "LeakyReluOptions", alpha=0.5)
        if kind == "RESHAPE":
            turned = np.array(shape, np.int32)[[0, 2, 1, 3]]
            return self.op(kind, [source, self.constant(turned)], self.output(turned))
        if kind == "PAD":
            pads = (rng.integers(0, 3, (4, 2)) * [[0], [1], [1], [rng.integers(2)]]).astype(
                np.int32
            )
            return self.op(kind, [source, self.constant(pads)], self.output(pads.sum(1) + shape))
        if kind == "MEAN":
            inputs, flat = [source, self.constant(np.int32([1]))], (shape[0], 1, *shape[2:])
            return self.op(kind, inputs, self.output(flat), "ReducerOptions", keepDims=True)
        return self.slide_window(kind, source)

    def slide_window(self, kind, source):
        rng, (batch, *image, channels) = self.rng, self.shape(source)
        window, stride = rng.integers(1, 5, 2), rng.choice([1, 1, 2, 3], 2)
        dilation = rng.choice([1, 1, 2, 3], 2) if "CONV" in kind else np.ones(2, int)
        reach = (window - 1) * dilation + 1
        padding = VALID if (reach <= image).all() and rng.random() < 0.4 else SAME
        size = -(-(image - (reach - 1) * padding) // stride)
        options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
        if "POOL" in kind:
            options |= {"filterHeight": window[0], "filterWidth": window[1]}
            output = self.output((batch, *size, channels))
            return self.op(kind, [source], output, "Pool2DOptions", **options)

        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        if kind == "CONV_2D":
            name, depth = "Conv2DOptions", rng.integers(1, 17)
            filter_shape, taps = (depth, *window, channels), window.prod() * channels
        else:
            options["depthMultiplier"] = multiplier = rng.integers(1, 4 if channels < 20 else 2)
            name, depth = "DepthwiseConv2DOptions", channels * multiplier
            filter_shape, taps = (1, *window, depth), window.prod()
        if self.scale:
            step = 1 / (70 * taps**0.5)
            weights = self.constant(rng.integers(-127, 128, filter_shape, np.int8), step)
            bias = self.constant(rng.integers(-99, 99, depth, np.int32), step * self.scale)
        else:
            weights = self.constant((rng.normal(size=filter_shape) / taps**0.5).astype(np.float32))
            bias = self.constant(rng.normal(size=depth).astype(np.float32))
        return self.op(
            kind, [source, weights, bias], self.output((batch, *size, depth)), name, **options
        )
