"""DANAA: double adversarial neuron attribution (Jin et al., ADMA 2023).

The layer is weighed along a noisy path that walks down the true class's probability.
Official settings: 30 points, noise 0.25, lr 0.0025, 15 steps.

    danaa attack --attack_method DANAA
"""

from dataclasses import replace
from typing import ClassVar

from ..importance import Importance, follow_path
from ..lazy import tf
from ..options import option
from ..task import Task
from .naa import NAA


class DANAA(NAA):
    scale = 0.25
    lr = option(0.0025, "step along the path, in [-1, 1] units", 0, 2)
    defaults: ClassVar = {"num_iter": 15}

    def importance(self, task: Task) -> Importance:
        path = follow_path(
            task,
            tf.nn.softmax,
            point=lambda k, x: x + task.noise(self.scale, "path", k),
            advance=lambda x, probe: x - self.lr * tf.sign(probe.by_image),
        )
        return replace(path, baseline=path.end if self.ens else None)
