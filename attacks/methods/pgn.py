"""PGN: penalising the gradient's norm (Ge et al., NeurIPS 2023).

Each neighbour's gradient is averaged with the one a step downhill from it.
Official settings: 20 neighbours within 3 budgets, 10 steps.

    danaa attack --attack_method PGN
"""

from ..estimators import Gradient, Sampling
from ..graphs import mean_of
from ..lazy import Tensor
from ..ops import unit_mean
from ..steps import State, Step


class PGN(Sampling):
    radius = 3.0

    def estimate(self, gradient: Gradient, step: Step, state: State) -> tuple[Tensor, State]:
        def balanced(sample: Tensor) -> Tensor:
            point = step.nearby(self.radius, sample)
            first = gradient(point, 2 * sample)
            return (first + gradient(point - step.stride * unit_mean(first), 2 * sample + 1)) / 2

        return mean_of(self.samples, balanced, step.images), state
