"""Random changes between the image and the network: DIM and the aligned warp.

Both act on rows and columns separately, so each is two matrix products. That keeps shapes static
for XLA, and the gradient deterministic.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from .draws import Draws
from .lazy import Tensor, tf
from .ops import bilinear, resample
from .options import Part, SettingError, Shape, option
from .views import Move


@dataclass(frozen=True)
class Pass:
    """What a transform knows of the pass that it draws for."""

    draws: Draws  # this pass's own
    copy: Tensor | int  # which of the transform's `views` it is
    step_draws: Draws  # the same for all the copies of a step
    image_draws: Draws  # the same at every step
    shape: Shape
    reach: float  # the budget for one value, in [-1, 1] units
    pool: Tensor | None  # other images, as uint8, if it `needs_pool`


class Transform(Part, ABC):
    step_stream = "transform"  # names its draws at the steps
    path_stream: str | None = None  # the same, if it also applies while a layer is weighed
    moves_weights = False  # its moves fit a grid of any size, and a layer's weights follow them
    needs_pool = False
    views = 1  # copies that a step averages over

    @abstractmethod
    def draw(self, turn: Pass) -> Move:
        """Return one pass's change to the images."""


COPIES = option(20, "transformed copies at each step", 1, 10_000)


class WithZero(Transform):
    """Its authors' code works in [-1, 1], where 0 is grey. In PyTorch's ports 0 is black."""

    zero = option(0.0, "the value that it fades to or fills with: 0 is grey, -1 black", -1, 1)


def _padded_side(default: float, shape: Shape) -> float:
    """The margin that DIM was published with at 299 pixels, and room for a random offset."""
    longer = max(shape[:2])
    return max(default * longer / 299, longer + 2)


class ResizeAndPad(Transform):
    """DIM: enlarge, pad with 0, and shrink back, all by nearest neighbour.

    The longer side is padded to `image_resize`, and the shorter one in proportion.
    """

    prob = option(0.7, "probability that a pass is resized and padded", 0, 1)
    image_resize = option(331, "side after padding, in pixels", 2, 8192, fit=_padded_side)
    step_stream, path_stream = "resize on step", "resize on path"

    def check_fit(self, shape: Shape) -> None:
        if (padded := self.image_resize) <= (longer := max(shape[:2])):
            raise SettingError(f"image_resize must exceed the image's {longer}, not {padded}")

    def draw(self, turn: Pass) -> Move:
        chance, for_side, for_top, for_left = tf.split(turn.draws.uniform([4]), 4, axis=1)

        def matrix(size: int, longer: int, for_offset: Tensor) -> Tensor:
            padded, index = math.ceil(size * self.image_resize / longer), tf.range(size)
            side = size + tf.cast(for_side * (padded - size), tf.int32)
            offset = tf.cast(for_offset * tf.cast(padded - side, tf.float32), tf.int32)
            # An index in the padding falls outside the image, where one_hot gives a row of zeros.
            origin = (index * padded // size - offset) * size // side
            return tf.one_hot(tf.where(chance < self.prob, origin, index), size)

        def move(images: Tensor) -> Tensor:
            rows, columns = images.shape[1:3]
            longer = max(rows, columns)
            return resample(
                images, matrix(rows, longer, for_top), matrix(columns, longer, for_left)
            )

        return move


class Warp(Transform):
    """A zoom about the centre and a shift, bilinear, 0 outside."""

    warp_scale = option(0.2, "largest log of the zoom on each axis", 0, 2)
    warp_shift = option(0.05, "largest shift, as a share of the side", 0, 1)
    step_stream, moves_weights = "warp", True

    def draw(self, turn: Pass) -> Move:
        return self.move(turn.draws)

    def move(self, draws: Draws, sides: Sequence[int] | None = None) -> Move:
        """With `sides`, it resizes to them in the same step."""
        for_zoom, for_shift = tf.split(draws.signed([4]), 2, axis=1)
        zoom, shift = tf.exp(self.warp_scale * for_zoom), self.warp_shift * for_shift

        def matrix(size: int, axis: int) -> Tensor:
            new, centre = sides[axis] if sides else size, (size - 1) / 2
            places = (tf.range(new, dtype=tf.float32) - (new - 1) / 2) * (size / new)
            origin = centre + places * zoom[:, axis, None] + size * shift[:, axis, None]
            return bilinear(origin, size, max(size / new, 1))

        return lambda x: resample(x, matrix(x.shape[1], 0), matrix(x.shape[2], 1))
