"""Mistakes in an objective that show while it is traced, and would otherwise pass in silence."""

from typing import Any

from .lazy import Tensor, tf
from .options import SettingError
from .task import Objective
from .views import View


def _described(value: Any) -> str:
    return f"shape {value.shape}" if tf.is_tensor(value) else f"a {type(value).__name__}"


def checked_objective(objective: Objective, name: str) -> Objective:
    if not callable(objective):
        raise SettingError(
            f"{name}: objective(task) must return a function of (images, view), "
            f"not {_described(objective)}"
        )
    return objective


def shaped_as(images: Tensor, value: Any, what: str) -> Tensor:
    """Broadcasting would let a wrong shape through."""
    if not tf.is_tensor(value) or value.shape != images.shape:
        raise SettingError(f"{what} must have shape {images.shape}, not {_described(value)}")
    return value


def checked_gradient(objective: Objective, images: Tensor, view: View, name: str) -> Tensor:
    images = tf.identity(images)  # inside a loop over views, the gradient needs a tensor of its own
    value = objective(images, view)
    if not tf.is_tensor(value) or value.shape.as_list() != [images.shape[0]]:
        raise SettingError(
            f"{name}: the objective must give one value for each image, not {_described(value)}; "
            "danaa.attacks.ops.image_sum sums within each image"
        )
    if view.moves and not view.shown:
        raise SettingError(f"{name}: the objective must pass view(images) to the source")
    try:
        (slope,) = tf.gradients(value, [images])
    except LookupError as error:
        raise SettingError(f"{name}: the objective has no gradient: {error}") from error
    if slope is None:
        raise SettingError(
            f"{name}: the objective has no gradient by the images; compute it from them, "
            "without argmax, integers or stop_gradient on the way"
        )
    return tf.convert_to_tensor(slope)
