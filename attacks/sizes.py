"""Images of other shapes: defaults that follow the size, and the way into another source."""

import math
from collections.abc import Sequence

from .lazy import Array, Tensor, np, tf
from .ops import resample
from .options import SettingError, Shape

_TUNED_SIDES = 224, 384  # the published defaults are used unchanged across this range
LUMA = 0.299, 0.587, 0.114  # Pillow's, from ITU-R 601


def in_proportion(default: float, shape: Shape) -> float:
    """Scale a length by how far the image's side lies outside the tuned range."""
    side, (low, high) = math.sqrt(shape[0] * shape[1]), _TUNED_SIDES
    return default * (side / min(max(side, low), high))


def bilinear_weights(size: int, new_size: int) -> Array:
    """Pillow's weights: when it shrinks, the triangle widens to cover every input."""
    ratio = size / new_size
    distance = (np.arange(new_size)[:, None] + 0.5) * ratio - (np.arange(size) + 0.5)
    weights = np.maximum(1 - np.abs(distance) / max(ratio, 1), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def converted(images: Tensor, shape: Sequence[int]) -> Tensor:
    """Resize images, and turn them grey or RGB, as a model that takes `shape` needs."""
    if len(images.shape) != 4:
        raise SettingError(f"a source takes [images, rows, columns, channels], not {images.shape}")
    count, *sides, channels = images.shape
    if tuple(sides) != tuple(shape[:2]):
        matrices = map(bilinear_weights, sides, shape[:2], strict=True)
        images = resample(images, *(tf.broadcast_to(m, [count, *m.shape]) for m in matrices))
    if channels == shape[2]:
        return images
    if (channels, shape[2]) == (3, 1):
        return tf.reduce_sum(images * LUMA, axis=-1, keepdims=True)
    if (channels, shape[2]) == (1, 3):
        return tf.concat([images] * 3, axis=-1)
    raise SettingError(f"images with {channels} channels cannot go to a source of {shape[2]}")
