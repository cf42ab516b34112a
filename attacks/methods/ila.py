"""ILA: intermediate level attack (Huang et al., ICCV 2019).

I-FGSM finds a change in the layer. The attack starts again, and goes as far that way as it can.
Official settings: 10 steps of 4/15 of the budget, then 10 of a third, with no momentum.

    danaa attack --attack_method ILA
"""

from dataclasses import replace
from typing import ClassVar

from ..attack import Attack
from ..importance import lowering
from ..loop import climb
from ..options import option
from ..task import Method, Objective, Task
from .fgsm import MIFGSM


class ILA(Method):
    base_iter = option(10, "steps of the first attack", 1, 100_000)
    base_step = option(4 / 15, "their size, as a share of the budget", 0.001, 1)
    base_momentum = option(0.0, "their momentum", 0, 10)
    defaults: ClassVar = {"clip_steps": 1, "momentum": 0}
    step_share, effort = 1 / 3, ("base_iter",)

    def objective(self, task: Task) -> Objective:
        options = {
            "max_epsilon": task.settings.max_epsilon,
            "alpha": self.base_step * task.settings.max_epsilon,
            "num_iter": self.base_iter,
            "momentum": self.base_momentum,
        }
        base = Attack("MI-FGSM", MIFGSM, {}, given=options, threat=task.threat)
        found = climb(base, [replace(task, transforms=())]).images
        return lowering(task, [task.source.features(task.clean) - task.source.features(found)])
