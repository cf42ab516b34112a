"""Where the loop stands, as gradient estimators and updates see it."""

from dataclasses import dataclass
from typing import Any

from .draws import Draws
from .lazy import Tensor
from .options import Part, option
from .threat import LInfinity

State = Any  # a tensor, or any nest of tensors, whose shapes stay the same from step to step


class Schedule(Part):
    num_iter = option(10, "steps", 1, 100_000)
    alpha = option(0.0, "step size, in grey levels", 0, 255)  # `Attack` works out its default
    momentum = option(1.0, "share of the momentum that a step keeps", 0, 10)
    seed = option(0, "seed of the random draws", 0, 2**32 - 1)


@dataclass(frozen=True)
class Step:
    index: Tensor
    images: Tensor  # the adversarial images before this step
    momentum: Tensor  # also before this step
    draws: Draws
    schedule: Schedule
    budget: LInfinity
