"""NRDM: neural representation distortion.

Pushes the layer away from the clean image's. Official settings: 10 steps.

    danaa attack --attack_method NRDM
"""

from ..lazy import Tensor, tf
from ..ops import GREY_LEVEL, image_sum
from ..task import Method, Objective, Task


class NRDM(Method):
    uses_labels = can_be_targeted = False

    def start(self, task: Task) -> Tensor:
        """The distance has no gradient at the clean image itself."""
        return task.clean + task.noise(0.1 * GREY_LEVEL, "start")

    def objective(self, task: Task) -> Objective:
        clean = task.clean_features()
        # Squared: the gradient's direction is the norm's, and it is finite at zero.
        return lambda x, view: image_sum(tf.square(task.source.features(view(x)) - clean(view)))
