"""Inception-ResNet v2, with the names of the official checkpoint."""

from collections.abc import Callable

import tensorflow as tf

from .blocks import (
    Layer,
    Outputs,
    average_pool,
    chain,
    conv,
    halving_conv,
    halving_pool,
    inception,
    join_branches,
    mixed,
    scaled_projection,
    scope,
    valid_conv,
)


def _residual(name: str, scale: float, *branches: list[Layer], relu: bool = True) -> Layer:
    def block(net: tf.Tensor) -> tf.Tensor:
        with scope(name):
            joined = join_branches(net, branches)
            net = net + scaled_projection(joined, net.shape[-1], scale, "Conv2d_1x1")
            return tf.nn.relu(net) if relu else net

    return block


def _block35(name: str) -> Layer:
    return _residual(
        name,
        0.17,
        [conv("Conv2d_1x1", 32)],
        [conv("Conv2d_0a_1x1", 32), conv("Conv2d_0b_3x3", 32)],
        [conv("Conv2d_0a_1x1", 32), conv("Conv2d_0b_3x3", 48), conv("Conv2d_0c_3x3", 64)],
    )


def _block17(name: str) -> Layer:
    return _residual(
        name,
        0.1,
        [conv("Conv2d_1x1", 192)],
        [conv("Conv2d_0a_1x1", 128), conv("Conv2d_0b_1x7", 160), conv("Conv2d_0c_7x1", 192)],
    )


def _block8(name: str, scale: float = 0.2, relu: bool = True) -> Layer:
    return _residual(
        name,
        scale,
        [conv("Conv2d_1x1", 192)],
        [conv("Conv2d_0a_1x1", 192), conv("Conv2d_0b_1x3", 224), conv("Conv2d_0c_3x1", 256)],
        relu=relu,
    )


def _repeat(name: str, block: Callable[[str], Layer], block_name: str, count: int) -> Layer:
    def stack(net: tf.Tensor) -> tf.Tensor:
        with scope(name):
            return chain(net, (block(f"{block_name}_{index + 1}") for index in range(count)))

    return stack


def inception_resnet_v2(images: tf.Tensor, classes: int) -> Outputs:
    layers = [
        halving_conv("Conv2d_1a_3x3", 32),
        valid_conv("Conv2d_2a_3x3", 32),
        conv("Conv2d_2b_3x3", 64),
        halving_pool("MaxPool_3a_3x3"),
        valid_conv("Conv2d_3b_1x1", 80),
        valid_conv("Conv2d_4a_3x3", 192),
        halving_pool("MaxPool_5a_3x3"),
        mixed(
            "Mixed_5b",
            [conv("Conv2d_1x1", 96)],
            [conv("Conv2d_0a_1x1", 48), conv("Conv2d_0b_5x5", 64)],
            [conv("Conv2d_0a_1x1", 64), conv("Conv2d_0b_3x3", 96), conv("Conv2d_0c_3x3", 96)],
            [average_pool(), conv("Conv2d_0b_1x1", 64)],
        ),
        _repeat("Repeat", _block35, "block35", 10),
        mixed(
            "Mixed_6a",
            [halving_conv("Conv2d_1a_3x3", 384)],
            [
                conv("Conv2d_0a_1x1", 256),
                conv("Conv2d_0b_3x3", 256),
                halving_conv("Conv2d_1a_3x3", 384),
            ],
            [halving_pool("MaxPool_1a_3x3")],
        ),
        _repeat("Repeat_1", _block17, "block17", 20),
        mixed(
            "Mixed_7a",
            [conv("Conv2d_0a_1x1", 256), halving_conv("Conv2d_1a_3x3", 384)],
            [conv("Conv2d_0a_1x1", 256), halving_conv("Conv2d_1a_3x3", 288)],
            [
                conv("Conv2d_0a_1x1", 256),
                conv("Conv2d_0b_3x3", 288),
                halving_conv("Conv2d_1a_3x3", 320),
            ],
            [halving_pool("MaxPool_1a_3x3")],
        ),
        _repeat("Repeat_2", _block8, "block8", 9),
        _block8("Block8", scale=1.0, relu=False),
        conv("Conv2d_7b_1x1", 1536),
    ]
    return inception("InceptionResnetV2", images, layers, classes, "AvgPool_1a_8x8")
