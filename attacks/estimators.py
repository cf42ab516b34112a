"""From the objective's gradient to the slope that a step follows."""

from abc import ABC, abstractmethod
from typing import Protocol

from .lazy import Tensor, np, tf
from .ops import resample
from .options import Part, option
from .sizes import in_proportion
from .steps import State, Step


class Gradient(Protocol):
    def __call__(self, images: Tensor, sample: Tensor | None = None) -> Tensor:
        """Of the objective, over all the sources. Each `sample` draws its transforms anew."""


class Estimator(Part):
    """Chooses where gradients are taken. This one takes one, at the adversarial images."""

    def estimator_state(self, clean: Tensor) -> State:
        return ()

    def estimate(self, gradient: Gradient, step: Step, state: State) -> tuple[Tensor, State]:
        return gradient(step.images), state


class Sampling(Estimator):
    """Takes gradients at noisy neighbours of the images, one after another."""

    samples = option(20, "neighbours at each step", 1, 10_000)
    radius = option(2.0, "their largest distance in each value, in budgets", 0, 100)
    effort = ("samples",)


class Filter(Part, ABC):
    """Reworks any estimator's slope."""

    @abstractmethod
    def filtered(self, slope: Tensor) -> Tensor: ...


class Smoothing(Filter):
    """TIM: a Gaussian that spans three deviations each way, per channel, with zero padding."""

    Tkern_size = option(15, "side of the Gaussian, in pixels", 1, 99, odd=True, fit=in_proportion)

    def filtered(self, slope: Tensor) -> Tensor:
        taps = np.exp(-0.5 * np.linspace(-3, 3, self.Tkern_size) ** 2)
        diagonals = list(enumerate(taps / taps.sum(), -(self.Tkern_size // 2)))

        def matrix(size: int) -> Tensor:
            band = sum(np.eye(size, k=offset) * tap for offset, tap in diagonals)
            return tf.broadcast_to(tf.constant(band, tf.float32), [slope.shape[0], size, size])

        return resample(slope, matrix(slope.shape[1]), matrix(slope.shape[2]))
