"""How a run departs from its attack's defaults."""

import math

from .manifest import size_of
from .results import Run


def other_settings(run: Run) -> list[str]:
    """The seed is no departure."""
    usual = run.attack.defaults if run.attack else {}
    # The paper's step of 1.07 is 16/15, rounded.
    found = [
        f"{name} {value:g}"
        for name, value in run.options.items()
        if name != "seed"
        and not math.isclose(
            value, usual.get(name, math.nan), rel_tol=0.005 if name == "alpha" else 0
        )
    ]
    found += [f"layer {each.layer}" for each in run.sources if each.layer != each.usual_layer]
    found += [f"an L2 budget of {run.terms[1]:g}"] * (run.threat.norm == "l2")
    sizes = [size_of(source.usual_size) for source in run.sources if source.usual_size]
    if sizes and run.image_size and size_of(run.image_size) != max(sizes, key=math.prod):
        found.append(f"image_size {run.image_size}")
    return found
