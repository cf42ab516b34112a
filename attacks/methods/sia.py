"""SIA: structure invariant attack (Wang et al., ICCV 2023).

Each copy is cut into 3 x 3 blocks, and each block gets one of ten operations, at random.
Official settings: 20 copies, 10 steps. TransferAttack has only the first seven operations.

    danaa attack --attack_method SIA
"""

import math

from ..lazy import Tensor, tf
from ..ops import BLACK, GREY_LEVEL, NOT_COUNTED, bilinear, resized_origins
from ..options import option
from ..pieces import Pieces, cut
from ..transforms import COPIES, Pass, Transform
from ..views import Move, Rearrangement

# Each of the first two pairs is for rows, then columns.
SHIFT, FLIP, HALF_TURN, DIM, NOISE, SHRINK, LOW_PASS, DROP = 0, 2, 4, 5, 6, 7, 8, 9
_NOISE, _SHRUNK, _CUT_OFF, _DROPPED = 16 * GREY_LEVEL, 0.8, 0.4, 0.1


def _shares(chances: Tensor, size: int) -> Tensor:
    """The lengths between two different cuts."""
    first = 1 + tf.floor(chances[:, 0] * (size - 1))
    second = 1 + tf.floor(chances[:, 1] * (size - 2))
    second += tf.cast(second >= first, tf.float32)
    low, high = tf.minimum(first, second), tf.maximum(first, second)
    return tf.stack([low, high - low, size - high], 1)


def _filters(pieces: Pieces) -> dict[int, Tensor]:
    """Matrices that shrink and enlarge each piece, and that drop its highest frequencies."""
    _, start, length, offset = pieces
    size, small = start.shape[1], tf.floor(length * _SHRUNK + 1e-3) + 1
    down = bilinear(start + resized_origins(offset, length, small), size)
    up = bilinear(start + resized_origins(offset, small, length), size)
    is_kept = offset < length - tf.floor(length * _CUT_OFF + 1e-3)
    scale = tf.sqrt(tf.where(offset == 0, 1.0, 2.0) / length) * tf.cast(is_kept, tf.float32)
    waves = scale[..., None] * tf.cos(
        math.pi * (offset / length)[..., None] * (offset[:, None] + 0.5)
    )
    waves *= tf.cast(start[..., None] == start[:, None], tf.float32)
    return {SHRINK: up @ down, LOW_PASS: tf.matmul(waves, waves, transpose_a=True)}


def _along_rows(
    values: Tensor, axes: list[Pieces], axis: int, chosen: Tensor, amounts: Tensor, filtered: bool
) -> Tensor:
    """What the operations do along one axis, which has been brought to the front."""
    (number, start, length, offset), others = axes[axis], axes[1 - axis].number
    filters, bands = _filters(axes[axis]) if filtered else {}, []
    for band in range(3):
        kind, amount = (
            tf.gather(each[..., band], tf.cast(number, tf.int32), batch_dims=1)
            for each in (chosen, amounts)
        )
        origin = tf.where(
            kind == SHIFT + axis, (offset - tf.floor(amount * length)) % length, offset
        )
        origin = tf.where((kind == FLIP + axis) | (kind == HALF_TURN), length - 1 - offset, origin)
        matrix = tf.one_hot(tf.cast(start + origin, tf.int32), values.shape[1])
        for operation, replacement in filters.items():
            matrix = tf.where((kind == operation)[..., None], replacement, matrix)
        inside = tf.repeat(tf.cast(others == band, tf.float32), values.shape[3], 1)[:, None]
        bands.append(matrix @ tf.reshape(values, [*values.shape[:2], -1]) * inside)
    return tf.reshape(tf.add_n(bands), values.shape)


class SIA(Transform):
    copies = COPIES
    operations = option(10, "how many of the ten operations a block may get", 1, 10)
    step_stream, moves_weights, effort = "block operations", True, ("copies",)

    @property
    def views(self) -> int:  # type: ignore[override]
        return self.copies

    def draw(self, turn: Pass) -> Move:
        draws = turn.draws.branch("blocks")
        chances, amounts = draws.at("cuts").uniform([2, 2]), draws.at("amounts").uniform([3, 3])
        chosen = draws.at("operations").integers(self.operations, [3, 3])

        def axes_of(values: Tensor) -> list[Pieces]:
            return [cut(_shares(chances[:, k], turn.shape[k]), values.shape[1 + k]) for k in (0, 1)]

        def moved(values: Tensor, filtered: bool = False) -> Tensor:
            axes, blocks = axes_of(values), (chosen, amounts)
            with tf.name_scope(NOT_COUNTED):
                for axis in (0, 1):
                    values = _along_rows(values, axes, axis, *blocks, filtered)
                    values = tf.transpose(values, [0, 2, 1, 3])
                    blocks = tf.nest.map_structure(tf.linalg.matrix_transpose, blocks)
            return values

        def changed(images: Tensor) -> Tensor:
            def by_pixel(of_blocks: Tensor) -> Tensor:
                for axis, pieces in enumerate(axes_of(images), 1):
                    numbers = tf.cast(pieces.number, tf.int32)
                    of_blocks = tf.gather(of_blocks, numbers, axis=axis, batch_dims=1)
                return of_blocks

            is_kept = draws.at("channels").uniform([3, 3, turn.shape[2]]) >= _DROPPED
            kind = chosen[..., None] + tf.zeros_like(is_kept, tf.int32)
            gain = tf.where(kind == DROP, tf.cast(is_kept, tf.float32) / (1 - _DROPPED), 1.0)
            gain = tf.where(kind == DIM, amounts[..., None], gain)
            images = BLACK + by_pixel(gain) * (moved(images, self.operations > SHRINK) - BLACK)
            noisy = tf.clip_by_value(images + _NOISE * draws.at("noise").signed(turn.shape), -1, 1)
            return tf.where(by_pixel(kind) == NOISE, noisy, images)

        return Rearrangement(changed, moved)
