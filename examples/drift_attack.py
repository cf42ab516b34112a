"""Drift: turn two layers away from the clean image's, as seen through several noisy copies."""

import tensorflow as tf
from danaa.attacks import Method, Objective, Task, View, option
from danaa.attacks.ops import image_sum, unit


class Drift(Method):
    views = option(4, "noisy copies that each step averages over", 1, 1000)
    jitter = option(0.1, "deviation of their noise, in [-1, 1] units", 0.001, 2)
    layers = 2
    uses_labels = False

    def objective(self, task: Task) -> Objective:
        clean = [unit(features) for features in task.source.all_features(task.clean)]

        def dissimilarity(images: tf.Tensor, view: View) -> tf.Tensor:
            noisy = view(images) + self.jitter * view.draws.normal(images.shape[1:])
            pairs = zip(task.source.all_features(noisy), clean, strict=True)
            return -sum(image_sum(unit(now) * view.aligned(before)) for now, before in pairs)

        return dissimilarity
