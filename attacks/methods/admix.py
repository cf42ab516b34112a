"""Admix (Wang et al., ICCV 2021).

SIM on the image with a little of another added. The authors take the partners from the batch;
here they come from a recorded pool, so that an image does not depend on its batch.
Official settings: 3 partners at 0.2, 5 scales, 10 steps.

    danaa attack --attack_method Admix
"""

from ..lazy import tf
from ..ops import from_pixels
from ..options import SettingError, option
from ..transforms import Pass
from ..views import Move
from .sim import ScaleCopies


class Admix(ScaleCopies):
    partners = option(3, "other images that each step mixes in, one at a time", 1, 1000)
    portion = option(0.2, "factor on the other image", 0, 10)
    step_stream, needs_pool, effort = "admix", True, ("partners",)

    @property
    def views(self) -> int:  # type: ignore[override]
        return self.partners * self.scales

    def draw(self, turn: Pass) -> Move:
        if turn.pool is None:
            raise SettingError("Admix has no pool of images to mix in")
        draws = turn.step_draws.at("partner", turn.copy // self.scales)
        partner = from_pixels(tf.gather(turn.pool, draws.integers(turn.pool.shape[0], [])))
        return lambda images: self.dimmed(images + self.portion * (partner - self.zero), turn.copy)
