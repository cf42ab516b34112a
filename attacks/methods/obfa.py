"""OBFA: BFA with one backward pass at each point, the base of both presets.

The direction lowers the true class's logit instead of raising the loss, so the pass that weighs
the layer also gives the next point.

    danaa attack --attack_method OBFA
"""

from ..importance import Probe
from ..lazy import Tensor
from ..task import Task
from .bfa import BFA


class OBFA(BFA):
    def uphill(self, task: Task, probe: Probe) -> Tensor:
        return -probe.by_image
