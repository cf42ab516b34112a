"""VMI-FGSM: variance tuning (Wang and He, CVPR 2021).

Each gradient is corrected by how the last one differed from its neighbours' mean.
Official settings: 20 neighbours within 1.5 budgets, 10 steps, against the predicted class.

    danaa attack --attack_method VMI-FGSM
"""

from typing import ClassVar

from ..estimators import Gradient, Sampling
from ..graphs import mean_of
from ..lazy import Tensor, tf
from ..steps import State, Step


class VarianceTuning(Sampling):
    radius = 1.5
    defaults: ClassVar = {"true_label": 0}

    def estimator_state(self, clean: Tensor) -> State:
        return tf.zeros_like(clean)

    def estimate(self, gradient: Gradient, step: Step, state: State) -> tuple[Tensor, State]:
        here = gradient(step.images)
        around = mean_of(self.samples, lambda k: gradient(step.nearby(self.radius, k), k), here)
        return here + state, around - here
