"""A model's gradient for an audit: through rounding, and from before its softmax."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..attacks.graphs import Program, Tensors
from ..attacks.lazy import Tensor, tf
from ..attacks.ops import from_pixels
from ..attacks.source import Source
from ..lanes import Lanes, in_parts
from ..nets.interface import Network
from ..runtime import Device

_ROUNDINGS = dict.fromkeys(["Round", "Rint", "Floor", "Ceil"], "Identity")
_SIZE_RATIO = 4  # between the batch sizes that are traced


class Look(NamedTuple):
    logits: np.ndarray
    gradient: np.ndarray
    is_bridged: bool  # The identity stood in for a step that has no gradient.


class Slopes(Protocol):
    def __call__(self, pixels: np.ndarray, weights: np.ndarray) -> Look:
        """For uint8 RGB images: the logits, and the gradient of their sum under these weights."""


def _few_sizes(count: int) -> Iterator[tuple[int, int]]:
    """Starts and sizes of batches that cover so many images. Each size must be traced."""
    start, size = 0, 1
    while size * _SIZE_RATIO <= count * 4 / 3:
        size *= _SIZE_RATIO
    while start < count:
        while size > (count - start) * 4 / 3:
            size //= _SIZE_RATIO
        yield start, size
        start += size


class NetworkSlopes:
    def __init__(self, network: Network, device: Device, xla: bool) -> None:
        self._network, self._is_bridged = network, False
        self._program, self._lane = Program(self._trace, xla), Lanes(1, device.least_batch)

    def _trace(self, pixels: Tensor, weights: Tensor) -> Tensors:
        images, graph = from_pixels(pixels), pixels.graph
        first = len(graph.get_operations())
        with graph.gradient_override_map(_ROUNDINGS):
            logits = Source(self._network).logits(images)
        ops = graph.get_operations()[first:]
        self._is_bridged = any(op.type in _ROUNDINGS and _is_batch(op, images) for op in ops)
        # Past a step with no gradient, such as a cast, the next image-shaped value stands in.
        shapes = images.shape, (pixels.shape[0], *self._network.input_shape)
        later = (each for op in ops for each in op.outputs if each.dtype.is_floating)
        for each in images, *(each for each in later if each.shape in shapes):
            with suppress(LookupError):
                if (found := tf.gradients(logits, each, weights)[0]) is not None:
                    self._is_bridged |= each is not images
                    return logits, tf.broadcast_to(tf.cast(found, tf.float32), images.shape)
        return logits, tf.zeros_like(images)

    def __call__(self, pixels: np.ndarray, weights: np.ndarray) -> Look:
        run = partial(self._lane.run, self._program)
        parts = [
            in_parts(run, size, pixels[start : start + size], weights[start : start + size])
            for start, size in _few_sizes(len(pixels))
        ]
        logits, gradient = map(np.concatenate, zip(*parts, strict=True))
        return Look(logits, gradient, self._is_bridged)


def _is_batch(op: Any, images: Tensor) -> bool:
    """Whether it works on the images' values, and not on a size or an index."""
    shape = op.outputs[0].shape
    return bool(shape.rank and shape.rank > 1 and shape[0] in (None, images.shape[0]))
