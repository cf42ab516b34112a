"""MEF: maximin expected flatness (Qiu et al., 2024), as TransferAttack has it.

Each neighbour is pushed along a memory of its own earlier gradients.
Settings: 20 neighbours within 2 budgets, 20 steps of a tenth of the budget, momentum 0.5.

    danaa attack --attack_method MEF
"""

from typing import ClassVar

from ..estimators import Gradient, Sampling
from ..graphs import Tensors, repeat
from ..lazy import Tensor, tf
from ..ops import unit_mean
from ..options import option
from ..steps import State, Step

_PUSH, _MEMORY = 0.15, 0.9  # The push is in budgets.


class MEF(Sampling):
    # Each neighbour's memory is as large as an image, so there can be fewer of them.
    samples = option(20, Sampling.declared["samples"].meaning, 1, 100)
    defaults: ClassVar = {"num_iter": 20, "momentum": 0.5}
    step_share = 1 / 10

    def estimator_state(self, clean: Tensor) -> State:
        return tf.zeros([self.samples, *clean.shape])

    def estimate(self, gradient: Gradient, step: Step, state: State) -> tuple[Tensor, State]:
        def visit(sample: Tensor, total: Tensor, memories: Tensor) -> Tensors:
            memory = tf.gather(memories, sample)
            found = gradient(step.nearby(self.radius, sample) + _PUSH * step.reach * memory, sample)
            memory = unit_mean(found) - _MEMORY * memory
            return total + found, tf.tensor_scatter_nd_update(memories, [[sample]], memory[None])

        total, memories = repeat(self.samples, visit, [tf.zeros_like(step.images), state])
        return total, memories
