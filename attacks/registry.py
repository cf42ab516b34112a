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


def option_help(name: str, methods: Mapping[str, type[Method]] = METHODS) -> str:
    """Who reads an option, what it means and its defaults. `methods` may add users' own."""
    own = {key: each.declared[name] for key, each in methods.items() if name in each.declared}
    usual = OPTIONS.get(name) or next(iter(own.values()))
    readers = [*own, *(f"-{key}" for key, each in MODIFIERS.items() if name in each.declared)]
    defaults = {key: each.default for key, each in own.items()}
    defaults |= {key: each.defaults[name] for key, each in methods.items() if name in each.defaults}
    notes = ["max_epsilon / num_iter" if name == "alpha" else f"{usual.default:g}"]
    notes += [f"{key} {value:g}" for key, value in defaults.items() if value != usual.default]
    prefix = f"{', '.join(readers)}: " if readers else ""
    return f"{prefix}{usual.meaning} (default: {'; '.join(notes)})"


def _modifiers_pattern() -> str:
    return f"(?:(?:{'|'.join(MODIFIERS)}|PD)M?)*"


def parse_modifiers(letters: str) -> dict[str, type[Part]]:
    """The modifiers in `PD` or `DIMTI`, in their usual order; none if it holds anything else."""
    if not re.fullmatch(_modifiers_pattern(), letters.upper()):
        return {}
    given = re.findall("|".join(MODIFIERS), letters.upper().replace("PD", "PIDI"))
    return {key: modifier for key, modifier in MODIFIERS.items() if key in given}


def _parse(name: str) -> tuple[str, dict[str, type[Part]]]:
    letters = re.sub(r"[-_+ ]", "", name.upper())
    match = re.fullmatch(f"({'|'.join(METHODS)})?({_modifiers_pattern()})", letters)
    if not letters or not match:
        known = [*METHODS, *(f"{method}-PD" for method in METHODS), *PRESETS]
        nearest = get_close_matches(name.upper(), known) or [*METHODS, *PRESETS]
        raise SettingError(
            f"no attack {name!r}; nearest: {', '.join(nearest)} "
            f"(modifiers: -{', -'.join(MODIFIERS)}, -PD)"
        )
    return match[1] or "MIM", parse_modifiers(match[2])


def configure(attack: Attack, options: Mapping[str, Any] | None) -> Attack:
    """Give an attack its options. Built-in ones that it does not read are checked, and left out."""
    known, options = OPTIONS | attack.declared, options or {}
    for key, value in options.items():
        find_option(key, known).checked(key, value)
    return attack.with_options({key: options[key] for key in options if key in attack.declared})


def make_attack(name: str, options: Mapping[str, Any] | None = None) -> Attack:
    """Complete the given options with the defaults of the attack or preset called `name`."""
    preset = PRESETS.get(name.lower())
    method, modifiers = _parse(preset.attack if preset else name)
    return configure(Attack(method, METHODS[method], modifiers, preset), options)
