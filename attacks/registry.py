"""The attacks by name, and the step from a name and options to a configured attack."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from .attack import COMMON_OPTIONS, Attack, Preset
from .estimators import Smoothing
from .methods import bfa, danaa, fda, fia, mim, naa, nrdm, obfa
from .options import Part, SettingError, find_option
from .task import Method
from .transforms import ResizeAndPad, Warp
from .updates import PatchStep

METHODS: dict[str, type[Method]] = {
    "MIM": mim.MIM,
    "NRDM": nrdm.NRDM,
    "FDA": fda.FDA,
    "FIA": fia.FIA,
    "NAA": naa.NAA,
    "DANAA": danaa.DANAA,
    "BFA": bfa.BFA,
    "OBFA": obfa.OBFA,
}
MODIFIERS: dict[str, type[Part]] = {
    "PI": PatchStep,
    "DI": ResizeAndPad,
    "TI": Smoothing,
    "AW": Warp,
}
PRESETS = {
    preset.name: preset
    for preset in (
        Preset("strong", "OBFA-TI-AW", {"ens": 20, "num_iter": 50, "Tkern_size": 7}, 1.6 / 16),
        Preset("fast", "OBFA-TI-AW", {"ens": 3, "num_iter": 9, "Tkern_size": 7}, 4 / 16),
    )
}
# Where methods differ on a default, this has the later one's: DANAA's `scale`, not NAA's.
OPTIONS = COMMON_OPTIONS | {
    name: option
    for part in (*METHODS.values(), *MODIFIERS.values())
    for name, option in part.declared.items()
}


def checked(name: str, value: Any) -> float:
    """Return the value as the option's type, or say what the option takes."""
    return find_option(name, OPTIONS).checked(name, value)


def _parse(name: str) -> tuple[str, dict[str, type[Part]]]:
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
    return match[1] or "MIM", {known: MODIFIERS[known] for known in MODIFIERS if known in given}


def make_attack(name: str, options: Mapping[str, Any] | None = None) -> Attack:
    """Complete the given options with the defaults of the attack or preset called `name`."""
    given = {key: checked(key, value) for key, value in (options or {}).items()}
    preset = PRESETS.get(name.lower())
    method, modifiers = _parse(preset.attack if preset else name)
    return Attack(method, METHODS[method], modifiers, given, preset)
