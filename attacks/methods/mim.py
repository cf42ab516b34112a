"""MIM: the momentum iterative method, as DANAA's authors run it.

Raises the cross-entropy against the class predicted for the clean image.
Official settings: momentum 1, 10 steps.

    danaa attack --attack_method MIM
"""

from ..lazy import Tensor, tf
from ..task import Method, Objective, Task
from ..views import View


class MIM(Method):
    layers, uses_labels = 0, False

    def objective(self, task: Task) -> Objective:
        is_given = self.uses_labels or task.threat.targeted
        classes = task.labels if is_given else tf.argmax(task.source.logits(task.clean), 1)

        def cross_entropy(images: Tensor, view: View) -> Tensor:
            logits = task.source.logits(view(images))
            return -task.threat.goal.score(tf.nn.log_softmax(logits), classes)

        return cross_entropy
