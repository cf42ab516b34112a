"""Cutting an axis into pieces, and reading a grid at turned places. Shapes stay static."""

from typing import NamedTuple

from .lazy import Tensor, tf

_HALF = 0.501  # A turn of 45 degrees puts places midway, where rounding errors would decide.


class Pieces(NamedTuple):
    """For each image and each place on an axis, the piece that it shows. All are float32."""

    number: Tensor
    start: Tensor  # of the piece, before any shuffle
    length: Tensor
    offset: Tensor  # of the place within the piece


def cut(shares: Tensor, size: int, order: Tensor | None = None) -> Pieces:
    """Lengths follow `shares`, and the pieces are laid down in `order`, both [..., pieces]."""

    def at(values: Tensor, indices: Tensor) -> Tensor:
        return tf.gather(values, indices, batch_dims=len(shares.shape) - 1)

    if order is None:
        order = tf.broadcast_to(tf.range(shares.shape[-1]), shares.shape)
    ends = tf.round(tf.cumsum(shares, -1) / tf.reduce_sum(shares, -1, keepdims=True) * size)
    lengths = ends - tf.concat([tf.zeros_like(ends[..., :1]), ends[..., :-1]], -1)
    places, laid = tf.range(size, dtype=tf.float32), tf.cumsum(at(lengths, order), -1)
    slot = tf.reduce_sum(tf.cast(places[:, None] >= laid[..., None, :], tf.int32), -1)
    number = at(order, slot)
    length = at(lengths, number)
    offset = places - at(laid, slot) + length
    return Pieces(tf.cast(number, tf.float32), at(ends, number) - length, length, offset)


def whole(size: int) -> Pieces:
    """An axis as one piece, for any image."""
    offset = tf.range(size, dtype=tf.float32)[None]
    return Pieces(0 * offset, 0 * offset, 0 * offset + size, offset)


def across(rows: Pieces, columns: Pieces) -> tuple[Pieces, Pieces]:
    """Two axes' pieces, shaped to broadcast to [images, rows, columns]."""
    return Pieces(*(x[:, :, None] for x in rows)), Pieces(*(x[:, None] for x in columns))


def turned(
    values: Tensor, rows: Pieces, columns: Pieces, angle: Tensor, nearest: bool = False
) -> Tensor:
    """Turn each block about its centre, by radians. What lies outside the block reads as 0."""
    (_, height, width, channels), shape = values.shape, tf.shape(values)
    down, right = (axis.offset - (axis.length - 1) / 2 for axis in (rows, columns))
    y = tf.cos(angle) * down + tf.sin(angle) * right + (rows.length - 1) / 2
    x = tf.cos(angle) * right - tf.sin(angle) * down + (columns.length - 1) / 2

    def taps(origin: Tensor, axis: Pieces) -> list[tuple[Tensor, Tensor]]:
        """Each is a place on the axis, and its weight."""
        low = tf.floor(origin + _HALF) if nearest else tf.floor(origin)
        found = [(low, 1.0)] if nearest else [(low, 1 + low - origin), (low + 1, origin - low)]
        inside = [tf.clip_by_value(place, 0, axis.length - 1) for place, _ in found]
        return [
            (tf.cast(axis.start + kept, tf.int32), weight * tf.cast(kept == place, tf.float32))
            for kept, (place, weight) in zip(inside, found, strict=True)
        ]

    first_row, across_taps = tf.range(shape[0])[:, None, None] * height, taps(x, columns)
    corners = [
        ((first_row + row) * width + column, row_weight * column_weight)
        for row, row_weight in taps(y, rows)
        for column, column_weight in across_taps
    ]
    places, weights = (tf.reshape(each, [len(corners), -1]) for each in zip(*corners, strict=True))
    read = tf.gather(tf.reshape(values, [-1, channels]), places) * weights[..., None]
    return tf.reshape(tf.reduce_sum(read, 0), [-1, height, width, channels])
