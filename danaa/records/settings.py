"""How a run departs from its attack's defaults."""

import math

from ..attacks.recipes import make_recipe
from ..checkpoints.catalogue import MODELS
from ..nets.architectures import ARCHITECTURES, IMAGE_SIZE
from .results import Run


def other_settings(run: Run) -> list[str]:
    """The seed is no departure."""
    usual = make_recipe(run.attack_name).options
    # The paper's step of 1.07 is 16/15, rounded.
    found = [
        f"{name} {value:g}"
        for name, value in run.options.items()
        if name != "seed"
        and not math.isclose(
            value, usual.get(name, math.nan), rel_tol=0.005 if name == "alpha" else 0
        )
    ]
    for source in run.sources:
        if model := MODELS.get(source.model):
            usual_layer = ARCHITECTURES[model.architecture].default_layer
            found += [f"layer {source.layer}"] if source.layer != usual_layer else []
    return found + ([f"image_size {run.image_size}"] if run.image_size != IMAGE_SIZE else [])
