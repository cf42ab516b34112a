"""Arithmetic that treats each image of a batch on its own."""

from collections.abc import Callable

from .lazy import Tensor, tf

GREY_LEVEL = 2 / 255  # in [-1, 1] units
BLACK = -1.0
# Names products that only move or blur pixels. A cost leaves them out, since a gather would do.
NOT_COUNTED = "not_counted"
_FEW_CHANNELS = 8


def from_pixels(pixels: Tensor) -> Tensor:
    return tf.cast(pixels, tf.float32) / 127.5 - 1


def within_image(values: Tensor) -> list[int]:
    """Every axis but the batch's."""
    return list(range(1, len(values.shape)))


def image_sum(values: Tensor) -> Tensor:
    return tf.reduce_sum(values, within_image(values))


def _normalised(values: Tensor, norm: Callable[..., Tensor]) -> Tensor:
    values = tf.where(tf.math.is_finite(values), values, 0.0)
    axes = within_image(values)
    # A confident model's gradients are so small that their squares underflow.
    values = tf.math.divide_no_nan(values, tf.reduce_max(tf.abs(values), axes, keepdims=True))
    return tf.math.divide_no_nan(values, norm(tf.abs(values), axes, keepdims=True))


def unit(values: Tensor) -> Tensor:
    """Scale to an L2 norm of 1. Zero stays zero."""
    return _normalised(
        values,
        lambda sizes, *args, **kwargs: tf.sqrt(tf.reduce_sum(sizes * sizes, *args, **kwargs)),
    )


def unit_mean(values: Tensor) -> Tensor:
    """Scale to a mean magnitude of 1. Zero stays zero."""
    return _normalised(values, tf.reduce_mean)


def gradients(value: Tensor, *inputs: Tensor) -> list[Tensor]:
    """Differentiate each image's `value`, in one backward pass, and return float32."""
    found = tf.gradients(value, list(inputs), unconnected_gradients="zero")
    return [tf.cast(gradient, tf.float32) for gradient in found]


def resample(values: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Apply each image's [output, input] matrices to the rows and columns of NHWC values."""
    (_, old_height, width, channels), height = values.shape, rows.shape[1]
    with tf.name_scope(NOT_COUNTED):
        values = rows @ tf.reshape(values, [-1, old_height, width * channels])
        values = tf.reshape(values, [-1, height, width, channels])
        if channels > _FEW_CHANNELS:
            return columns[:, None] @ values
        # Products with so few columns would be slow, so the rows join them.
        values = columns @ tf.reshape(
            tf.transpose(values, [0, 2, 1, 3]), [-1, width, height * channels]
        )
        return tf.transpose(
            tf.reshape(values, [-1, columns.shape[1], height, channels]), [0, 2, 1, 3]
        )


def bilinear(origins: Tensor, size: int, width: float = 1) -> Tensor:
    """The [images, output, input] matrix that reads each output at its origin; 0 outside.

    A triangle of greater `width` covers every input when it shrinks.
    """
    distance = tf.abs(origins[:, :, None] - tf.range(size, dtype=tf.float32))
    return tf.nn.relu(1 - distance) if width == 1 else tf.nn.relu(width - distance) / width**2


def resized_origins(places: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """Where the places of a resized axis lie on the old one, as PyTorch has it."""
    return tf.clip_by_value((places + 0.5) * old / new - 0.5, 0, old - 1)
