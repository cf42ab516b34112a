"""A convolution's gradient by its input alone, in the form that is fastest on a CPU."""

from typing import Any

import tensorflow as tf

from . import winograd

OVERRIDE = {"Conv2D": "DanaaConv2D"}  # for `Graph.gradient_override_map`
_RESNET_STEM = (7, 7, 3), [1, 2, 2, 1], b"VALID"


def _through_stem(gradient: tf.Tensor, images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Three channels leave most vector lanes idle, so take the image's 2x2 blocks as twelve."""
    kernel = tf.reshape(tf.pad(kernel, [[0, 1], [0, 1], [0, 0], [0, 0]]), [4, 2, 4, 6, -1])
    kernel = tf.reshape(tf.transpose(kernel, [0, 2, 1, 3, 4]), [4, 4, 12, -1])
    _, rows, columns, _ = images.shape
    grid = [tf.shape(images)[0], (rows + 1) // 2, (columns + 1) // 2, 12]
    blocks = tf.nn.conv2d_transpose(gradient, kernel, grid, 1, "VALID")
    return tf.nn.depth_to_space(blocks, 2)[:, :rows, :columns]


def _gradient(conv: tf.Operation, gradient: tf.Tensor) -> list[Any]:
    images, kernel = conv.inputs
    layout = {name: conv.get_attr(name) for name in ("strides", "padding", "dilations")}
    if (kernel.shape[:3], layout["strides"], layout["padding"]) == _RESNET_STEM:
        return [_through_stem(gradient, images, kernel), None]
    keeps_grid = layout["padding"] == b"SAME" and {*layout["strides"], *layout["dilations"]} == {1}
    if keeps_grid and winograd.pays(gradient, kernel):
        return [winograd.by_input(gradient, kernel), None]
    by_input = tf.raw_ops.Conv2DBackpropInput(
        input_sizes=tf.shape(images), filter=kernel, out_backprop=gradient, **layout
    )
    return [by_input, None]


tf.RegisterGradient(OVERRIDE["Conv2D"])(_gradient)
