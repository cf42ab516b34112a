"""RPA: random patch attack (Zhang et al., IJCAI 2022).

FIA with another mask: random patches are dimmed, and their side cycles through 1, 3, 5 and 7.
Official settings: 60 masks, 70% kept, 10 steps.

    danaa attack --attack_method RPA
"""

from typing import ClassVar

from ..importance import Importance, follow_path
from ..lazy import Tensor, tf
from ..ops import BLACK
from ..options import option
from ..task import Task
from .fia import FIA


class RPA(FIA):
    ens, probb = 60, 0.7
    patch_sizes = option(4, "how many odd sides the patches cycle through", 1, 100)
    defaults: ClassVar = {"clip_steps": 1}

    def importance(self, task: Task) -> Importance:
        def point(k: Tensor, x: Tensor) -> Tensor:
            shape, side = x.shape[1:], 2 * (k % self.patch_sizes) + 1
            chances = task.draws.at("path", k).uniform(shape)
            for axis in (1, 2):
                chances = tf.gather(chances, tf.range(x.shape[axis]) // side, axis=axis)
            dimmed = BLACK + (x - BLACK) * task.draws.at("dimming", k).uniform(shape)
            return tf.where(chances < self.probb, x, dimmed)

        return follow_path(task, tf.identity, point)
