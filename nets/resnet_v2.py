"""ResNet v2. tf-slim's own definition calls a batch norm that TensorFlow no longer runs."""

from functools import partial

import tensorflow as tf
import tf_slim as slim
from tf_slim.nets.resnet_utils import conv2d_same, subsample

from .blocks import Outputs, batch_norm_relu, scope

_linear_conv = partial(slim.conv2d, kernel_size=1, activation_fn=None, normalizer_fn=None)


def _bottleneck(net: tf.Tensor, width: int, stride: int) -> tf.Tensor:
    depth = 4 * width
    activated = batch_norm_relu(net, "preact")
    if net.shape[-1] == depth:
        shortcut = subsample(net, stride, "shortcut")
    else:
        shortcut = _linear_conv(activated, depth, stride=stride, scope="shortcut")
    update = slim.conv2d(activated, width, 1, scope="conv1")
    update = conv2d_same(update, width, 3, stride, scope="conv2")
    return shortcut + _linear_conv(update, depth, scope="conv3")


def _resnet_v2(name: str, units: list[int], images: tf.Tensor, classes: int) -> Outputs:
    endpoints = {}
    with scope(name):
        with slim.arg_scope([slim.conv2d], activation_fn=None, normalizer_fn=None):
            net = conv2d_same(images, 64, 7, stride=2, scope="conv1")
        net = slim.max_pool2d(net, 3, stride=2, padding="SAME", scope="pool1")
        for block, count in enumerate(units, 1):
            for unit in range(1, count + 1):
                # slim halves the grid in a block's last unit, not in the next one's first.
                stride = 2 if unit == count and block < len(units) else 1
                with scope(f"block{block}/unit_{unit}/bottleneck_v2"):
                    net = _bottleneck(net, 32 * 2**block, stride)
            endpoints[f"{name}/block{block}"] = net
        net = batch_norm_relu(net, "postnorm")
        net = tf.reduce_mean(net, [1, 2], keepdims=True, name="pool5")
        net = _linear_conv(net, classes, scope="logits")
        return tf.squeeze(net, [1, 2], name="SpatialSqueeze"), endpoints


resnet_v2_50 = partial(_resnet_v2, "resnet_v2_50", [3, 4, 6, 3])
resnet_v2_101 = partial(_resnet_v2, "resnet_v2_101", [3, 4, 23, 3])
resnet_v2_152 = partial(_resnet_v2, "resnet_v2_152", [3, 8, 36, 3])
