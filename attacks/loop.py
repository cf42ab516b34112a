"""The one loop that runs every attack, and enforces the budget."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace

from .attack import Attack
from .draws import Draws
from .graphs import Tensors, repeat
from .importance import Weighing, attribution
from .lazy import Tensor, tf
from .ops import from_pixels, gradients, unit_mean, within_image
from .options import SettingError
from .source import Source
from .steps import State, Step
from .task import Task


def _tasks(
    attack: Attack, sources: Sequence[Source], pixels: Tensor, labels: Tensor, keys: Tensor
) -> list[Task]:
    clean = from_pixels(pixels)
    attack.check_fit(tuple(clean.shape[1:]))
    shared = Draws(keys), attack.threat.goal, SimpleNamespace(**attack.options), attack.transforms
    return [Task(source, clean, labels[:, index], *shared) for index, source in enumerate(sources)]


def climb(attack: Attack, tasks: Sequence[Task]) -> tuple[Tensor, Tensor]:
    """Take all the steps. Return the images, not yet rounded, and the last momentum."""
    estimator, update, budget = attack.estimator, attack.update, attack.threat.budget
    objectives, first = [attack.method.objective(task) for task in tasks], tasks[0]

    def advance(index: Tensor, images: Tensor, momentum: Tensor, *states: State) -> State:
        step = Step(index, images, momentum, first.draws, attack.schedule, budget)

        def gradient(point: Tensor) -> Tensor:
            values = [
                each(point, task.step_view(index))
                for task, each in zip(tasks, objectives, strict=True)
            ]
            slopes = [gradients(value, point)[0] for value in values]
            # Layers differ in scale, so each source gets an equal vote.
            return slopes[0] if len(slopes) == 1 else tf.add_n(list(map(unit_mean, slopes)))

        slope, estimated = estimator.estimate(gradient, step, states[0])
        for each in attack.filters:
            slope = each.filtered(slope)
        momentum = update.accumulated(slope, step)
        change, updated = update.change(budget.direction(momentum), step, states[1])
        return budget.project(images + change, first.clean), momentum, estimated, updated

    states = estimator.estimator_state(first.clean), update.update_state(first.clean)
    start = attack.method.start(first), tf.zeros_like(first.clean), *states
    images, momentum, *_ = repeat(attack.schedule.num_iter, advance, start)
    return images, momentum


def perturb(
    attack: Attack,
    sources: Sequence[Source],
    pixels: Tensor,
    labels: Tensor,
    keys: Tensor,
    *weights: Tensor,
) -> tuple[Tensor, Tensor]:
    """Attack a uint8 batch. Call it inside `tf.function`, with static shapes.

    `labels` is [images, sources], indices into each source's logits; `keys` is from `image_keys`.
    `weights`, from `weigh`, save working them out again.
    Returns the uint8 adversarial images, and which of them never had a gradient.
    """
    tasks = _tasks(attack, sources, pixels, labels, keys)
    if weights:
        tasks = [replace(task, weights=known) for task, known in zip(tasks, weights, strict=True)]
    images, momentum = climb(attack, tasks)
    stalled = tf.reduce_all(momentum == 0, within_image(momentum))
    return attack.threat.budget.to_pixels(images, pixels), stalled


def _weighing(attack: Attack) -> Weighing:
    if not isinstance(attack.method, Weighing):
        raise SettingError(f"{attack.name} attributes nothing; use DANAA, NAA, FIA or BFA")
    return attack.method


def weigh(
    attack: Attack, sources: Sequence[Source], pixels: Tensor, labels: Tensor, keys: Tensor
) -> Tensors:
    """Each source's `W`, for all the attacks that have this one's `weights_key`."""
    tasks = _tasks(attack, sources, pixels, labels, keys)
    return [_weighing(attack).weights(task) for task in tasks]


def explain(
    attack: Attack, source: Source, pixels: Tensor, labels: Tensor, keys: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the layer's attribution, and the true class's probability along the path."""
    (task,) = _tasks(attack, [source], pixels, labels[:, None], keys)
    importance = _weighing(attack).importance(task)
    return attribution(task, importance), importance.probabilities
