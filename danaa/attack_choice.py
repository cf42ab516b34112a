"""From a user's name and options to an attack that can move a pixel."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from .attacks.attack import Attack
from .attacks.options import Option, SettingError
from .attacks.plugins import find_attack
from .attacks.registry import configure, make_attack
from .attacks.threat import Threat
from .defaults import TAKEN_NAMES

IN_GREY_LEVELS = ("max_epsilon", "alpha")
_UNITS = "it counts grey levels, from 0 to 255"
_LEAST_USUAL_STEP, _MOST_PASSES = 0.1, 100_000


def grey_levels(value: Any) -> Any:
    """Read the text `16/255` as 16. Anything else that is not text is left to be checked."""
    return float(re.sub(r"/\s*255(\.0*)?\s*$", "", value)) if isinstance(value, str) else value


def number(name: str, value: Any) -> Any:
    try:
        return grey_levels(value) if name in IN_GREY_LEVELS else value
    except ValueError:
        return value


def checked_budget(max_epsilon: Any, threat: Threat) -> float:
    """Many tools count from 0 to 1, and such a budget would leave every image unchanged."""
    budget = threat.budget_type(max_epsilon=number("max_epsilon", max_epsilon)).max_epsilon
    if 0 < budget < 1:
        raise SettingError(
            f"max_epsilon {budget:g} can change no pixel: {_UNITS}; "
            f"if you mean {budget:g} of the whole range, write {255 * budget:.3g}"
        )
    return budget


def threat_of(targeted: Any, target_class: Any, norm: str) -> Threat:
    if not isinstance(targeted, bool):
        raise SettingError("targeted must be True or False; classes go in target_class")
    return Threat(targeted or target_class is not None, norm)


def check_equal_cost(passes: Any, options: Collection[str]) -> None:
    if passes is not None:
        Option("", 1, _MOST_PASSES).checked("equal_cost", passes)
        if "num_iter" in options:
            raise SettingError("--equal_cost chooses num_iter; give only one of the two")


def built_in(name: Any) -> Attack | None:
    try:
        return make_attack(name) if isinstance(name, str) else None
    except SettingError:
        return None


def named_attack(given: Any, threat: Threat | None = None) -> Attack:
    """A built-in attack, a preset, `FILE.py:NAME`, an entry point or an object."""
    if not built_in(given):
        from .runtime import tensorflow

        tensorflow()  # A user's file imports it, and that would be noisy.
    return replace(find_attack(given, taken=TAKEN_NAMES), threat=threat or Threat())


def with_options(attack: Attack, options: Mapping[str, Any]) -> Attack:
    """Refuse settings under which unchanged images would pass for robustness."""
    attack = configure(attack, {key: number(key, value) for key, value in options.items()})
    chosen = attack.options
    budget, alpha = checked_budget(chosen["max_epsilon"], attack.threat), chosen["alpha"]
    reach = alpha * chosen["num_iter"] * chosen.get("amplification_factor", 1)
    if budget and (reach <= 0.5 or (alpha < _LEAST_USUAL_STEP and reach < budget / 2)):
        raise SettingError(
            f"alpha {alpha:g} moves a pixel by only {reach:.2g} in {chosen['num_iter']} steps: "
            f"{_UNITS}; leave it out, or write 2 or 2/255 for two of them"
        )
    return attack
