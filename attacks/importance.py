"""What FIA, NAA, DANAA and BFA share: weigh a layer by gradients summed along a path."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from .graphs import Tensors, repeat
from .ops import gradients, image_sum, unit
from .task import Objective, Task
from .views import View

Score = Callable[[tf.Tensor], tf.Tensor]  # from logits to a score for each class


class Probe(NamedTuple):
    """One pass. The graph drops whichever gradient goes unused."""

    point: tf.Tensor
    logits: tf.Tensor
    by_layer: tf.Tensor
    by_image: tf.Tensor


@dataclass(frozen=True)
class Importance:
    gradient: tf.Tensor  # of the score by the layer, averaged over the path
    probabilities: tf.Tensor  # [images, points]: of the true class
    end: tf.Tensor  # the path's state after its last point
    baseline: tf.Tensor | None = None  # the image whose features attribution starts from


def probe(task: Task, score: Score, point: tf.Tensor, index: tf.Tensor | int) -> Probe:
    """Differentiate the true class's score at a point."""
    logits, features = task.source.forward(task.path_view(index)(point))
    return Probe(point, logits, *gradients(task.true_class(score(logits)), features, point))


def follow_path(
    task: Task,
    score: Score,
    point: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    advance: Callable[[tf.Tensor, Probe], tf.Tensor] = lambda state, _: state,
    lead_in: int = 0,
) -> Importance:
    """Probe `point(k, state)` for each k, from the clean images as the first state.

    `advance(state, probe)` gives the next state. The first `lead_in` passes only move the state;
    the `ens` after them are averaged.
    """
    if task.settings.ens == 0:
        only = probe(task, score, task.clean, 0)
        probability = task.true_class(tf.nn.softmax(only.logits))
        return Importance(only.by_layer, probability[:, None], task.clean)

    passes, images = lead_in + task.settings.ens, task.clean.shape[0]

    def visit(
        k: tf.Tensor, state: tf.Tensor, total: tf.Tensor, probabilities: tf.Tensor
    ) -> Tensors:
        found = probe(task, score, point(k, state), k)
        total += found.by_layer * tf.cast(k >= lead_in, tf.float32) if lead_in else found.by_layer
        probability = task.true_class(tf.nn.softmax(found.logits))
        probabilities += probability[:, None] * tf.one_hot(k, passes)
        return advance(state, found), total, probabilities

    start = task.clean, tf.zeros([images, *task.source.feature_shape]), tf.zeros([images, passes])
    end, total, probabilities = repeat(passes, visit, start)
    return Importance(total / task.settings.ens, probabilities, end)


def attribution(task: Task, importance: Importance) -> tf.Tensor:
    """Each neuron's share of the score that the clean image has over the baseline."""
    features = task.source.features(task.clean)
    if importance.baseline is not None:
        features -= task.source.features(importance.baseline)
    return importance.gradient * features


def suppress(importance: Callable[[Task], Importance]) -> Callable[[Task], Objective]:
    """The objective `-sum(W * h(x'))`. A baseline would add a constant, and change no step."""

    def objective(task: Task) -> Objective:
        weights = unit(importance(task).gradient) if task.weights is None else task.weights

        def value(images: tf.Tensor, view: View) -> tf.Tensor:
            return image_sum(view.aligned(-weights) * task.source.features(view(images)))

        return value

    return objective
