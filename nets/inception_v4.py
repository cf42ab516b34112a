"""Inception v4, with the names of the official checkpoint."""

import tensorflow as tf

from .blocks import (
    Layer,
    Outputs,
    average_pool,
    conv,
    fork,
    halving_conv,
    halving_pool,
    inception,
    mixed,
    valid_conv,
)


def _stem() -> list[Layer]:
    return [
        halving_conv("Conv2d_1a_3x3", 32),
        valid_conv("Conv2d_2a_3x3", 32),
        conv("Conv2d_2b_3x3", 64),
        mixed("Mixed_3a", [halving_pool("MaxPool_0a_3x3")], [halving_conv("Conv2d_0a_3x3", 96)]),
        mixed(
            "Mixed_4a",
            [conv("Conv2d_0a_1x1", 64), valid_conv("Conv2d_1a_3x3", 96)],
            [
                conv("Conv2d_0a_1x1", 64),
                conv("Conv2d_0b_1x7", 64),
                conv("Conv2d_0c_7x1", 64),
                valid_conv("Conv2d_1a_3x3", 96),
            ],
        ),
        mixed("Mixed_5a", [halving_conv("Conv2d_1a_3x3", 192)], [halving_pool("MaxPool_1a_3x3")]),
    ]


def _inception_a(name: str) -> Layer:
    return mixed(
        name,
        [conv("Conv2d_0a_1x1", 96)],
        [conv("Conv2d_0a_1x1", 64), conv("Conv2d_0b_3x3", 96)],
        [conv("Conv2d_0a_1x1", 64), conv("Conv2d_0b_3x3", 96), conv("Conv2d_0c_3x3", 96)],
        [average_pool(), conv("Conv2d_0b_1x1", 96)],
    )


def _reduction_a() -> Layer:
    return mixed(
        "Mixed_6a",
        [halving_conv("Conv2d_1a_3x3", 384)],
        [
            conv("Conv2d_0a_1x1", 192),
            conv("Conv2d_0b_3x3", 224),
            halving_conv("Conv2d_1a_3x3", 256),
        ],
        [halving_pool("MaxPool_1a_3x3")],
    )


def _inception_b(name: str) -> Layer:
    return mixed(
        name,
        [conv("Conv2d_0a_1x1", 384)],
        [conv("Conv2d_0a_1x1", 192), conv("Conv2d_0b_1x7", 224), conv("Conv2d_0c_7x1", 256)],
        [
            conv("Conv2d_0a_1x1", 192),
            conv("Conv2d_0b_7x1", 192),
            conv("Conv2d_0c_1x7", 224),
            conv("Conv2d_0d_7x1", 224),
            conv("Conv2d_0e_1x7", 256),
        ],
        [average_pool(), conv("Conv2d_0b_1x1", 128)],
    )


def _reduction_b() -> Layer:
    return mixed(
        "Mixed_7a",
        [conv("Conv2d_0a_1x1", 192), halving_conv("Conv2d_1a_3x3", 192)],
        [
            conv("Conv2d_0a_1x1", 256),
            conv("Conv2d_0b_1x7", 256),
            conv("Conv2d_0c_7x1", 320),
            halving_conv("Conv2d_1a_3x3", 320),
        ],
        [halving_pool("MaxPool_1a_3x3")],
    )


def _inception_c(name: str) -> Layer:
    return mixed(
        name,
        [conv("Conv2d_0a_1x1", 256)],
        [conv("Conv2d_0a_1x1", 384), fork(conv("Conv2d_0b_1x3", 256), conv("Conv2d_0c_3x1", 256))],
        [
            conv("Conv2d_0a_1x1", 384),
            conv("Conv2d_0b_3x1", 448),
            conv("Conv2d_0c_1x3", 512),
            fork(conv("Conv2d_0d_1x3", 256), conv("Conv2d_0e_3x1", 256)),
        ],
        [average_pool(), conv("Conv2d_0b_1x1", 256)],
    )


def inception_v4(images: tf.Tensor, classes: int) -> Outputs:
    layers = [
        *_stem(),
        *(_inception_a(f"Mixed_5{letter}") for letter in "bcde"),
        _reduction_a(),
        *(_inception_b(f"Mixed_6{letter}") for letter in "bcdefgh"),
        _reduction_b(),
        *(_inception_c(f"Mixed_7{letter}") for letter in "bcd"),
    ]
    return inception("InceptionV4", images, layers, classes, "AvgPool_1a")
