"""The one loop that runs every attack, and enforces the budget."""

import importlib
import math
from collections.abc import Sequence
from itertools import zip_longest
from types import ModuleType

import tensorflow as tf

from .draws import Draws
from .filters import patch_step, smooth
from .graphs import Tensors, repeat
from .importance import attribution
from .ops import GREY_LEVEL, from_pixels, gradients, unit, unit_mean, within_image
from .recipes import Recipe
from .settings import SettingError
from .source import Source
from .task import Task


def _implementation(recipe: Recipe) -> ModuleType:
    return importlib.import_module(recipe.method.module, __package__)


def weighs_features(recipe: Recipe) -> bool:
    return hasattr(_implementation(recipe), "importance")


def check_fit(recipe: Recipe, source: Source) -> None:
    """Refuse a recipe that cannot run on this source."""
    padded = recipe.settings.image_resize
    if "DI" in recipe.modifiers and padded <= source.image_size:
        raise SettingError(
            f"image_resize must exceed the image's {source.image_size}, not {padded}"
        )
    if "AW" in recipe.modifiers and weighs_features(recipe) and len(source.feature_shape) != 3:
        raise SettingError(
            f"the aligned warp needs a layer with rows and columns, not {source.layer}"
        )


def _tasks(
    recipe: Recipe,
    sources: Sequence[Source],
    clean: tf.Tensor,
    labels: tf.Tensor,
    keys: tf.Tensor,
    weights: Tensors = (),
) -> list[Task]:
    draws = Draws(keys)
    return [
        Task(source, clean, labels[:, index], draws, recipe.settings, recipe.modifiers, known)
        for index, (source, known) in enumerate(zip_longest(sources, weights))
    ]


def _to_pixels(images: tf.Tensor, clean_pixels: tf.Tensor, max_epsilon: float) -> tf.Tensor:
    # Rounding could carry a pixel past a fractional budget.
    clean, budget = tf.cast(clean_pixels, tf.float32), math.floor(max_epsilon)
    pixels = tf.clip_by_value(tf.round((images + 1) * 127.5), clean - budget, clean + budget)
    return tf.cast(tf.clip_by_value(pixels, 0, 255), tf.uint8)


def perturb(
    recipe: Recipe,
    sources: Sequence[Source],
    pixels: tf.Tensor,
    labels: tf.Tensor,
    keys: tf.Tensor,
    *weights: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Attack a uint8 batch. Call it inside `tf.function`, with static shapes.

    `labels` is [images, sources], indices into each source's logits; `keys` is from `image_keys`.
    `weights`, from `weigh`, save working them out again.
    Returns the uint8 adversarial images, and which of them never had a gradient.
    """
    settings, attack, clean = recipe.settings, _implementation(recipe), from_pixels(pixels)
    tasks = _tasks(recipe, sources, clean, labels, keys, weights)
    objectives = [attack.objective(task) for task in tasks]
    budget = settings.max_epsilon * GREY_LEVEL

    def step(
        index: tf.Tensor, images: tf.Tensor, momentum: tf.Tensor, amplified: tf.Tensor
    ) -> Tensors:
        view = tasks[0].step_view(index)
        slopes = [gradients(objective(images, view), images)[0] for objective in objectives]
        # Layers differ in scale, so each source gets an equal vote.
        slope = slopes[0] if len(slopes) == 1 else tf.add_n([unit_mean(each) for each in slopes])
        if "TI" in recipe.modifiers:
            slope = smooth(slope, settings)
        momentum = settings.momentum * momentum + unit_mean(slope)
        if "PI" in recipe.modifiers:
            change, amplified = patch_step(tf.sign(momentum), amplified, settings)
        else:
            change = settings.alpha * GREY_LEVEL * tf.sign(momentum)
        return (
            tf.clip_by_value(images + change, clean - budget, clean + budget),
            momentum,
            amplified,
        )

    start = attack.start(tasks[0]) if hasattr(attack, "start") else clean
    zeros = tf.zeros_like(clean)
    images, momentum, _ = repeat(settings.num_iter, step, (start, zeros, zeros))
    stalled = tf.reduce_all(momentum == 0, within_image(momentum))
    return _to_pixels(images, pixels, settings.max_epsilon), stalled


def weigh(
    recipe: Recipe, sources: Sequence[Source], pixels: tf.Tensor, labels: tf.Tensor, keys: tf.Tensor
) -> Tensors:
    """Each source's `W`, for all the recipes that have this one's `weights_key`."""
    tasks = _tasks(recipe, sources, from_pixels(pixels), labels, keys)
    return [unit(_implementation(recipe).importance(task).gradient) for task in tasks]


def explain(
    recipe: Recipe, source: Source, pixels: tf.Tensor, labels: tf.Tensor, keys: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the layer's attribution, and the true class's probability along the path."""
    if not weighs_features(recipe):
        raise SettingError(f"{recipe.name} attributes nothing; use DANAA, NAA, FIA or BFA")
    (task,) = _tasks(recipe, [source], from_pixels(pixels), labels[:, None], keys)
    importance = _implementation(recipe).importance(task)
    return attribution(task, importance), importance.probabilities
