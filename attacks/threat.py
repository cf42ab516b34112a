"""What an attack is after, and how far it may go. Scoring calls the methods that take arrays."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from .graphs import Tensors, repeat
from .lazy import Array, Tensor, np, tf
from .ops import GREY_LEVEL, unit, within_image
from .options import Part, SettingError, Shape, option

_LONGEST = 10**6  # beyond the distance from black to white of the largest image
_LEAST_RMS = 0.05  # An L2 budget below this is far likelier to be in another unit.
_LARGEST_FACTOR, _HALVINGS = 16.0, 20


class Goal:
    """Untargeted: any class but the label."""

    def score(self, scores: Tensor, labels: Tensor) -> Tensor:
        """From a score for each class to the one that an attack lowers."""
        return tf.reduce_sum(scores * tf.one_hot(labels, scores.shape[1]), axis=1)

    def reached(self, predictions: Array, labels: Array) -> Array:
        return np.asarray(np.not_equal(predictions, labels))


class Targeted(Goal):
    """The labels are the classes to reach."""

    def score(self, scores: Tensor, labels: Tensor) -> Tensor:
        return -super().score(scores, labels)

    def reached(self, predictions: Array, labels: Array) -> Array:
        return ~super().reached(predictions, labels)


class Budget(Part, ABC):
    """Lengths are in grey levels, under the budget's norm."""

    max_epsilon = option(16.0, "largest change to an image, in grey levels", 0, 255)
    alpha = option(0.0, "step size, in grey levels", 0, 255)  # `Attack` works out its default

    @abstractmethod
    def direction(self, slope: Tensor) -> Tensor:
        """The steepest step of length 1."""

    @abstractmethod
    def per_value(self, length: float, shape: Shape) -> float:
        """What a change of this length, spread evenly, does to one value in [-1, 1] units."""

    @abstractmethod
    def project(self, images: Tensor, clean: Tensor) -> Tensor: ...

    @abstractmethod
    def _rounded(self, pixels: Tensor, clean: Tensor) -> Tensor:
        """Whole grey levels that are still within the budget."""

    @abstractmethod
    def distance(self, adversarial: Array, clean: Array) -> Array:
        """For one uint8 image, or for each of a batch."""

    def to_pixels(self, images: Tensor, clean_pixels: Tensor) -> Tensor:
        clean, pixels = tf.cast(clean_pixels, tf.float32), (images + 1) * 127.5
        return tf.cast(self._rounded(tf.clip_by_value(pixels, 0, 255), clean), tf.uint8)


class LInfinity(Budget):
    """The budget holds for each value on its own."""

    def direction(self, slope: Tensor) -> Tensor:
        return tf.sign(slope)

    def per_value(self, length: float, shape: Shape) -> float:
        return length * GREY_LEVEL

    def project(self, images: Tensor, clean: Tensor) -> Tensor:
        reach = self.max_epsilon * GREY_LEVEL
        return tf.clip_by_value(images, clean - reach, clean + reach)

    def _rounded(self, pixels: Tensor, clean: Tensor) -> Tensor:
        # Rounding could carry a pixel past a fractional budget.
        reach = math.floor(self.max_epsilon)
        return tf.clip_by_value(tf.round(pixels), clean - reach, clean + reach)

    def distance(self, adversarial: Array, clean: Array) -> Array:
        return np.asarray(np.abs(adversarial.astype(np.int16) - clean).max(axis=(-3, -2, -1)))


def _in_every_value(levels: float, shape: Shape) -> float:
    return round(levels * math.sqrt(math.prod(shape)))


class L2(Budget):
    """The budget holds for the root of the squared changes, summed over the image."""

    max_epsilon = option(8.0, "largest L2 change, in grey levels", 0, _LONGEST, fit=_in_every_value)
    alpha = option(0.0, "step size, in grey levels", 0, _LONGEST)

    def check_fit(self, shape: Shape) -> None:
        if 0 < self.max_epsilon < (least := _in_every_value(_LEAST_RMS, shape)):
            raise SettingError(
                f"max_epsilon must be {least} or more under --norm l2, which counts grey levels "
                f"over the whole image: {self.max_epsilon:g} in the range 0 to 1 is "
                f"{255 * self.max_epsilon:g}, and {self.max_epsilon:g} in every value is "
                f"{_in_every_value(self.max_epsilon, shape)}"
            )

    def direction(self, slope: Tensor) -> Tensor:
        return unit(slope)

    def per_value(self, length: float, shape: Shape) -> float:
        return length * GREY_LEVEL / math.sqrt(math.prod(shape))

    def project(self, images: Tensor, clean: Tensor) -> Tensor:
        change, reach = images - clean, self.max_epsilon * GREY_LEVEL
        length = tf.sqrt(tf.reduce_sum(change * change, within_image(change), keepdims=True))
        return clean + change * tf.minimum(tf.math.divide_no_nan(reach, length), 1)

    def _rounded(self, pixels: Tensor, clean: Tensor) -> Tensor:
        """Rounding lengthens a large change and erases a small one, so rescale it to suit."""
        change = pixels - clean

        def squared(values: Tensor) -> Tensor:
            wide = tf.cast(values, tf.float64)
            return tf.reduce_sum(wide * wide, within_image(wide), keepdims=True)

        def whole(factor: Tensor) -> Tensor:
            return tf.clip_by_value(clean + tf.round(factor * change), 0, 255)

        def halve(_: Tensor, factor: Tensor, gap: Tensor) -> Tensors:
            fits = squared(whole(factor + gap) - clean) <= most
            return tf.where(fits, factor + gap, factor), gap / 2

        most = tf.minimum(tf.round(squared(change)), math.floor(self.max_epsilon**2))
        start = tf.zeros_like(change[:, :1, :1, :1]), _LARGEST_FACTOR / 2
        return whole(repeat(_HALVINGS, halve, start)[0])

    def distance(self, adversarial: Array, clean: Array) -> Array:
        squares = (adversarial.astype(np.int64) - clean) ** 2
        return np.asarray(np.sqrt(squares.sum(axis=(-3, -2, -1))))


BUDGETS: dict[str, type[Budget]] = {"linf": LInfinity, "l2": L2}


@dataclass(frozen=True)
class Threat:
    targeted: bool = False
    norm: str = "linf"

    def __post_init__(self) -> None:
        if self.norm not in BUDGETS:
            raise SettingError(f"norm must be {' or '.join(BUDGETS)}, not {self.norm!r}")

    @property
    def goal(self) -> Goal:
        return Targeted() if self.targeted else Goal()

    @property
    def budget_type(self) -> type[Budget]:
        return BUDGETS[self.norm]
