"""Convolution and pooling with PyTorch's padding, in forms that have a gradient on any device."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from .builder import Builder, Operand
from .exported import Step
from .layouts import CHANNELS_LAST, Value


def _padded(
    step: Step, x: Value, kernel: Sequence[int], filling: float | None
) -> tuple[tf.Tensor, str]:
    """Return the input and the padding to ask of TensorFlow, whose `SAME` leans the other way.

    With no filling, the margin is zeros that an average must count, which `SAME` does not.
    """
    margins, is_same = [], filling is not None
    layout = x.shape[2:], step.shape[2:], kernel, step.integers("stride"), step.integers("padding")
    for old, new, window, stride, before in zip(*layout, strict=True):
        total = max((new - 1) * stride + window - old, 0)
        margins.append([before, max(total - before, 0)])
        is_same &= new == math.ceil(old / stride) and before == total // 2
    grid = x.arranged(CHANNELS_LAST)
    if not np.any(margins):
        return grid, "VALID"
    if is_same:
        return grid, "SAME"
    return tf.pad(grid, [[0, 0], *margins, [0, 0]], constant_values=filling or 0), "VALID"


def _dilated(kernel: np.ndarray, dilation: Sequence[int]) -> np.ndarray:
    """TensorFlow's CPU kernels lack the gradient of a dilated convolution, so fill in zeros."""
    if max(dilation) == 1:
        return kernel
    sides = [(side - 1) * gap + 1 for side, gap in zip(kernel.shape, dilation, strict=False)]
    spread = np.zeros((*sides, *kernel.shape[2:]), kernel.dtype)
    spread[:: dilation[0], :: dilation[1]] = kernel
    return spread


def conv(
    build: Builder, step: Step, x: Value, weight: np.ndarray, bias: Operand | None = None
) -> Value:
    kernel = _dilated(weight.transpose(2, 3, 1, 0), step.integers("dilation"))
    grid, padding = _padded(step, x, kernel.shape[:2], 0.0)
    (groups,), stride = step.integers("groups"), step.integers("stride")
    if groups == 1:
        result = tf.nn.conv2d(grid, build.weight(kernel), stride, padding)
    elif groups == x.shape[1] and stride[0] == stride[1]:
        by_channel = build.weight(kernel.reshape(*kernel.shape[:2], groups, -1))
        result = tf.nn.depthwise_conv2d(grid, by_channel, [1, *stride, 1], padding)
    else:  # a grouped convolution has no gradient on a CPU either
        pairs = zip(tf.split(grid, groups, 3), np.split(kernel, groups, 3), strict=True)
        parts = [tf.nn.conv2d(part, build.weight(own), stride, padding) for part, own in pairs]
        result = tf.concat(parts, 3)
    if bias is not None:
        result = tf.nn.bias_add(result, build.value(bias).tensor)
    return Value(result, step.shape, CHANNELS_LAST)


def max_pool(build: Builder, step: Step, x: Value) -> Value:
    kernel = step.integers("kernel")
    grid, padding = _padded(step, x, kernel, float(tf.bfloat16.min))
    pooled = tf.nn.max_pool2d(grid, kernel, step.integers("stride"), padding)
    return Value(pooled, step.shape, CHANNELS_LAST)


def avg_pool(build: Builder, step: Step, x: Value, factors: np.ndarray | None = None) -> Value:
    kernel = step.integers("kernel")
    grid, padding = _padded(step, x, kernel, None)
    pooled = tf.nn.avg_pool2d(grid, kernel, step.integers("stride"), padding)
    if factors is not None:
        pooled *= build.arranged(factors, CHANNELS_LAST)
    return Value(pooled, step.shape, CHANNELS_LAST)
