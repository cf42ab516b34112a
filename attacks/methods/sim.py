"""SIM: scale invariance (Lin et al., ICLR 2020).

Each step averages over copies whose values are halved again and again.
Official settings: 5 copies, towards grey, 10 steps.

    danaa attack --attack_method SIM
"""

from ..lazy import Tensor, tf
from ..options import option
from ..transforms import Pass, WithZero
from ..views import Move


class ScaleCopies(WithZero):
    scales = option(5, "copies, each at half the last one's values", 1, 20)

    @property
    def views(self) -> int:  # type: ignore[override]
        return self.scales

    def dimmed(self, images: Tensor, copy: Tensor | int) -> Tensor:
        return self.zero + (images - self.zero) * 0.5 ** tf.cast(copy % self.scales, tf.float32)

    def draw(self, turn: Pass) -> Move:
        return lambda images: self.dimmed(images, turn.copy)
