"""NAA: neuron attribution-based attack (Zhang et al., CVPR 2022).

The layer is weighed along the straight line from the noisy image to black.
Official settings: 30 points, noise 0.2, 10 steps.

    danaa attack --attack_method NAA
"""

from dataclasses import replace

from ..importance import Importance, Weighing, follow_path
from ..lazy import Tensor, tf
from ..ops import BLACK
from ..options import option
from ..task import Task


class NAA(Weighing):
    scale = option(0.2, "deviation of the noise on the path, in [-1, 1] units", 0, 10)

    def importance(self, task: Task) -> Importance:
        def point(k: Tensor, x: Tensor) -> Tensor:
            darkness = tf.cast(k, tf.float32) / self.ens
            return (x + task.noise(self.scale, "path", k)) * (1 - darkness) + darkness * BLACK

        path = follow_path(task, tf.nn.softmax, point)
        return replace(path, baseline=tf.fill(task.clean.shape, BLACK))
