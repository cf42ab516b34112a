"""The runs of an experiment: sources, attacks, sweeps and seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .attacks.recipes import Recipe, make_recipe
from .attacks.settings import OPTIONS, checked
from .budgets import IN_GREY_LEVELS, grey_levels, moving_recipe
from .messages import InputError, warn
from .parallel import chunks

_GRID_FACTORS = {"scale": (0, 0.5, 0.75, 1, 1.25, 1.5, 2), "lr": (0, 0.1, 0.4, 1, 4, 10)}
_OTHER_FACTORS = (0.25, 0.5, 1, 2)
_MOST_AT_ONCE = 8  # each holds a traced program


@dataclass(frozen=True)
class Variant:
    """One recipe of the grid, and the places where it is reported."""

    recipe: Recipe
    in_table: bool
    sweeps: tuple[str, ...] = ()

    @property
    def folder_name(self) -> str:
        """Names each departure from the defaults, so that equal runs share a folder."""
        options, name = self.recipe.options, self.recipe.name
        usual = make_recipe(name).options
        changed = {
            key: value for key, value in options.items() if key != "alpha" and value != usual[key]
        }
        if make_recipe(name, changed) != self.recipe:
            changed["alpha"] = options["alpha"]
        return "_".join([name, *(f"{key}={value:.12g}" for key, value in changed.items())])


def _sweep_values(text: str, recipe: Recipe) -> tuple[str, list[float]]:
    option, has_values, values = text.strip().lstrip("-").partition("=")
    checked(option, OPTIONS[option].low if option in OPTIONS else 0)  # names the nearest options
    if has_values:
        try:
            numbers = list(
                map(grey_levels if option in IN_GREY_LEVELS else float, values.split(","))
            )
        except ValueError as error:
            raise InputError(f"--sweep {text}: write numbers, as in {option}=1,2,4") from error
        return option, [checked(option, number) for number in numbers]
    limits, centre = OPTIONS[option], getattr(recipe.settings, option)
    grid = [float(f"{centre * factor:.6g}") for factor in _GRID_FACTORS.get(option, _OTHER_FACTORS)]
    grid = [round(value) | limits.odd if limits.whole else value for value in grid]
    if option == "max_epsilon":
        grid = [value for value in grid if value >= 1]
    return option, [centre, *(value for value in grid if limits.low <= value <= limits.high)]


def variants(
    attacks: Sequence[str],
    options: Mapping[str, float],
    sweeps: Sequence[str],
    seeds: Sequence[int],
) -> list[Variant]:
    """Each attack takes the options that it reads, and is swept over those that it reads."""
    found: dict[Recipe, Variant] = {}

    def add(attack: str, values: Mapping[str, float], sweep: str | None) -> None:
        for seed in seeds:
            read = moving_recipe(attack, values).options
            recipe = moving_recipe(
                attack,
                {key: value for key, value in values.items() if key in read} | {"seed": seed},
            )
            known = found.get(recipe, Variant(recipe, False))
            found[recipe] = Variant(
                recipe,
                known.in_table or not sweep,
                tuple(dict.fromkeys(known.sweeps + ((sweep,) if sweep else ()))),
            )

    for attack in attacks:
        add(attack, options, None)
    recipes = [moving_recipe(attack, options) for attack in attacks]
    if ignored := [key for key in options if not any(key in recipe.options for recipe in recipes)]:
        warn(f"these attacks all ignore --{', --'.join(ignored)}")
    for text in sweeps:
        swept = [(recipe, *_sweep_values(text, recipe)) for recipe in recipes]
        if swept[0][1] == "seed":
            raise InputError("to repeat runs with other seeds, use --seeds")
        if not any(option in recipe.options for recipe, option, _ in swept):
            raise InputError(f"--sweep {text}: none of these attacks reads {swept[0][1]}")
        for recipe, option, values in swept:
            for value in values if option in recipe.options else []:
                add(recipe.name, {**options, option: value}, option)
    return list(found.values())


def sharing_weights(grid: Sequence[Variant]) -> list[Sequence[Variant]]:
    """Group the runs that weigh the layer alike, so that it is done once for each group."""
    groups = defaultdict(list)
    for variant in grid:
        groups[variant.recipe.weights_key].append(variant)
    return [alike for group in groups.values() for alike in chunks(group, _MOST_AT_ONCE)]
