"""Where the loop stands, as gradient estimators and updates see it."""

from dataclasses import dataclass
from typing import Any

from .draws import Draws
from .lazy import Tensor
from .options import Part, option
from .threat import Budget

State = Any  # a tensor, or any nest of tensors, whose shapes stay the same from step to step


class Schedule(Part):
    num_iter = option(10, "steps", 1, 100_000)
    momentum = option(1.0, "share of the momentum that a step keeps", 0, 10)
    clip_steps = option(0, "1 clips pixels to their range at every step, 0 at the end", 0, 1)
    seed = option(0, "seed of the random draws", 0, 2**32 - 1)


@dataclass(frozen=True)
class Step:
    index: Tensor
    images: Tensor  # the adversarial images before this step
    momentum: Tensor  # also before this step
    draws: Draws
    schedule: Schedule
    budget: Budget

    @property
    def stride(self) -> float:
        """`alpha` for one value, in [-1, 1] units."""
        return self.budget.per_value(self.budget.alpha, tuple(self.images.shape[1:]))

    @property
    def reach(self) -> float:
        """The same for the budget."""
        return self.budget.per_value(self.budget.max_epsilon, tuple(self.images.shape[1:]))

    def nearby(self, radius: float, sample: Tensor) -> Tensor:
        """The images with uniform noise of up to `radius` budgets in each value."""
        draws = self.draws.branch("neighbour", sample).at("noise", self.index)
        return self.images + radius * self.reach * draws.signed(self.images.shape[1:])
