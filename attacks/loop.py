"""The one loop that runs every attack, and enforces the budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from .attack import Attack
from .checks import checked_gradient, checked_objective, shaped_as
from .draws import Draws
from .graphs import Program, Tensors, mean_of, repeat
from .importance import Weighing, attribution
from .lazy import Array, Tensor, np, tf
from .ops import from_pixels, unit_mean, within_image
from .options import OptionValues, SettingError
from .source import Model, Source
from .steps import State, Step
from .task import Objective, Task


def make_tasks(
    attack: Attack, sources: Sequence[Source], pixels: Tensor, labels: Tensor, keys: Tensor
) -> list[Task]:
    clean = from_pixels(pixels)
    attack.check_fit(tuple(clean.shape[1:]))
    settings = OptionValues(attack.options, f"but {attack.name} has no such option")
    reach = attack.budget.per_value(attack.budget.max_epsilon, tuple(clean.shape[1:]))
    pool = tf.constant(np.stack([*attack.pool.values()])) if attack.pool else None
    shared = Draws(keys), attack.threat, settings, attack.transforms, reach, pool
    return [Task(source, clean, labels[:, index], *shared) for index, source in enumerate(sources)]


@dataclass(frozen=True)
class _Hill:
    """What the attack climbs on one source."""

    attack: Attack
    task: Task
    objective: Objective

    def gradient(
        self, images: Tensor, step_index: Tensor, sample: Tensor | None, **of_step: Any
    ) -> Tensor:
        """The mean over the step's views. They run in turn, so memory holds one pass at a time."""
        count = self.attack.views

        def under(copy: Tensor | None) -> Tensor:
            index = 0 if copy is None else copy // (count // self.attack.method.views)
            view = replace(self.task.step_view(step_index, copy, sample), index=index, **of_step)
            return checked_gradient(self.objective, images, view, self.attack.name)

        return under(None) if count == 1 else mean_of(count, under, images)


class Progress(NamedTuple):
    images: Tensor
    momentum: Tensor
    stalled: Tensor  # for each image, whether the momentum has always been zero
    objective_states: list[State]  # one for each source
    estimator_state: State
    update_state: State


def climb(attack: Attack, tasks: Sequence[Task]) -> Progress:
    """Take all the steps. The images are not yet rounded."""
    method, estimator, update = attack.method, attack.estimator, attack.update
    budget, clean, name = attack.budget, tasks[0].clean, attack.name
    hills = [_Hill(attack, task, checked_objective(method.objective(task), name)) for task in tasks]

    def advance(index: Tensor, phase: int, now: Progress) -> Progress:
        step = Step(index, now.images, now.momentum, tasks[0].draws, attack.schedule, budget)
        places = list(zip(hills, now.objective_states, strict=True))

        def gradient(images: Tensor, sample: Tensor | None = None) -> Tensor:
            slopes = [
                hill.gradient(images, index, sample, state=state, phase=phase)
                for hill, state in places
            ]
            # Layers differ in scale, so each source gets an equal vote.
            return slopes[0] if len(slopes) == 1 else tf.add_n(list(map(unit_mean, slopes)))

        slope, estimator_state = estimator.estimate(gradient, step, now.estimator_state)
        for each in attack.filters:
            slope = each.filtered(slope)
        momentum = update.accumulated(shaped_as(clean, slope, f"{name}: the slope"), step)
        change, update_state = update.change(budget.direction(momentum), step, now.update_state)
        images = budget.project(now.images + shaped_as(clean, change, f"{name}: the change"), clean)
        images = tf.clip_by_value(images, -1, 1) if attack.schedule.clip_steps else images
        stalled = now.stalled & tf.reduce_all(momentum == 0, within_image(momentum))
        states = [method.next_objective_state(hill.task, images, state) for hill, state in places]
        return Progress(images, momentum, stalled, states, estimator_state, update_state)

    def one_round(steps: int, first: int, number: Tensor, now: Progress) -> list[Progress]:
        for phase in range(steps):
            now = advance(first + number * steps + phase, phase, now)
        return [now]

    now = Progress(
        shaped_as(clean, method.start(tasks[0]), f"{name}: the start"),
        tf.zeros_like(clean),
        tf.fill(clean.shape[:1], True),
        [method.objective_state(task) for task in tasks],
        estimator.estimator_state(clean),
        update.update_state(clean),
    )
    rounds, rest = divmod(attack.schedule.num_iter, method.phases)
    if rounds:
        (now,) = repeat(rounds, partial(one_round, method.phases, 0), [now])
    if rest:
        (now,) = repeat(1, partial(one_round, rest, rounds * method.phases), [now])
    return now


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
    tasks = make_tasks(attack, sources, pixels, labels, keys)
    if weights:
        known = tf.nest.pack_sequence_as([source.layers for source in sources], weights)
        tasks = [replace(task, weights=each) for task, each in zip(tasks, known, strict=True)]
    end = climb(attack, tasks)
    return attack.budget.to_pixels(end.images, pixels), end.stalled


def _weighing(attack: Attack) -> Weighing:
    if not isinstance(attack.method, Weighing):
        raise SettingError(f"{attack.name} attributes nothing; use DANAA, NAA, FIA or BFA")
    return attack.method


def weigh(
    attack: Attack, sources: Sequence[Source], pixels: Tensor, labels: Tensor, keys: Tensor
) -> Tensors:
    """The `W` of each source's layers, for all the attacks that have this one's `weights_key`."""
    tasks = make_tasks(attack, sources, pixels, labels, keys)
    return [weights for task in tasks for weights in _weighing(attack).weights(task)]


def explain(
    attack: Attack, source: Source, pixels: Tensor, labels: Tensor, keys: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the first layer's attribution, and the true class's probability along the path."""
    (task,) = make_tasks(attack, [source], pixels, labels[:, None], keys)
    importance = _weighing(attack).importance(task)
    return attribution(task, importance), importance.probabilities


def classifier(model: Model, xla: bool) -> Callable[[Array], Array]:
    """From uint8 images of any size to the model's logits."""
    program = Program(lambda pixels: [Source(model).logits(from_pixels(pixels))], xla)
    return lambda pixels: np.asarray(program(pixels)[0])
