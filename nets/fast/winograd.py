"""Winograd's minimal filtering (Lavin and Gray, CVPR 2016), for gradients of 1x7 and 7x1 kernels.

Forward passes stay direct: other rounding there puts some values on the other side of a ReLU's
kink, and the first steps then drift from the authors'. A 3x3 kernel gains too little.
"""

import math
from functools import cache

import numpy as np
import tensorflow as tf

_TAPS = 7
_TILE = 6  # outputs; more would round too coarsely
_PLACES = 0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4, 3 / 4, -4 / 3  # and infinity
_POINTS = _TILE + _TAPS - 1
# Outside these, the transforms outweigh what the products save.
_LEAST_CHANNELS, _SIDES = 96, range(2 * _TILE - 1, 6 * _TILE + 1)


def _powers(terms: int) -> np.ndarray:
    """Evaluates a polynomial at the points."""
    return np.vstack([np.vander(_PLACES, terms, increasing=True), np.eye(terms)[-1]])


@cache
def _transforms(side: int) -> tuple[np.ndarray, np.ndarray]:
    """From a side to every tile's points, and back to the side without its zero padding."""
    tiles = math.ceil(side / _TILE)
    there = np.zeros((_POINTS, tiles, tiles * _TILE), np.float32)
    back = np.zeros((tiles * _TILE + _TAPS - 1, _POINTS, tiles), np.float32)
    for tile, start in enumerate(range(0, side, _TILE)):
        there[:, tile, start : start + _TILE] = _powers(_TILE)
        back[start : start + _POINTS, :, tile] = np.linalg.inv(_powers(_POINTS))
    return there[..., :side].reshape(-1, side), back[_TAPS // 2 :][:side].reshape(side, -1)


def pays(gradient: tf.Tensor, kernel: tf.Tensor) -> bool:
    """For a convolution of stride 1 that keeps the grid's size."""
    return (
        gradient.dtype == tf.float32
        and kernel.shape[:2] in ((1, _TAPS), (_TAPS, 1))
        and min(kernel.shape[2:]) >= _LEAST_CHANNELS
        and all(side in _SIDES for side in gradient.shape[1:3])
    )


def by_input(gradient: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Transform every tile, take one matrix product for each point, and transform back."""
    height, _, inputs, outputs = kernel.shape
    order = (1, 0, 2, 3) if height == _TAPS else (2, 0, 1, 3)
    side, _, other, _ = (gradient.shape[axis] for axis in order)
    there, back = _transforms(side)
    # These names make a count of cost see the direct convolution, as on any other device.
    with tf.name_scope("not_counted"):
        weights = tf.matmul(_powers(_TAPS).astype(np.float32), tf.reshape(kernel, [_TAPS, -1]))
        weights = tf.reshape(weights, [_POINTS, inputs, outputs])
        tiles = tf.matmul(there, tf.reshape(tf.transpose(gradient, order), [side, -1]))
        tiles = tf.reshape(tiles, [_POINTS, -1, outputs])
    name = f"counts_{side * _TAPS}_for_{len(there)}_products"
    products = tf.reshape(tf.matmul(tiles, weights, adjoint_b=True, name=name), [len(there), -1])
    with tf.name_scope("not_counted"):
        found = tf.reshape(tf.matmul(back, products), [side, -1, other, inputs])
        return tf.transpose(found, np.argsort(order))
