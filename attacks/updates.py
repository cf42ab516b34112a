"""From a slope to a change in the images."""

from .lazy import Tensor, np, tf
from .ops import GREY_LEVEL, NOT_COUNTED, unit_mean
from .options import Part, option
from .steps import State, Step


class Update(Part):
    """This one is MIM's: a step of length `alpha` along the momentum."""

    def update_state(self, clean: Tensor) -> State:
        return ()

    def accumulated(self, slope: Tensor, step: Step) -> Tensor:
        """Return the new momentum."""
        return step.schedule.momentum * step.momentum + unit_mean(slope)

    def change(self, direction: Tensor, step: Step, state: State) -> tuple[Tensor, State]:
        return step.budget.alpha * GREY_LEVEL * direction, state


class PatchStep(Update):
    """PIM: a longer step, whose excess over the budget spills onto neighbouring pixels."""

    amplification_factor = option(2.5, "factor on the step", 0, 1000)
    gamma = option(0.5, "share of a step passed on to neighbouring pixels", 0, 1000)
    Pkern_size = option(3, "side of the neighbourhood, in pixels", 3, 99, odd=True)

    def update_state(self, clean: Tensor) -> State:
        """The sum of all steps so far."""
        return tf.zeros_like(clean)

    def _neighbour_sum(self, images: Tensor) -> Tensor:
        side = self.Pkern_size
        kernel = np.ones((side, side, images.shape[-1], 1), np.float32)
        kernel[side // 2, side // 2] = 0
        return tf.nn.depthwise_conv2d(images, kernel, [1, 1, 1, 1], "SAME", name=NOT_COUNTED)

    def change(self, direction: Tensor, step: Step, state: State) -> tuple[Tensor, State]:
        length = self.amplification_factor * step.budget.alpha * GREY_LEVEL
        amplified = state + length * direction
        excess = tf.nn.relu(tf.abs(amplified) - step.budget.max_epsilon * GREY_LEVEL)
        spill = self.gamma * length * tf.sign(self._neighbour_sum(excess * tf.sign(amplified)))
        return length * direction + spill, amplified + spill
