"""A short notation for the branches that Inception networks are made of."""

from collections.abc import Callable, Iterable
from functools import partial

import tensorflow as tf
import tf_slim as slim

Layer = Callable[[tf.Tensor], tf.Tensor]
Outputs = tuple[tf.Tensor, dict[str, tf.Tensor]]  # the logits, and the endpoints by name
scope = tf.compat.v1.variable_scope

GAINS = "gains"  # a graph collection of (variable scope, factor to fold into its variables)


def conv(name: str, depth: int, stride: int = 1, padding: str = "SAME") -> Layer:
    """A convolution with ReLU. Its kernel size ends its name, as in `Conv2d_0b_1x7`."""
    kernel = [int(side) for side in name.rsplit("_", 1)[1].split("x")]
    return partial(
        slim.conv2d,
        num_outputs=depth,
        kernel_size=kernel,
        stride=stride,
        padding=padding,
        scope=name,
    )


def valid_conv(name: str, depth: int) -> Layer:
    return conv(name, depth, padding="VALID")


def halving_conv(name: str, depth: int) -> Layer:
    return conv(name, depth, stride=2, padding="VALID")


def halving_pool(name: str) -> Layer:
    return partial(slim.max_pool2d, kernel_size=3, stride=2, padding="VALID", scope=name)


def average_pool(name: str = "AvgPool_0a_3x3") -> Layer:
    return partial(slim.avg_pool2d, kernel_size=3, stride=1, padding="SAME", scope=name)


def chain(net: tf.Tensor, layers: Iterable[Layer]) -> tf.Tensor:
    for layer in layers:
        net = layer(net)
    return net


def fork(*layers: Layer) -> Layer:
    """Layers side by side within one branch."""
    return lambda net: tf.concat([layer(net) for layer in layers], 3)


def join_branches(net: tf.Tensor, branches: Iterable[list[Layer]]) -> tf.Tensor:
    outputs = []
    for index, branch in enumerate(branches):
        with scope(f"Branch_{index}"):
            outputs.append(chain(net, branch))
    return tf.concat(outputs, 3)


def mixed(name: str, *branches: list[Layer]) -> Layer:
    """An Inception module: its branches, concatenated in the op `NAME/concat`."""

    def module(net: tf.Tensor) -> tf.Tensor:
        with scope(name):
            return join_branches(net, branches)

    return module


def inception(name: str, net: tf.Tensor, layers: list[Layer], classes: int, pool: str) -> Outputs:
    """The layers, each an endpoint under its scope's name, and then a dense head."""
    endpoints = {}
    with scope(name) as top:
        # Entering the scope again doubles it in op names, but not in variable names.
        with scope(top):
            for layer in layers:
                net = layer(net)
                endpoints[net.op.name.split("/")[2]] = net
        with scope("Logits"):
            net = slim.avg_pool2d(net, net.shape[1:3], padding="VALID", scope=pool)
            net = tf.squeeze(net, [1, 2])
            return slim.fully_connected(net, classes, activation_fn=None, scope="Logits"), endpoints


def _channel_parameter(name: str, net: tf.Tensor) -> tf.Tensor:
    return tf.compat.v1.get_variable(name, [net.shape[-1]], net.dtype)


def folded_batch_norm(net: tf.Tensor) -> tf.Tensor:
    """Batch norm after a convolution, whose kernel has absorbed the scale."""
    with scope("BatchNorm"):
        return tf.nn.bias_add(net, _channel_parameter("shift", net), name="FusedBatchNorm")


def batch_norm_relu(net: tf.Tensor, name: str) -> tf.Tensor:
    """Batch norm with no convolution before it to absorb the scale."""
    with scope(name):
        scaled = net * _channel_parameter("scale", net)
        shift = _channel_parameter("shift", net)
        return tf.nn.relu(tf.nn.bias_add(scaled, shift, name="FusedBatchNorm"))


def scaled_projection(net: tf.Tensor, depth: int, gain: float, name: str) -> tf.Tensor:
    """`gain` times a linear 1x1 convolution. The gain goes into the weights, saving a pass."""
    with scope(name) as owner:
        tf.compat.v1.add_to_collection(GAINS, (owner.name, gain))
        kernel = tf.compat.v1.get_variable("weights", [1, 1, net.shape[-1], depth], net.dtype)
        net = tf.nn.conv2d(net, kernel, 1, "SAME")
        return tf.nn.bias_add(net, _channel_parameter("biases", net), name="scaled")
