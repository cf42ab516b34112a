"""Inception v3: tf-slim's own base, and the official head without its auxiliary twin."""

import tensorflow as tf
import tf_slim as slim
from tf_slim.nets.inception_v3 import inception_v3_base

from .blocks import Outputs, scope


def inception_v3(images: tf.Tensor, classes: int) -> Outputs:
    with scope("InceptionV3") as top:
        net, endpoints = inception_v3_base(images, scope=top)
        with scope("Logits"):
            net = slim.avg_pool2d(net, net.shape[1:3], padding="VALID", scope="AvgPool_1a_8x8")
            net = slim.conv2d(
                net, classes, 1, activation_fn=None, normalizer_fn=None, scope="Conv2d_1c_1x1"
            )
            return tf.squeeze(net, [1, 2], name="SpatialSqueeze"), endpoints
