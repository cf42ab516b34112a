"""Random changes between the image and the network: DIM and the aligned warp.

Both act on rows and columns separately, so each is two matrix products. That keeps shapes static
for XLA, and the gradient deterministic.
"""

from abc import ABC, abstractmethod

from .draws import Draws
from .lazy import Tensor, tf
from .ops import resample
from .options import Part, SettingError, option
from .views import Move


class Transform(Part, ABC):
    step_stream = "transform"  # names its draws at the steps
    path_stream: str | None = None  # the same, if it also applies while a layer is weighed
    moves_weights = False  # its moves fit a grid of any size, and a layer's weights follow them

    @abstractmethod
    def draw(self, draws: Draws) -> Move:
        """Return one pass's change to the images."""


class ResizeAndPad(Transform):
    """DIM: enlarge, pad with 0 to `image_resize`, and shrink back, all by nearest neighbour."""

    prob = option(0.7, "probability that a pass is resized and padded", 0, 1)
    image_resize = option(331, "side after padding, in pixels", 2, 8192)
    step_stream, path_stream = "resize on step", "resize on path"

    def draw(self, draws: Draws) -> Move:
        chance, for_side, for_top, for_left = tf.split(draws.uniform([4]), 4, axis=1)

        def matrix(size: int, for_offset: Tensor) -> Tensor:
            if (padded := self.image_resize) <= size:
                raise SettingError(f"image_resize must exceed the image's {size}, not {padded}")
            side, index = size + tf.cast(for_side * (padded - size), tf.int32), tf.range(size)
            offset = tf.cast(for_offset * tf.cast(padded - side, tf.float32), tf.int32)
            # An index in the padding falls outside the image, where one_hot gives a row of zeros.
            origin = (index * padded // size - offset) * size // side
            return tf.one_hot(tf.where(chance < self.prob, origin, index), size)

        return lambda x: resample(x, matrix(x.shape[1], for_top), matrix(x.shape[2], for_left))


class Warp(Transform):
    """A zoom about the centre and a shift, bilinear, 0 outside."""

    warp_scale = option(0.2, "largest log of the zoom on each axis", 0, 2)
    warp_shift = option(0.05, "largest shift, as a share of the side", 0, 1)
    step_stream, moves_weights = "warp", True

    def draw(self, draws: Draws) -> Move:
        for_zoom, for_shift = tf.split(2 * draws.uniform([4]) - 1, 2, axis=1)
        zoom, shift = tf.exp(self.warp_scale * for_zoom), self.warp_shift * for_shift

        def matrix(size: int, axis: int) -> Tensor:
            index, centre = tf.range(size, dtype=tf.float32), (size - 1) / 2
            origin = centre + (index - centre) * zoom[:, axis, None] + size * shift[:, axis, None]
            return tf.nn.relu(1 - tf.abs(origin[:, :, None] - index))

        return lambda x: resample(x, matrix(x.shape[1], 0), matrix(x.shape[2], 1))
