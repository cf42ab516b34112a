"""What an attack's file is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from .draws import Draws
from .settings import Settings
from .source import Source
from .views import ResizeAndPad, View, Warp

# From the adversarial images and the step's view to one value per image, to be maximised.
Objective = Callable[[tf.Tensor, View], tf.Tensor]


@dataclass(frozen=True)
class Task:
    """One batch on one source."""

    source: Source
    clean: tf.Tensor  # in [-1, 1]
    labels: tf.Tensor  # indices into the source's logits
    draws: Draws
    settings: Settings
    modifiers: tuple[str, ...]
    weights: tf.Tensor | None = None  # the layer's, if another run has worked them out

    def noise(self, deviation: float, purpose: str, index: tf.Tensor | int = 0) -> tf.Tensor:
        return deviation * self.draws.at(purpose, index).normal(self.clean.shape[1:])

    def true_class(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(scores * tf.one_hot(self.labels, self.source.classes), axis=1)

    def _resize(self, purpose: str, index: tf.Tensor | int) -> ResizeAndPad | None:
        if "DI" not in self.modifiers:
            return None
        return ResizeAndPad.draw(self.draws.at(purpose, index), self.clean.shape[1], self.settings)

    def path_view(self, index: tf.Tensor | int) -> View:
        return View(self._resize("resize on path", index))

    def step_view(self, index: tf.Tensor | int) -> View:
        warped = "AW" in self.modifiers
        warp = Warp.draw(self.draws.at("warp", index), self.settings) if warped else None
        return View(self._resize("resize on step", index), warp)

    def clean_features(self) -> Callable[[View], tf.Tensor]:
        """The clean images' layer under a step's view, computed only once if there is none."""
        plain = self.source.features(self.clean)
        return lambda view: plain if view.is_plain else self.source.features(view(self.clean))
