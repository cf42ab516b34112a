"""Logit (Zhao et al., NeurIPS 2021) and Logit-Margin (Weng et al., 2023), for targeted attacks.

Their losses do not fade once the target leads, so many steps go on helping.
Official settings: 300 steps of an eighth of the budget, with DIM and a 5 x 5 Gaussian.

    danaa attack --attack_method Logit --targeted
"""

from typing import ClassVar

from ..estimators import Smoothing
from ..lazy import Tensor, tf
from ..options import option
from ..steps import Step
from ..task import Method, Objective, Task
from ..transforms import ResizeAndPad
from ..updates import Update
from ..views import View


class _LongAttack(Method, ResizeAndPad, Smoothing):
    layers, Tkern_size, step_share = 0, 5, 1 / 8
    defaults: ClassVar = {"num_iter": 300, "clip_steps": 1}


class Logit(_LongAttack, Update):
    def objective(self, task: Task) -> Objective:
        return lambda images, view: -task.true_class(task.source.logits(view(images)))

    def accumulated(self, slope: Tensor, step: Step) -> Tensor:
        """The authors do not normalise it."""
        return step.schedule.momentum * step.momentum + tf.where(tf.math.is_finite(slope), slope, 0)


class LogitMargin(_LongAttack):
    temperature = option(0.0, "divides the logits; 0 takes the lead of the largest", 0, 1000)

    def objective(self, task: Task) -> Objective:
        def cross_entropy(images: Tensor, view: View) -> Tensor:
            logits = task.source.logits(view(images))
            first, second = tf.split(tf.stop_gradient(tf.math.top_k(logits, 2).values), 2, 1)
            # Logits in bfloat16 often tie.
            scaled = logits / (self.temperature or tf.maximum(first - second, 1e-3))
            return -task.true_class(tf.nn.log_softmax(scaled))

        return cross_entropy
