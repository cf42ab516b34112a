"""A blueprint with its weights."""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from .blueprint import Blueprint


def _fold(
    blueprint: Blueprint, weights: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the blueprint's parameters, with batch norms and gains folded in."""

    def scale(norm: str) -> np.ndarray:
        variance = weights[f"{norm}/moving_variance"] + blueprint.architecture.batch_norm_epsilon
        return np.asarray(weights.get(f"{norm}/gamma", 1) / np.sqrt(variance))

    for name in blueprint.parameters:
        owner, kind = name.rsplit("/", 1)
        if kind == "scale":
            yield name, scale(owner)
        elif kind == "shift":
            yield name, weights[f"{owner}/beta"] - weights[f"{owner}/moving_mean"] * scale(owner)
        elif f"{owner}/BatchNorm/shift" in blueprint.parameters:
            yield name, weights[name] * scale(f"{owner}/BatchNorm")
        else:
            yield name, weights[name] * blueprint.gains.get(owner, 1)


class Network:
    """A classifier of images in [-1, 1], and one of its layers. Call it inside `tf.function`."""

    def __init__(
        self,
        blueprint: Blueprint,
        weights: Mapping[str, np.ndarray],
        layer: str | None = None,
        for_xla: bool = False,
    ) -> None:
        self.blueprint, self._for_xla = blueprint, for_xla
        self.classes, self.image_size = blueprint.classes, blueprint.size
        self.layer = blueprint.names.resolve(layer or blueprint.architecture.default_layer)
        self.feature_shape = blueprint.layers[self.layer]
        # Variables, not constants: every graph that holds a constant holds a copy of it.
        self._parameters = {
            name: tf.Variable(tf.cast(value, blueprint.dtype), trainable=False)
            for name, value in _fold(blueprint, weights)
        }

    def outputs(self, images: tf.Tensor, names: list[str]) -> list[tf.Tensor]:
        """Run only as far as the named ops."""
        images = tf.cast(images, self.blueprint.dtype)
        return self.blueprint.instantiate(images, self._parameters, names, self._for_xla)

    def forward(self, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        logits, features = self.outputs(images, [self.blueprint.logits, self.layer])
        return tf.cast(logits, tf.float32), features

    def features(self, images: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.outputs(images, [self.layer])[0], tf.float32)
