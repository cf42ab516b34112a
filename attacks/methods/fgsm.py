"""MI-FGSM (Dong et al., CVPR 2018), I-FGSM (Kurakin et al., 2016) and PGD (Madry et al., 2018).

They raise the cross-entropy against the label, and clip pixels to their range at every step.
Official settings: 10 steps; for PGD, a random start and steps of a quarter of the budget.

    danaa attack --attack_method MI-FGSM
"""

from typing import ClassVar

from ..lazy import Tensor, tf
from ..options import option
from ..task import Task
from .mim import MIM


class MIFGSM(MIM):
    true_label = option(1, "1 attacks the label, 0 the class predicted for the clean image", 0, 1)
    defaults: ClassVar = {"clip_steps": 1}

    @property
    def uses_labels(self) -> bool:  # type: ignore[override]
        return bool(self.true_label)


class IFGSM(MIFGSM):
    defaults: ClassVar = {"clip_steps": 1, "momentum": 0}


class PGD(IFGSM):
    step_share = 1 / 4

    def start(self, task: Task) -> Tensor:
        noise = task.reach * task.draws.at("start").signed(task.clean.shape[1:])
        return tf.clip_by_value(task.clean + noise, -1, 1)
