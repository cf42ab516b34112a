"""How much convolution an attack needs, for estimates and benchmarks.

Each figure is for one image, given a forward pass to the logits and to the layer. A backward pass
costs the same.
"""

from ..attacks.recipes import Recipe


def weighing_flops(recipe: Recipe, whole: float, to_layer: float) -> float:
    if "ens" not in recipe.options:
        return 0
    points, back_to_layer = recipe.settings.ens, whole - to_layer
    if points == 0:
        return whole + back_to_layer
    path = {
        "DANAA": points * 2 * whole,
        "OBFA": (points + 1) * 2 * whole,
        "BFA": (points + 1) * (2 * whole + back_to_layer),
    }
    return path.get(recipe.method_name, points * (whole + back_to_layer))


def stepping_flops(recipe: Recipe, whole: float, to_layer: float) -> float:
    steps = recipe.settings.num_iter
    if not recipe.method.uses_layer:
        return whole + 2 * steps * whole
    redrawn = "DI" in recipe.modifiers or "AW" in recipe.modifiers
    clean_passes = 0 if "ens" in recipe.options else steps if redrawn else 1
    return (2 * steps + clean_passes) * to_layer


def attack_flops(recipe: Recipe, whole: float, to_layer: float) -> float:
    return weighing_flops(recipe, whole, to_layer) + stepping_flops(recipe, whole, to_layer)
