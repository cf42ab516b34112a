"""BFA (github.com/tlemangen/BFA).

The layer is weighed at points a fixed distance from the image, each in the direction that raised
the loss at the point before. Official settings: 30 points, distance 56, 10 steps.

    danaa attack --attack_method BFA
"""

from ..importance import Importance, Probe, Weighing, follow_path
from ..lazy import Tensor, tf
from ..ops import gradients, unit
from ..options import option
from ..sizes import in_proportion
from ..task import Task


class BFA(Weighing):
    eta = option(
        56.0,
        "L2 distance of each point from the image, in [-1, 1] units",
        0,
        10_000,
        fit=in_proportion,
    )

    def uphill(self, task: Task, probe: Probe) -> Tensor:
        """The direction from the image to the next point."""
        return gradients(-task.true_class(tf.nn.log_softmax(probe.logits)), probe.point)[0]

    def importance(self, task: Task) -> Importance:
        def advance(_: Tensor, probe: Probe) -> Tensor:
            return task.clean + self.eta * unit(self.uphill(task, probe))

        return follow_path(task, tf.identity, lambda k, x: x, advance, lead_in=1)
