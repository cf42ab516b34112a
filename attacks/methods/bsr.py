"""BSR: block shuffle and rotation (Wang et al., CVPR 2024).

Official settings: 20 copies of 2 x 2 blocks, whose cuts and order stay the same at every step, each
block turned by about 0.2 radians. `strips` gives TransferAttack's form, which has 3.

    danaa attack --attack_method BSR
"""

import math
from collections.abc import Callable

from ..lazy import Tensor, tf
from ..options import option
from ..pieces import Pieces, across, cut, turned
from ..transforms import COPIES, Pass, WithZero
from ..views import Move, Rearrangement

Layout = tuple[Pieces, Pieces, Tensor]  # rows, columns and angles, for each place
_DEVIATION, _WITHIN_TWO, _STRIP_ANGLE = 0.2, math.erf(math.sqrt(2)), math.radians(24)


def _of(values: Tensor, pieces: Pieces) -> Tensor:
    return tf.gather(values, tf.cast(pieces.number, tf.int32), batch_dims=1)


def _blocks(turn: Pass) -> Callable[[int, int], Layout]:
    fixed = turn.image_draws.branch("copy", turn.copy)
    shares, order = 1 - fixed.at("cuts").uniform([2, 2]), fixed.at("order").order([2, 2])
    # This is a normal distribution, cut off at two deviations.
    angles = _DEVIATION * math.sqrt(2) * tf.math.erfinv(_WITHIN_TWO * turn.draws.signed([2, 2]))

    def layout(*sides: int) -> Layout:
        rows, columns = (cut(shares[:, axis], sides[axis], order[:, axis]) for axis in (0, 1))
        by_column = _of(tf.transpose(_of(angles, rows), [0, 2, 1]), columns)
        return *across(rows, columns), tf.transpose(by_column, [0, 2, 1])

    return layout


def _strips(turn: Pass, count: int) -> Callable[[int, int], Layout]:
    """Strips are shuffled and turned, and then each one's parts are shuffled."""
    draws, shape = turn.draws.branch("strips"), [1 + count, count]
    shares, order = 1 + draws.at("cuts").uniform(shape), draws.at("order").order(shape)
    angles = _STRIP_ANGLE * draws.at("angles").signed([count])
    are_rows = draws.at("axis").uniform([1, 1]) < 0.5

    def lying(height: int, width: int) -> list[Tensor]:
        rows = cut(shares[:, 0], height, order[:, 0])
        parts = cut(shares[:, 1:], width, order[:, 1:])
        offset = _of(parts.start + parts.offset, rows)
        fields = (
            *(x[:, :, None] for x in rows),
            0.0,
            0.0,
            width,
            offset,
            _of(angles, rows)[..., None],
        )
        return [field + tf.zeros_like(offset) for field in fields]

    def layout(height: int, width: int) -> Layout:
        standing = [tf.transpose(field, [0, 2, 1]) for field in lying(width, height)]
        pairs = zip(lying(height, width), standing[4:8] + standing[:4] + standing[8:], strict=True)
        fields = [tf.where(are_rows, *pair) for pair in pairs]
        return Pieces(*fields[:4]), Pieces(*fields[4:8]), fields[8]

    return layout


class BSR(WithZero):
    copies = COPIES
    strips = option(0, "strips, as in TransferAttack; 0 takes the authors' blocks", 0, 16)
    step_stream, moves_weights, effort = "shuffle and turn", True, ("copies",)

    @property
    def views(self) -> int:  # type: ignore[override]
        return self.copies

    def draw(self, turn: Pass) -> Move:
        layout = _strips(turn, self.strips) if self.strips else _blocks(turn)

        def move(values: Tensor) -> Tensor:
            return turned(values, *layout(*values.shape[1:3]))

        return Rearrangement(lambda images: self.zero + move(images - self.zero), move)
