"""OPS: operator-perturbation stochastic optimisation (Guo et al., CVPR 2025).

Each step adds noise from a fixed pool, and sends each noisy image through chains of two to four of
31 operators. Official settings: 20 noises with 20 chains each, 10 steps.

    danaa attack --attack_method OPS --noises 10 --chains 20
"""

import math
from typing import NamedTuple

from ..graphs import where_needed
from ..lazy import Tensor, tf
from ..ops import BLACK, bilinear, resample, resized_origins
from ..options import option
from ..pieces import across, turned, whole
from ..transforms import Pass, Transform
from ..views import Move, Rearrangement


class Operator(NamedTuple):
    flip: float = -1  # the axis, if any
    shift: float = -1  # the same
    degrees: float = 0
    divisor: float = 1
    zoom_out: float = 1


OPERATORS = (
    Operator(),
    *(Operator(flip=axis) for axis in (0, 1)),
    *(Operator(shift=axis) for axis in (0, 1)),
    *(Operator(degrees=angle) for angle in (5, -5, 15, -15, 45, -45, 90, -90, 180)),
    *(Operator(divisor=divisor) for divisor in range(2, 9)),
    *(Operator(zoom_out=tenths / 10) for tenths in range(11, 30, 2)),
)
_LENGTHS, _RADII = (2, 3, 4), 6  # The radii are 0.5, 1, ..., 3 budgets.
_CHAINS = len(_LENGTHS) * len(OPERATORS)


def _matrix(operator: Operator, chances: Tensor, axis: int, size: int) -> Tensor:
    """Flip, shift, or enlarge, pad and shrink back. `chances` are for the side and each offset."""
    places, for_offset = tf.range(size, dtype=tf.float32), chances[:, 1 + axis, None]
    places = tf.where(operator.flip == axis, size - 1 - places, places)
    places = tf.where(operator.shift == axis, (places - tf.floor(for_offset * size)) % size, places)
    padded = tf.floor(size * operator.zoom_out + 1e-3)
    side = size + tf.floor(chances[:, :1] * (padded - size))
    origins = resized_origins(places, padded, size) - tf.floor(for_offset * (padded - side))
    taps = []
    for tap in tf.floor(origins), tf.floor(origins) + 1:
        weight = (1 - tf.abs(origins - tap)) * tf.cast((tap >= 0) & (tap < side), tf.float32)
        taps.append(weight[..., None] * bilinear(resized_origins(tap, size, side), size))
    return tf.add_n(taps)


def _along_axes(values: Tensor, link: Tensor, chances: Tensor) -> Tensor:
    operator = Operator(*tf.split(link, len(Operator._fields), 1))
    return resample(values, *(_matrix(operator, chances, k, values.shape[1 + k]) for k in (0, 1)))


def _turned(values: Tensor, degrees: Tensor) -> Tensor:
    axes = across(*map(whole, values.shape[1:3]))
    return turned(values, *axes, degrees[:, None, None] * (math.pi / 180), nearest=True)


class OPS(Transform):
    noises = option(20, "noisy images at each step", 1, 1000)
    chains = option(20, "chains of operators for each noisy image", 1, _CHAINS)
    step_stream, moves_weights, effort = "operators", True, ("noises", "chains")

    @property
    def views(self) -> int:  # type: ignore[override]
        """The last is the image as it is."""
        return self.noises * self.chains + 1

    def draw(self, turn: Pass) -> Move:
        noise, chain = turn.copy // self.chains % self.noises, turn.copy % self.chains
        is_changed = turn.copy < self.views - 1
        field = tf.gather(turn.step_draws.at("fields").order([_RADII * self.noises]), noise, axis=1)
        radius = tf.cast(field // self.noises + 1, tf.float32) / 2 * turn.reach
        radius = tf.where(is_changed, radius, 0)[:, None, None, None]
        taken = tf.gather(turn.step_draws.at("chains", noise).order([_CHAINS]), chain, axis=1)
        length = tf.where(is_changed, _LENGTHS[0] + taken // len(OPERATORS), 0)
        draws = turn.draws.branch("chain")
        numbers = draws.at("operators").integers(len(OPERATORS), [_LENGTHS[-1]])
        numbers *= tf.cast(tf.range(_LENGTHS[-1]) < length[:, None], tf.int32)
        links = tf.gather(tf.constant(OPERATORS, tf.float32), numbers)
        chances = draws.at("places").uniform([_LENGTHS[-1], 3])

        def moved(values: Tensor) -> Tensor:
            for link, own in zip(*(tf.unstack(x, axis=1) for x in (links, chances)), strict=True):
                flip, shift, degrees, _, zoom_out = tf.unstack(link, axis=1)
                is_along_axes = (flip >= 0) | (shift >= 0) | (zoom_out > 1)
                values = where_needed(is_along_axes, _along_axes, values, link, own)
                values = where_needed(degrees != 0, _turned, values, degrees)
            return values

        def changed(images: Tensor) -> Tensor:
            images += radius * turn.image_draws.at("field", field).signed(turn.shape)
            divisor = tf.reduce_prod(Operator(*tf.unstack(links, axis=2)).divisor, 1)
            return BLACK + moved(images - BLACK) / divisor[:, None, None, None]

        return Rearrangement(changed, moved)
