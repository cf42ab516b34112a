"""What an attack is after, and how far it may go. Scoring calls the methods that take arrays."""

import math
from dataclasses import dataclass, field

from .lazy import Array, Tensor, np, tf
from .ops import GREY_LEVEL
from .options import Part, option


class Untargeted:
    """The goal is any wrong class."""

    def score(self, scores: Tensor, labels: Tensor) -> Tensor:
        """From a score for each class to the one that an attack lowers."""
        return tf.reduce_sum(scores * tf.one_hot(labels, scores.shape[1]), axis=1)

    def fooled(self, predictions: Array, labels: Array) -> Array:
        return np.asarray(np.not_equal(predictions, labels))


class LInfinity(Part):
    """The budget holds for each value on its own."""

    max_epsilon = option(16.0, "largest change to a pixel, in grey levels", 0, 255)

    def direction(self, slope: Tensor) -> Tensor:
        """The steepest step of length 1."""
        return tf.sign(slope)

    def excess(self, change: Tensor) -> Tensor:
        return tf.nn.relu(tf.abs(change) - self.max_epsilon * GREY_LEVEL) * tf.sign(change)

    def project(self, images: Tensor, clean: Tensor) -> Tensor:
        reach = self.max_epsilon * GREY_LEVEL
        return tf.clip_by_value(images, clean - reach, clean + reach)

    def to_pixels(self, images: Tensor, clean_pixels: Tensor) -> Tensor:
        # Rounding could carry a pixel past a fractional budget.
        clean, reach = tf.cast(clean_pixels, tf.float32), math.floor(self.max_epsilon)
        pixels = tf.clip_by_value(tf.round((images + 1) * 127.5), clean - reach, clean + reach)
        return tf.cast(tf.clip_by_value(pixels, 0, 255), tf.uint8)

    def distance(self, adversarial: Array, clean: Array) -> Array:
        """In grey levels, for one uint8 image or for each of a batch."""
        return np.asarray(np.abs(adversarial.astype(np.int16) - clean).max(axis=(-3, -2, -1)))


@dataclass(frozen=True)
class Threat:
    goal: Untargeted = field(default_factory=Untargeted)
    budget: LInfinity = field(default_factory=LInfinity)
