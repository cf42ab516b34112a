"""FIA: feature importance-aware attack.

The layer is weighed on copies of the image with random values blacked out.
Official settings: 30 copies, 90% kept, 10 steps.

    danaa attack --attack_method FIA
"""

from ..importance import Importance, Weighing, follow_path
from ..lazy import Tensor, tf
from ..ops import BLACK
from ..options import option
from ..task import Task


class FIA(Weighing):
    probb = option(0.9, "probability that a value is kept, not blacked out", 0, 1)

    def importance(self, task: Task) -> Importance:
        def point(k: Tensor, x: Tensor) -> Tensor:
            return tf.where(task.draws.at("path", k).uniform(x.shape[1:]) < self.probb, x, BLACK)

        return follow_path(task, tf.identity, point)
