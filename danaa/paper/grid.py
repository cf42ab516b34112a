"""The runs of an experiment: sources, attacks, sweeps and seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..attack_choice import IN_GREY_LEVELS, check_equal_cost, grey_levels, number, with_options
from ..attacks.attack import Attack
from ..attacks.options import find_option
from ..attacks.registry import OPTIONS
from ..messages import InputError, warn
from ..parallel import chunks

_GRID_FACTORS = {"scale": (0, 0.5, 0.75, 1, 1.25, 1.5, 2), "lr": (0, 0.1, 0.4, 1, 4, 10)}
_OTHER_FACTORS = (0.25, 0.5, 1, 2)
_MOST_AT_ONCE = 8  # each holds a traced program


@dataclass(frozen=True)
class Variant:
    """One attack of the grid, and the places where it is reported."""

    attack: Attack
    in_table: bool
    sweeps: tuple[str, ...] = ()
    equal_cost: float | None = None

    @property
    def folder_name(self) -> str:
        """Names each departure from the defaults, so that equal runs share a folder."""
        options, name = self.attack.options, self.attack.name
        usual = self.attack.with_options({}).options
        changed = {
            key: value for key, value in options.items() if key != "alpha" and value != usual[key]
        }
        if self.attack.with_options(changed) != self.attack:
            changed["alpha"] = options["alpha"]
        threat = self.attack.threat
        words = [name, *["targeted"] * threat.targeted, *[threat.norm] * (threat.norm != "linf")]
        changed |= {"equal_cost": self.equal_cost} if self.equal_cost else {}
        return "_".join([*words, *(f"{key}={value:.12g}" for key, value in changed.items())])


def _sweep_values(option: str, values: str, attack: Attack) -> list[float]:
    limits, centre = attack.declared[option], attack.options[option]
    if values:
        try:
            numbers = list(
                map(grey_levels if option in IN_GREY_LEVELS else float, values.split(","))
            )
        except ValueError as error:
            raise InputError(
                f"--sweep {option}={values}: write numbers, as in {option}=1,2,4"
            ) from error
        return [limits.checked(option, each) for each in numbers]
    grid = [float(f"{centre * factor:.6g}") for factor in _GRID_FACTORS.get(option, _OTHER_FACTORS)]
    grid = [round(value) | limits.odd if limits.whole else value for value in grid]
    if option == "max_epsilon":
        grid = [value for value in grid if value >= 1]
    return [centre, *(value for value in grid if limits.low <= value <= limits.high)]


def variants(
    given: Sequence[Attack],
    options: Mapping[str, float],
    sweeps: Sequence[str],
    seeds: Sequence[int],
    equal_cost: float | None = None,
) -> list[Variant]:
    """Each attack takes the options that it reads, and is swept over those that it reads."""
    found: dict[Attack, Variant] = {}

    def add(attack: Attack, values: Mapping[str, float], sweep: str | None) -> None:
        for seed in seeds:
            read = {key: value for key, value in values.items() if key in attack.declared}
            variant = with_options(attack, read | {"seed": seed})
            known = found.get(variant, Variant(variant, False))
            found[variant] = Variant(
                variant,
                known.in_table or not sweep,
                tuple(dict.fromkeys(known.sweeps + ((sweep,) if sweep else ()))),
                equal_cost,
            )

    attacks: dict[str, Attack] = {}
    for attack in given:
        if attacks.setdefault(attack.name, attack).origin != attack.origin:
            raise InputError(f"two attacks are called {attack.name}; rename one, or its file")
    read = {key: each for attack in attacks.values() for key, each in attack.declared.items()}
    if ignored := [key for key in options if key not in read]:
        for key in ignored:
            find_option(key, OPTIONS | read).checked(key, number(key, options[key]))
        warn(f"these attacks all ignore --{', --'.join(ignored)}")
    for attack in attacks.values():
        add(attack, options, None)
    for text in sweeps:
        option, _, values = text.strip().lstrip("-").partition("=")
        find_option(option, OPTIONS | read)
        if option == "seed":
            raise InputError("to repeat runs with other seeds, use --seeds")
        check_equal_cost(equal_cost, [option])
        if option not in read:
            raise InputError(f"--sweep {text}: none of these attacks reads {option}")
        for attack in (each.attack for each in [*found.values()] if each.in_table):
            for value in _sweep_values(option, values, attack) if option in attack.declared else []:
                add(attack, {**options, option: value}, option)
    return list(found.values())


def sharing_weights[Key](attacks: Mapping[Key, Attack]) -> list[dict[Key, Attack]]:
    """Group the runs that weigh the layer alike, so that it is done once for each group."""
    groups = defaultdict(list)
    for key, attack in attacks.items():
        groups[attack.weights_key].append((key, attack))
    return [dict(alike) for group in groups.values() for alike in chunks(group, _MOST_AT_ONCE)]
