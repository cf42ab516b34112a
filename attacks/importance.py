"""What FIA, NAA, DANAA and BFA share: weigh a layer by gradients summed along a path."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .graphs import Tensors, repeat
from .lazy import Tensor, tf
from .ops import gradients, image_sum, unit
from .options import option
from .task import Method, Objective, Task

Score = Callable[[Tensor], Tensor]  # from logits to a score for each class


class Probe(NamedTuple):
    """One pass. The graph drops whichever gradient goes unused."""

    point: Tensor
    logits: Tensor
    by_layer: Tensor
    by_image: Tensor


@dataclass(frozen=True)
class Importance:
    gradient: Tensor  # of the score by the layer, averaged over the path
    probabilities: Tensor  # [images, points]: of the true class
    end: Tensor  # the path's state after its last point
    baseline: Tensor | None = None  # the image whose features attribution starts from


def probe(task: Task, score: Score, point: Tensor, index: Tensor | int) -> Probe:
    """Differentiate the true class's score at a point."""
    logits, features = task.source.forward(task.path_view(index)(point))
    return Probe(point, logits, *gradients(task.true_class(score(logits)), features, point))


def follow_path(
    task: Task,
    score: Score,
    point: Callable[[Tensor, Tensor], Tensor],
    advance: Callable[[Tensor, Probe], Tensor] = lambda state, _: state,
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

    def visit(k: Tensor, state: Tensor, total: Tensor, probabilities: Tensor) -> Tensors:
        found = probe(task, score, point(k, state), k)
        total += found.by_layer * tf.cast(k >= lead_in, tf.float32) if lead_in else found.by_layer
        probability = task.true_class(tf.nn.softmax(found.logits))
        probabilities += probability[:, None] * tf.one_hot(k, passes)
        return advance(state, found), total, probabilities

    start = task.clean, tf.zeros([images, *task.source.feature_shape]), tf.zeros([images, passes])
    end, total, probabilities = repeat(passes, visit, start)
    return Importance(total / task.settings.ens, probabilities, end)


def attribution(task: Task, importance: Importance) -> Tensor:
    """Each neuron's share of the score that the clean image has over the baseline."""
    features = task.source.features(task.clean)
    if importance.baseline is not None:
        features -= task.source.features(importance.baseline)
    return importance.gradient * features


def lowering(task: Task, weights: Tensor) -> Objective:
    """The objective `-sum(W * h(x'))`. A baseline would add a constant, and change no step."""
    return lambda x, view: image_sum(view.aligned(-weights) * task.source.features(view(x)))


def suppress(importance: Callable[[Task], Importance]) -> Callable[[Task], Objective]:
    return lambda task: lowering(task, unit(importance(task).gradient))


class Weighing(Method):
    """A method that weighs the layer once, and then lowers its weighted sum."""

    ens = option(
        30,
        "gradients summed into the layer's weights; 0 takes the one at the clean image",
        0,
        100_000,
    )
    shares_weights = True

    @abstractmethod
    def importance(self, task: Task) -> Importance: ...

    def weights(self, task: Task) -> Tensor:
        return unit(self.importance(task).gradient) if task.weights is None else task.weights

    def objective(self, task: Task) -> Objective:
        return lowering(task, self.weights(task))
