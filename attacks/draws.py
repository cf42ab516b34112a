"""Random draws that depend on the seed and the image's name, never on its batch or device."""

import hashlib
import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from . import philox
from .graphs import tracing_for_xla
from .lazy import Array, Tensor, np, tf

_SCRAMBLER = 0x9E3779B1  # odd, so that distinct keys stay distinct


def image_keys(seed: int, names: Iterable[str]) -> Array:
    """Two int32 words for each image."""
    texts = (f"{seed}/{name}".encode(errors="surrogateescape") for name in names)
    return np.array([np.frombuffer(hashlib.sha256(text).digest()[:8], "<i4") for text in texts])


@dataclass(frozen=True)
class Draws:
    keys: Tensor

    def at(self, purpose: str, index: Tensor | int = 0) -> Draws:
        """An independent stream for each purpose and index. Each image may have its own index."""
        salt = tf.stack([tf.zeros_like(index) + (zlib.crc32(purpose.encode()) >> 1), index], -1)
        return replace(self, keys=tf.bitwise.bitwise_xor(self.keys, salt))

    def branch(self, purpose: str, index: Tensor | int = 0) -> Draws:
        """As `at`, to be divided further: `at(a, 1).at(b, 2)` would equal `at(a, 2).at(b, 1)`."""
        keys = tf.bitcast(self.at(purpose, index).keys, tf.uint32) * _SCRAMBLER
        return replace(self, keys=tf.bitcast(keys, tf.int32))

    def _draw(
        self,
        alone: Callable[..., Tensor],
        together: Callable[..., Tensor],
        shape: Iterable[int],
    ) -> Tensor:
        sides = list(shape)
        if tracing_for_xla.get():
            values = together(self.keys, math.prod(sides))
        else:
            values = tf.map_fn(partial(alone, sides), self.keys, fn_output_signature=tf.float32)
        return tf.reshape(values, [self.keys.shape[0], *sides])

    def normal(self, shape: Iterable[int]) -> Tensor:
        return self._draw(tf.random.stateless_normal, philox.normal, shape)

    def uniform(self, shape: Iterable[int]) -> Tensor:
        """In [0, 1)."""
        return self._draw(tf.random.stateless_uniform, philox.uniform, shape)

    def signed(self, shape: Iterable[int]) -> Tensor:
        """In [-1, 1)."""
        return 2 * self.uniform(shape) - 1

    def integers(self, count: int, shape: Iterable[int]) -> Tensor:
        """From 0 to `count` - 1."""
        return tf.cast(self.uniform(shape) * count, tf.int32)

    def order(self, shape: Iterable[int]) -> Tensor:
        """A shuffle of the last axis's indices."""
        return tf.argsort(self.uniform(shape))
