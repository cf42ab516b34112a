"""The registry of attacks, and the step from a name and options to a complete recipe."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from .settings import SettingError, Settings, checked


@dataclass(frozen=True)
class Method:
    module: str  # holds `objective`, and `importance` if the attack weighs features
    options: tuple[str, ...] = ()
    defaults: Mapping[str, float] = field(default_factory=dict)
    uses_layer: bool = True
    uses_labels: bool = True
    shares_weights: bool = False  # `objective` is `suppress(importance)`, and reads only `options`


METHODS = {
    "MIM": Method(".mim", uses_layer=False, uses_labels=False),
    "NRDM": Method(".nrdm", uses_labels=False),
    "FDA": Method(".fda", uses_labels=False),
    "FIA": Method(".fia", ("ens", "probb"), shares_weights=True),
    "NAA": Method(".naa", ("ens", "scale"), {"scale": 0.2}, shares_weights=True),
    "DANAA": Method(".danaa", ("ens", "scale", "lr"), {"num_iter": 15}, shares_weights=True),
    "BFA": Method(".bfa", ("ens", "eta"), shares_weights=True),
    "OBFA": Method(".obfa", ("ens", "eta"), shares_weights=True),
}
MODIFIERS = {
    "PI": ("amplification_factor", "gamma", "Pkern_size"),
    "DI": ("prob", "image_resize"),
    "TI": ("Tkern_size",),
    "AW": ("warp_scale", "warp_shift"),
}
COMMON_OPTIONS = ("max_epsilon", "num_iter", "alpha", "momentum", "seed")


@dataclass(frozen=True)
class Preset:
    attack: str
    options: Mapping[str, float]
    step_share: float  # alpha over max_epsilon


PRESETS = {
    "strong": Preset("OBFA-TI-AW", {"ens": 20, "num_iter": 50, "Tkern_size": 7}, 1.6 / 16),
    "fast": Preset("OBFA-TI-AW", {"ens": 3, "num_iter": 9, "Tkern_size": 7}, 4 / 16),
}


@dataclass(frozen=True)
class Recipe:
    method_name: str
    modifiers: tuple[str, ...]
    settings: Settings
    preset: str | None = None

    @property
    def method(self) -> Method:
        return METHODS[self.method_name]

    @property
    def spelling(self) -> str:
        """The method and its modifiers, as the paper writes them."""
        return "-".join([self.method_name, *self.modifiers]).replace("PI-DI", "PD")

    @property
    def name(self) -> str:
        return self.preset or self.spelling

    @property
    def options(self) -> dict[str, float]:
        """The settings that this attack reads."""
        modifying = (name for modifier in self.modifiers for name in MODIFIERS[modifier])
        names = (*COMMON_OPTIONS, *self.method.options, *modifying)
        return {name: getattr(self.settings, name) for name in names}

    @property
    def weights_key(self) -> Hashable:
        """Equal for recipes that weigh the layer alike, and differ only in their steps."""
        if not self.method.shares_weights:
            return self
        names = ("seed", *self.method.options, *(MODIFIERS["DI"] if "DI" in self.modifiers else ()))
        return self.method_name, *((name, getattr(self.settings, name)) for name in names)


def _parse(name: str) -> tuple[str, tuple[str, ...]]:
    letters = re.sub(r"[-_+ ]", "", name.upper())
    modifier = f"(?:{'|'.join(MODIFIERS)}|PD)"
    match = re.fullmatch(f"({'|'.join(METHODS)})?((?:{modifier}M?)*)", letters)
    if not letters or not match:
        known = [*METHODS, *(f"{method}-PD" for method in METHODS), *PRESETS]
        nearest = get_close_matches(name.upper(), known) or [*METHODS, *PRESETS]
        raise SettingError(
            f"no attack {name!r}; nearest: {', '.join(nearest)} "
            f"(modifiers: -{', -'.join(MODIFIERS)}, -PD)"
        )
    given = re.findall(modifier, match[2].replace("PD", "PIDI"))
    return match[1] or "MIM", tuple(known for known in MODIFIERS if known in given)


def make_recipe(name: str, options: Mapping[str, Any] | None = None) -> Recipe:
    """Complete the given options with the defaults of the attack or preset called `name`."""
    given = {key: checked(key, value) for key, value in (options or {}).items()}
    preset = PRESETS.get(name.lower())
    method, modifiers = _parse(preset.attack if preset else name)
    values: dict[str, Any] = {
        **METHODS[method].defaults,
        **(preset.options if preset else {}),
        **given,
    }
    settings = Settings(**values)
    if "alpha" not in given:
        budget = settings.max_epsilon
        alpha = budget * preset.step_share if preset else budget / settings.num_iter
        settings = replace(settings, alpha=alpha)
    return Recipe(method, modifiers, settings, name.lower() if preset else None)
