"""The attacks by name, and the step from a name and options to a configured attack."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from .attack import COMMON_OPTIONS, Attack, Preset
from .estimators import Smoothing
from .methods import (
    admix,
    bfa,
    bsr,
    danaa,
    fda,
    fgsm,
    fia,
    ila,
    logit,
    mbfa,
    mef,
    mim,
    naa,
    ni,
    nrdm,
    obfa,
    ops,
    pgn,
    rpa,
    sia,
    sim,
    vmi,
)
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
    "MBFA": mbfa.MBFA,
    "RPA": rpa.RPA,
    "ILA": ila.ILA,
    "I-FGSM": fgsm.IFGSM,
    "PGD": fgsm.PGD,
    "MI-FGSM": fgsm.MIFGSM,
    "Logit": logit.Logit,
    "Logit-Margin": logit.LogitMargin,
}
# Alone, these stand for MIM with them, as in the authors' code. The rest stand for MI-FGSM.
PAPER_MODIFIERS: dict[str, type[Part]] = {
    "PI": PatchStep,
    "DI": ResizeAndPad,
    "TI": Smoothing,
    "AW": Warp,
}
MODIFIERS = PAPER_MODIFIERS | {
    "NI": ni.LookAhead,
    "VMI": vmi.VarianceTuning,
    "PGN": pgn.PGN,
    "MEF": mef.MEF,
    "SIM": sim.ScaleCopies,
    "Admix": admix.Admix,
    "SIA": sia.SIA,
    "BSR": bsr.BSR,
    "OPS": ops.OPS,
}
_SPELLINGS = (
    {key.upper(): [key] for key in MODIFIERS}
    | {f"{key}M": [key] for key in (*PAPER_MODIFIERS, "NI")}
    | {"PD": ["PI", "DI"], "PDM": ["PI", "DI"], "SI": ["SIM"]}
)
PRESETS = {
    preset.name: preset
    for preset in (
        Preset("strong", "OBFA-TI-AW", {"ens": 20, "num_iter": 50, "Tkern_size": 7}, 1.6 / 16),
        Preset("fast", "OBFA-TI-AW", {"ens": 3, "num_iter": 9, "Tkern_size": 7}, 4 / 16),
        Preset("best", "MBFA", {"ens": 24, "num_iter": 93, "momentum": 0.95}, 2.5 / 16, 100),
        Preset(
            "quick",
            "MBFA",
            {"ens": 3, "num_iter": 15, "smallest": 0.5, "largest": 1.2},
            3.5 / 16,
            13,
        ),
    )
}
_LONGEST_NAME = 80
ATTACKS = (
    *METHODS,
    *(
        Attack("MI-FGSM", fgsm.MIFGSM, {key: MODIFIERS[key]}).name
        for key in MODIFIERS
        if key != "AW"
    ),
    *PRESETS,
)
_PARTS = METHODS | {f"-{key}": modifier for key, modifier in MODIFIERS.items()}
# Where parts differ on a default, this has the later one's: DANAA's `scale`, not NAA's.
OPTIONS = COMMON_OPTIONS | {
    name: option for part in _PARTS.values() for name, option in part.declared.items()
}


def checked(name: str, value: Any) -> float:
    """Return the value as the option's type, or say what the option takes."""
    return find_option(name, OPTIONS).checked(name, value)


def option_help(name: str, parts: Mapping[str, type[Part]] = _PARTS) -> str:
    """Who reads an option, what it means and its defaults. `parts` may be users' own."""
    own = {key: each.declared[name] for key, each in parts.items() if name in each.declared}
    usual = OPTIONS.get(name) or next(iter(own.values()))
    defaults = {key: each.default for key, each in own.items()}
    defaults |= {key: each.defaults[name] for key, each in parts.items() if name in each.defaults}
    notes = ["max_epsilon / num_iter" if name == "alpha" else f"{usual.default:g}"]
    notes += [f"{key} {value:g}" for key, value in defaults.items() if value != usual.default]
    prefix = f"{', '.join(own)}: " if own else ""
    return f"{prefix}{usual.meaning} (default: {'; '.join(notes)})"


def _words(letters: str) -> list[str] | None:
    """The modifiers that these letters spell, if they spell nothing else."""
    for spelling, keys in _SPELLINGS.items():
        if letters.startswith(spelling) and (rest := _words(letters[len(spelling) :])) is not None:
            return keys + rest
    return None if letters else []


def parse_modifiers(letters: str) -> dict[str, type[Part]]:
    """The modifiers in `PD` or `DIMTI`, in their usual order; none if it holds anything else."""
    given = (_words(letters.upper()) if len(letters) <= _LONGEST_NAME else None) or []
    return {key: modifier for key, modifier in MODIFIERS.items() if key in given}


def _parse(name: str) -> tuple[str, dict[str, type[Part]]]:
    letters = re.sub(r"[-_+ ]", "", name.upper())
    for method in METHODS:
        rest = letters.removeprefix(method.upper().replace("-", ""))
        if rest != letters and (not rest or parse_modifiers(rest)):
            return method, parse_modifiers(rest)
    if modifiers := parse_modifiers(letters.replace("FGSM", "", 1)):
        is_papers = "FGSM" not in letters and modifiers.keys() <= PAPER_MODIFIERS.keys()
        return "MIM" if is_papers else "MI-FGSM", modifiers
    known = {each.upper(): each for each in (*ATTACKS, *(f"{key}-PD" for key in METHODS))}
    nearest = [known[each] for each in get_close_matches(name.upper(), known)] or ATTACKS
    raise SettingError(
        f"no attack {name!r}; nearest: {', '.join(nearest)} "
        f"(modifiers: -{', -'.join(MODIFIERS)}, -PD)"
    )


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
