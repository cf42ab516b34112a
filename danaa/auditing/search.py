"""A white-box search for images that the model gets wrong.

Unlike a transfer attack it is judged at every step, in 8 bits, and drops an image once it falls.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from scipy.special import softmax

from ..attacks.draws import image_keys
from ..attacks.lazy import Tensor, tf
from ..attacks.ops import GREY_LEVEL, from_pixels
from ..attacks.threat import BUDGETS, Budget
from .pipeline import Batch, Pipeline

_INERTIA = 0.25  # the share of the last move that a step repeats


class Stepper:
    """Moves within one budget. Places are floats, so that small steps can add up to a level."""

    def __init__(self, budget: Budget, shape: tuple[int, ...]) -> None:
        self.budget = budget
        floats, pixels = (tf.TensorSpec([None, *shape], kind) for kind in (tf.float32, tf.uint8))
        signature = [floats, floats, floats, pixels, tf.TensorSpec([], tf.float32)]
        self._step = tf.function(self._trace, signature, autograph=False)

    def _trace(
        self, place: Tensor, last: Tensor, slope: Tensor, clean: Tensor, size: Tensor
    ) -> Any:
        def within(images: Tensor) -> Tensor:
            return self.budget.project(tf.clip_by_value(images, -1, 1), from_pixels(clean))

        # Under L2, a push against black or white would use up the step's length.
        slope = tf.where(place * tf.sign(slope) >= 1, 0.0, slope)
        length = size * self.budget.max_epsilon * GREY_LEVEL
        moved = within(place + length * self.budget.direction(slope))
        moved = within(moved + _INERTIA * (place - last))
        return moved, self.budget.to_pixels(moved, clean)

    def __call__(
        self, place: np.ndarray, last: np.ndarray, slope: np.ndarray, clean: np.ndarray, size: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next place and its pixels. `size` is a share of the budget."""
        moved, pixels = self._step(place, last, slope, clean, np.float32(size))
        return moved.numpy(), pixels.numpy()

    def towards(
        self, clean: np.ndarray, slope: np.ndarray, size: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step from the clean images."""
        place = as_place(clean)
        return self(place, place, slope.astype(np.float32), clean, size)

    def nearest(self, pixels: np.ndarray, clean: np.ndarray) -> np.ndarray:
        """The pixels brought within the budget."""
        place = as_place(pixels)
        return self(place, place, np.zeros_like(place), clean, 0)[1]


@cache
def stepper_for(norm: str, epsilon: float, shape: tuple[int, ...]) -> Stepper:
    return Stepper(BUDGETS[norm](max_epsilon=epsilon), shape)


def as_place(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(pixels.astype(np.float32) / np.float32(127.5) - 1)


class Search:
    """Keeps, for each image, the pixels that came nearest to a wrong answer."""

    def __init__(self, pipeline: Pipeline, stepper: Stepper, batch: Batch, seed: int) -> None:
        self.pipeline, self.batch, self._stepper, self._seed = pipeline, batch, stepper, seed
        self.clean_gaps = pipeline.gaps(batch, pipeline.glance(batch).logits.mean(axis=0))
        self.gaps = self.clean_gaps.copy()  # the least that was seen, to each class
        self.best, self.margins = batch.pixels.copy(), self.gaps.min(axis=1)
        self.is_open = np.ones(len(batch), bool)
        self.may_stop = np.ones(len(batch), bool)  # False if the real model overruled a fall
        self.is_stalled = np.ones(len(batch), bool)  # Its gradient has always been zero.
        self._climbs = 0

    @property
    def shortfall(self) -> np.ndarray:
        """The margin that is left, as a share of what has been taken off it."""
        taken = self.clean_gaps.min(axis=1) - self.margins
        return np.asarray(np.where(taken > 0, self.margins / np.maximum(taken, 1e-30), 0))

    def _weights(self, batch: Batch, gaps: np.ndarray, rivals: np.ndarray | None) -> np.ndarray:
        """With no rival this is the cross-entropy's direction, but it never fades to zero."""
        is_rival = None if rivals is None else np.arange(gaps.shape[1]) == rivals[:, None]
        raised = softmax(-gaps, axis=1) if is_rival is None else is_rival
        return np.asarray(raised.astype(np.float32) - self.pipeline.marks(batch))

    def _start(self, batch: Batch, is_random: bool) -> tuple[np.ndarray, np.ndarray]:
        if not is_random:
            return as_place(batch.pixels), batch.pixels
        keys = image_keys(self._seed, (f"{name}/{self._climbs}" for name in batch.names))
        shape = batch.pixels.shape[1:]
        noise = [
            np.random.default_rng(key).standard_normal(shape, np.float32) for key in keys.view("u4")
        ]
        return self._stepper.towards(batch.pixels, np.stack(noise), 1)

    def climb(
        self,
        chosen: np.ndarray,
        steps: int,
        rivals: np.ndarray | None = None,
        restart: bool = False,
    ) -> None:
        """Attack the chosen images that are open, towards their rivals or else any class."""
        self._climbs += 1
        if not len(rows := np.flatnonzero(chosen & self.is_open)):
            return
        batch, gaps = self.batch[rows], self.gaps[rows]
        place, pixels = self._start(batch, restart)
        last = place
        for step in range(steps + 1):
            weights = self._weights(batch, gaps, None if rivals is None else rivals[rows])
            look = self.pipeline.look(batch.showing(pixels), weights, f"{self._climbs}/{step}")
            by_draw = self.pipeline.gaps(batch, look.logits)
            gaps, margins = by_draw.mean(axis=0), by_draw.min(axis=2)
            has_fallen = (margins < 0).all(axis=0) & self.may_stop[rows]
            is_better = has_fallen | (margins.mean(axis=0) < self.margins[rows])
            self.best[rows[is_better]] = pixels[is_better]
            self.margins[rows[is_better]] = margins.mean(axis=0)[is_better]
            self.gaps[rows] = np.minimum(self.gaps[rows], gaps)
            self.is_stalled[rows] &= ~look.gradient.any(axis=(1, 2, 3))
            self.is_open[rows[has_fallen]] = False
            if step == steps or has_fallen.all():
                return
            size = (1 + math.cos(math.pi * step / steps)) / 2
            moved, pixels = self._stepper(place, last, look.gradient, batch.pixels, size)
            stay = ~has_fallen if has_fallen.any() else slice(None)
            rows, batch, gaps = rows[stay], batch[stay], gaps[stay]
            last, place, pixels = place[stay], moved[stay], pixels[stay]
