"""Whole models in PyTorch: three in the style of torchvision, and a twin of a plain TFLite CNN."""

import warnings

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import onert_backend as ob


def _unit(channels, filters, taps, stride=1, activation=None, groups=1):
    convolution = nn.Conv2d(channels, filters, taps, stride, taps // 2, groups=groups, bias=False)
    after = [activation(inplace=True)] if activation else []
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), *after)


class _Sum(nn.Module):
    def __init__(self, body, shortcut=None):
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class _Excited(nn.Module):
    def __init__(self, channels):
        super().__init__()
        narrow = -(-channels // 32) * 8
        layers = nn.Conv2d(channels, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, channels, 1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), *layers, nn.Hardsigmoid())

    def forward(self, x):
        return x * self.gate(x)


def _inverted(channels, wide, filters, taps, stride, activation, excites=False):
    body = nn.Sequential(
        *[_unit(channels, wide, 1, 1, activation)] * (wide != channels),
        _unit(wide, wide, taps, stride, activation, groups=wide),
        *[_Excited(wide)] * excites,
        _unit(wide, filters, 1),
    )
    return _Sum(body) if stride == 1 and channels == filters else body


def _pooled():
    return nn.AdaptiveAvgPool2d(1), nn.Flatten()


def resnet18(classes):
    layers, channels = [_unit(3, 64, 7, 2, nn.ReLU), nn.MaxPool2d(3, 2, 1)], 64
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = filters // channels
        body = nn.Sequential(
            _unit(channels, filters, 3, stride, nn.ReLU), _unit(filters, filters, 3)
        )
        shortcut = _unit(channels, filters, 1, 2) if stride == 2 else None
        layers += [_Sum(body, shortcut), nn.ReLU(inplace=True)]
        channels = filters
    return nn.Sequential(*layers, *_pooled(), nn.Linear(512, classes))


def mobilenet_v2(classes):
    layers, channels = [_unit(3, 32, 3, 2, nn.ReLU6), _inverted(32, 32, 16, 3, 1, nn.ReLU6)], 16
    stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for filters, blocks, first_stride in stages:
        for stride in (first_stride, 1, 1, 1)[:blocks]:
            layers.append(_inverted(channels, 6 * channels, filters, 3, stride, nn.ReLU6))
            channels = filters
    head = *_pooled(), nn.Dropout(0.2), nn.Linear(1280, classes)
    return nn.Sequential(*layers, _unit(320, 1280, 1, 1, nn.ReLU6), *head)


def mobilenet_v3(classes):
    """The large one."""
    wide = 16, 64, 72, 72, 120, 120, 240, 200, 184, 184, 480, 672, 672, 960, 960
    filters = 16, 16, 24, 24, 40, 40, 40, 80, 80, 80, 80, 112, 112, 160, 160, 160
    layers = [_unit(3, 16, 3, 2, nn.Hardswish)]
    for k in range(15):
        taps, stride = 5 if k in (3, 4, 5, 12, 13, 14) else 3, 2 if k in (1, 3, 6, 12) else 1
        activation, excites = nn.ReLU if k < 6 else nn.Hardswish, k in (3, 4, 5) or k >= 10
        layers.append(
            _inverted(filters[k], wide[k], filters[k + 1], taps, stride, activation, excites)
        )
    head = nn.Linear(960, 1280), nn.Hardswish(), nn.Dropout(0.2), nn.Linear(1280, classes)
    return nn.Sequential(*layers, _unit(160, 960, 1, 1, nn.Hardswish), *_pooled(), *head)


STYLED = {network.__name__: network for network in (resnet18, mobilenet_v2, mobilenet_v3)}


def built(name, side, classes=10):
    """Return a network in eval mode, whose batch norms have the statistics of random images."""
    torch.manual_seed(0)
    network = STYLED[name](classes)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            nn.init.uniform_(module.weight, 0.5, 1)
            nn.init.normal_(module.bias, 0.5, 0.1)
    with torch.no_grad():
        network(torch.randn(16 * 64 // side, 3, side, side))
    return network.eval()


def export(network, example, path, **options):
    """Write ONNX with an open batch, and by default with nothing folded."""
    options = {"dynamo": False, "do_constant_folding": False} | options
    if not options["dynamo"]:
        options |= {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (example,), path, verbose=False, **options)
    return path


class Twin(nn.Module):
    """A TFLite classifier as one would write it in PyTorch: NCHW, and ending in logits."""

    def __init__(self, path):
        super().__init__()
        graph = ob.load_model(path)
        (self.main,) = graph.subgraphs
        self.weights = nn.ParameterDict()
        for operation in self.main.operations:
            for index in operation.given_inputs:
                operand = graph.operands[index]
                if operand.is_float and operand.content is not None:
                    values = torch.tensor(operand.array())
                    if values.ndim == 4:
                        values = values.movedim(-1, 1 if operation.type == "CONV_2D" else 0)
                    self.weights[str(index)] = values.contiguous()
        self.last_reader = {i: op for op in self.main.operations for i in op.given_inputs}

    def forward(self, x):
        values = {self.main.inputs[0]: x}
        for operation in self.main.operations:
            inputs = [values.get(i, self.weights.get(str(i))) for i in operation.inputs]
            y = _computed(operation.type, operation.options, *inputs)
            fused = operation.options.get("activation", "NONE")
            values = {i: v for i, v in values.items() if self.last_reader[i] is not operation}
            values[operation.outputs[0]] = {"NONE": lambda y: y, "RELU": torch.relu_}[fused](y)
        return values[self.main.outputs[0]]


def _computed(name, options, x, w=None, bias=None):
    strides = options.get("stride_h"), options.get("stride_w")
    if name.endswith("CONV_2D"):
        sizes = np.array(x.shape[2:])
        total = ((-(-sizes // strides) - 1) * strides + w.shape[2:] - sizes).clip(0)
        total *= options["padding"] == "SAME"
        if (total % 2).any():
            x = functional.pad(x, (0, total[1] % 2, 0, total[0] % 2))
        groups = x.shape[1] // w.shape[1]
        return functional.conv2d(x, w, bias, strides, (total // 2).tolist(), groups=groups)
    if name == "AVERAGE_POOL_2D":
        return functional.avg_pool2d(x, (options["filter_h"], options["filter_w"]), strides)
    if name == "FULLY_CONNECTED":
        return functional.linear(x, w, bias)
    return {"ADD": lambda: x + w, "RESHAPE": lambda: x.flatten(1), "SOFTMAX": lambda: x}[name]()
