"""What FIA, NAA, DANAA and BFA share: weigh a layer by gradients summed along a path."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .graphs import Tensors, repeat
from .lazy import Tensor, tf
from .ops import gradients, image_sum, unit
from .options import OptionValues, option
from .task import Method, Objective, Task
from .views import View

Score = Callable[[Tensor], Tensor]  # from logits to a score for each class


class Probe(NamedTuple):
    """One pass. The graph drops whichever gradient goes unused."""

    point: Tensor
    logits: Tensor
    by_layer: Tensor
    by_image: Tensor
    by_further_layers: Tensors = ()


@dataclass(frozen=True)
class Importance:
    gradient: Tensor  # of the score by the layer, averaged over the path
    probabilities: Tensor  # [images, points]: of the true class, or of the target
    end: Tensor  # the path's state after its last point
    baseline: Tensor | None = None  # the image whose features attribution starts from
    further_gradients: Tensors = ()  # as `gradient`, for the layers after the first

    @property
    def weights(self) -> Tensors:
        return [unit(gradient) for gradient in (self.gradient, *self.further_gradients)]


def probe(task: Task, score: Score, point: Tensor, index: Tensor | int) -> Probe:
    """Differentiate the true class's score at a point."""
    view = task.path_view(index)
    logits, features = task.source.forward_all(view(point))
    *by_layers, by_image = gradients(task.true_class(score(logits)), *features, point)
    first, *further = map(view.restored, by_layers)
    return Probe(point, logits, first, by_image, further)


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
    shapes = task.source.feature_shapes
    if task.settings.ens == 0:
        only = probe(task, score, task.clean, 0)
        probability = tf.abs(task.true_class(tf.nn.softmax(only.logits)))
        return Importance(
            only.by_layer, probability[:, None], task.clean, None, only.by_further_layers
        )

    passes, images = lead_in + task.settings.ens, task.clean.shape[0]

    def visit(k: Tensor, state: Tensor, totals: Tensors, probabilities: Tensor) -> Tensors:
        found = probe(task, score, point(k, state), k)
        terms = [found.by_layer, *found.by_further_layers]
        if lead_in:
            terms = [term * tf.cast(k >= lead_in, tf.float32) for term in terms]
        totals = [total + term for total, term in zip(totals, terms, strict=True)]
        probability = tf.abs(task.true_class(tf.nn.softmax(found.logits)))
        probabilities += probability[:, None] * tf.one_hot(k, passes)
        return advance(state, found), totals, probabilities

    start = task.clean, [tf.zeros([images, *shape]) for shape in shapes], tf.zeros([images, passes])
    end, totals, probabilities = repeat(passes, visit, start)
    first, *further = (total / task.settings.ens for total in totals)
    return Importance(first, probabilities, end, further_gradients=further)


def attribution(task: Task, importance: Importance) -> Tensor:
    """Each neuron's share of the score that the clean image has over the baseline."""
    features = task.source.features(task.clean)
    if importance.baseline is not None:
        features -= task.source.features(importance.baseline)
    return importance.gradient * features


def lowering(task: Task, weights: Tensors) -> Objective:
    """The objective `-sum(W * h(x'))`. A baseline would add a constant, and change no step."""

    def value(images: Tensor, view: View) -> Tensor:
        pairs = zip(weights, task.source.all_features(view(images)), strict=True)
        return tf.add_n([image_sum(view.aligned(-each) * features) for each, features in pairs])

    return value


@dataclass(frozen=True)
class Suppression:
    importance: Callable[[Task], Importance]

    def __call__(self, task: Task) -> Objective:
        return lowering(task, self.importance(task).weights)


def suppress(importance: Callable[[Task], Importance]) -> Callable[[Task], Objective]:
    """`Weighing`'s objective, for an attack that is written as plain functions."""
    return Suppression(importance)


class Weighing(Method):
    """A method that weighs the layer once, and then lowers its weighted sum."""

    ens = option(
        30,
        "gradients summed into the layer's weights; 0 takes the one at the clean image",
        0,
        100_000,
    )
    shares_weights, effort = True, ("ens",)

    @abstractmethod
    def importance(self, task: Task) -> Importance: ...

    def _without_steps(self, task: Task) -> Task:
        """Shared weights are right only if they cannot depend on what differs between the runs."""
        settings = OptionValues(
            {**self.option_values, "seed": task.settings.seed},
            "but weights that runs share may depend only on the method's own options; "
            "set shares_weights = False",
        )
        on_path = tuple(each for each in task.transforms if each.path_stream)
        return replace(task, settings=settings, transforms=on_path)

    def weights(self, task: Task) -> Tensors:
        """Each layer's `W`."""
        weighed = self._without_steps(task) if self.shares_weights else task
        return task.weights or self.importance(weighed).weights

    def objective(self, task: Task) -> Objective:
        return lowering(task, self.weights(task))
