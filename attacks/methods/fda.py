"""FDA: feature disruptive attack.

Raises the features that were under their mean across channels, and lowers the rest.
Official settings: 10 steps.

    danaa attack --attack_method FDA
"""

from ..lazy import Tensor, tf
from ..ops import image_sum
from ..task import Method, Objective, Task
from ..views import View

_FLOOR = 1e-30  # keeps the logarithm of an all-zero side finite


class FDA(Method):
    uses_labels = can_be_targeted = False

    def objective(self, task: Task) -> Objective:
        clean_features = task.clean_features()

        def disruption(images: Tensor, view: View) -> Tensor:
            clean = clean_features(view)
            is_low = tf.cast(clean < tf.reduce_mean(clean, axis=-1, keepdims=True), tf.float32)
            energy = tf.square(task.source.features(view(images)))
            low, high = image_sum(energy * is_low), image_sum(energy * (1 - is_low))
            return tf.math.log(low + _FLOOR) - tf.math.log(high + _FLOOR)

        return disruption
