"""Budgets and steps count grey levels, though many tools count from 0 to 1."""

import re
from collections.abc import Mapping
from typing import Any

from .attacks.recipes import Recipe, make_recipe
from .attacks.settings import SettingError, checked

IN_GREY_LEVELS = ("max_epsilon", "alpha")
_UNITS = "it counts grey levels, from 0 to 255"
_LEAST_USUAL_STEP = 0.1


def grey_levels(value: Any) -> Any:
    """Read the text `16/255` as 16. Anything else that is not text is left to be checked."""
    return float(re.sub(r"/\s*255(\.0*)?\s*$", "", value)) if isinstance(value, str) else value


def _number(name: str, value: Any) -> Any:
    try:
        return grey_levels(value) if name in IN_GREY_LEVELS else value
    except ValueError:
        return value


def checked_budget(max_epsilon: Any) -> float:
    budget = checked("max_epsilon", _number("max_epsilon", max_epsilon))
    if 0 < budget < 1:
        raise SettingError(
            f"max_epsilon {budget:g} can change no pixel: {_UNITS}; "
            f"for {budget:g} of the whole range, write {255 * budget:.3g}"
        )
    return budget


def moving_recipe(name: str, options: Mapping[str, Any]) -> Recipe:
    """Refuse settings under which unchanged images would pass for robustness."""
    recipe = make_recipe(name, {key: _number(key, value) for key, value in options.items()})
    chosen = recipe.options
    budget, alpha = checked_budget(chosen["max_epsilon"]), chosen["alpha"]
    reach = alpha * chosen["num_iter"] * chosen.get("amplification_factor", 1)
    if budget and (reach <= 0.5 or (alpha < _LEAST_USUAL_STEP and reach < budget / 2)):
        raise SettingError(
            f"alpha {alpha:g} moves a pixel by only {reach:.2g} in {chosen['num_iter']} steps: "
            f"{_UNITS}; leave it out, or write 2 or 2/255 for two of them"
        )
    return recipe
