"""NI-FGSM: Nesterov's iterative method (Lin et al., ICLR 2020).

The gradient is taken where the momentum, not its sign, would carry the image.
Official settings: 10 steps, against the predicted class.

    danaa attack --attack_method NI-FGSM
"""

from typing import ClassVar

from ..estimators import Estimator, Gradient
from ..lazy import Tensor
from ..steps import State, Step


class LookAhead(Estimator):
    defaults: ClassVar = {"true_label": 0}

    def estimate(self, gradient: Gradient, step: Step, state: State) -> tuple[Tensor, State]:
        return gradient(step.images + step.stride * step.schedule.momentum * step.momentum), state
