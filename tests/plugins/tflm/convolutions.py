"""One int8 convolution, from the few numbers that decide which of a library's kernels runs it."""

from typing import NamedTuple

from tests.plugins.tflm.networks import SAME, VALID, Network


class Convolution(NamedTuple):
    depthwise: int = 0
    batch: int = 1
    height: int = 8
    width: int = 8
    depth: int = 4
    out_depth: int = 4
    filter_height: int = 3
    filter_width: int = 3
    stride_h: int = 1
    stride_w: int = 1
    dilation: int = 1
    same: int = 1
    zero_point: int = 0

    def out_side(self, side, taps, stride):
        return -(-(side if self.same else side - (taps - 1) * self.dilation) // stride)

    def added_to(self, net, groups=1, has_bias=True):
        """Add it to a network, with an input of its own, and return its output."""
        image = net.fed((self.batch, self.height, self.width, self.depth))
        net.graph.tensors[image].quantization.zeroPoint = [self.zero_point]
        window = self.filter_height, self.filter_width
        options = {
            "padding": SAME if self.same else VALID,
            "strideH": self.stride_h,
            "strideW": self.stride_w,
            "dilationHFactor": self.dilation,
            "dilationWFactor": self.dilation,
        }
        if self.depthwise:
            name, table = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"
            weights = net.weights((1, *window, self.out_depth))
            options["depthMultiplier"] = self.out_depth // self.depth
        else:
            name, table = "CONV_2D", "Conv2DOptions"
            weights = net.weights((self.out_depth, *window, self.depth // groups))
        inputs = [image, weights, net.bias(self.out_depth)] if has_bias else [image, weights]
        rows = self.out_side(self.height, self.filter_height, self.stride_h)
        columns = self.out_side(self.width, self.filter_width, self.stride_w)
        shape = self.batch, rows, columns, self.out_depth
        return net.add(name, inputs, shape, table, **options)[0]

    def model(self, **changes):
        net = Network(0, "int8")
        return net.finish(self.added_to(net, **changes))
