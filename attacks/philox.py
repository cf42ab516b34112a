"""TensorFlow's stateless CPU draws, for XLA and a whole batch of seeds at once.

Its own ops take one seed, so a GPU would launch kernels image by image, and under XLA they give
other numbers. The generator is Philox4x32-10 (Salmon et al., SC 2011).
"""

import math

from .graphs import Tensors
from .lazy import Tensor, tf

_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_SEEDING_KEY = (0x3EC8F720, 0x02461E29)


def _halves(wide: Tensor) -> Tensors:
    return tf.cast(wide, tf.uint32), tf.cast(tf.bitwise.right_shift(wide, 32), tf.uint32)


def _philox(counter: Tensors, key: Tensors) -> Tensors:
    for _ in range(10):
        (low0, high0), (low1, high1) = (
            _halves(tf.cast(word, tf.uint64) * factor)
            for word, factor in zip(counter[::2], _MULTIPLIERS, strict=True)
        )
        counter = high1 ^ (counter[1] ^ key[0]), low1, high0 ^ (counter[3] ^ key[1]), low0
        key = [word + step for word, step in zip(key, _KEY_STEPS, strict=True)]
    return counter


def _fractions(seeds: Tensor, count: int) -> Tensors:
    """Four [seeds, count / 4] streams in [0, 1)."""
    first, second = tf.split(tf.bitcast(tf.cast(seeds, tf.int64), tf.uint64), 2, axis=1)
    seeding_key = [tf.constant(word, tf.uint32) for word in _SEEDING_KEY]
    mixed = _philox([*_halves(first), *_halves(second)], seeding_key)
    blocks = tf.cast(tf.range(math.ceil(count / 4)), tf.uint32)
    words = _philox([blocks, tf.constant(0, tf.uint32), *mixed[2:]], mixed[:2])
    return [tf.cast(word & 0x7FFFFF, tf.float32) * 2**-23 for word in words]


def _interleaved(streams: Tensors, count: int) -> Tensor:
    return tf.reshape(tf.stack(streams, axis=-1), [streams[0].shape[0], -1])[:, :count]


def uniform(seeds: Tensor, count: int) -> Tensor:
    return _interleaved(_fractions(seeds, count), count)


def normal(seeds: Tensor, count: int) -> Tensor:
    fractions, streams = _fractions(seeds, count), []
    for for_radius, for_angle in (fractions[:2], fractions[2:]):
        radius = tf.sqrt(-2 * tf.math.log(tf.maximum(for_radius, 1e-7)))
        streams += [radius * wave(2 * math.pi * for_angle) for wave in (tf.sin, tf.cos)]
    return _interleaved(streams, count)
