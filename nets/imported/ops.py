"""Each kind of step as TensorFlow ops. `lowering.py` says which ATen ops become which steps."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from ..blueprint import ANY_SIZE, SIDE_MULTIPLE
from . import windows
from .builder import Builder, Operand, in_order
from .exported import Step
from .layouts import CHANNELS_LAST, Order, Value, sizes

Function = Callable[..., tf.Tensor]


def _hardsigmoid(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu6(x + 3) / 6


def _gelu(x: tf.Tensor, approximate: bool) -> tf.Tensor:
    """`tf.nn.gelu` takes two to seven times as long on a CPU, in its `erfc` or its `pow`."""
    wide = tf.cast(x, tf.float32)
    if approximate:
        gate = tf.sigmoid(math.sqrt(8 / math.pi) * wide * (1 + 0.044715 * tf.square(wide)))
    else:
        gate = 0.5 + 0.5 * tf.math.erf(wide * math.sqrt(0.5))
    return x * tf.cast(gate, x.dtype)


def _comparison(compare: Function) -> Function:
    """Truth values are held as 0 and 1."""
    return lambda x, y: tf.cast(compare(x, y), x.dtype)


# A backward pass keeps a whole value for each of these.
ACTIVATIONS: dict[str, Function] = {
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "leaky_relu": tf.nn.leaky_relu,
    "gelu": _gelu,
    "sigmoid": tf.sigmoid,
    "tanh": tf.tanh,
    "softplus": tf.nn.softplus,
    "silu": lambda x: x * tf.sigmoid(x),
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: x * _hardsigmoid(x),
}
_ELEMENTWISE: dict[str, Function] = {
    **ACTIVATIONS,
    **{name: getattr(tf.math, name) for name in ("exp", "log", "sqrt", "rsqrt", "abs", "erf")},
    **{name: getattr(tf.math, name) for name in ("sin", "cos", "pow", "maximum", "minimum")},
    "neg": tf.negative,
    "add": tf.add,
    "sub": tf.subtract,
    "mul": tf.multiply,
    "div": tf.divide,
    "detach": tf.stop_gradient,
    "where": lambda condition, x, y: tf.where(tf.not_equal(condition, 0), x, y),
    "gt": _comparison(tf.greater),
    "ge": _comparison(tf.greater_equal),
    "lt": _comparison(tf.less),
    "le": _comparison(tf.less_equal),
    "eq": _comparison(tf.equal),
    "ne": _comparison(tf.not_equal),
}


def _shared_order(step: Step, *operands: Operand) -> Order:
    """The largest operand's, so that only smaller ones are moved."""
    values = [x for x in operands if isinstance(x, Value) and len(x.shape) == len(step.shape)]
    if not values:
        return tuple(range(len(step.shape)))
    return max(values, key=lambda x: abs(math.prod(x.shape))).order


def _channel_vector(operand: Operand, step: Step, order: Order) -> np.ndarray | None:
    """The constant as a vector, if it has just one value for each place on the last axis."""
    if isinstance(operand, Value) or len(order) < 2:
        return None
    array = in_order(operand, order)
    return array.ravel() if array.size == array.shape[-1] == step.shape[order[-1]] else None


def _elementwise(build: Builder, step: Step, *operands: Operand) -> Value:
    order = _shared_order(step, *operands)
    keeps_shape = step.op in ("add", "mul") and operands[0].shape == step.shape
    if keeps_shape and (vector := _channel_vector(operands[1], step, order)) is not None:
        # These are the forms that TensorFlow's fusions and our rewrites look for.
        function = tf.nn.bias_add if step.op == "add" else tf.multiply
        result = function(build.arranged(operands[0], order), build.weight(vector))
        return Value(result, step.shape, order)
    tensors = [
        build.weight(x) if isinstance(x, np.ndarray) and not x.ndim else build.arranged(x, order)
        for x in operands
    ]
    return Value(_ELEMENTWISE[step.op](*tensors, **step.options), step.shape, order)


def _images(build: Builder, step: Step, scale: np.ndarray, offset: np.ndarray) -> Value:
    """Normalise in float32, and by runs of pixels, as broadcasting over three channels is slow."""
    _, channels, height, width = step.shape
    run = math.gcd(height * width, SIDE_MULTIPLE**2)
    images = build.blueprint.images
    if (scale != 1).any() or offset.any():
        factors, terms = (build.weight(np.tile(x, run), "float32") for x in (scale, offset))
        with tf.name_scope(ANY_SIZE):
            runs = tf.reshape(images, [-1, run * channels]) * factors
            images = tf.reshape(tf.nn.bias_add(runs, terms), tf.shape(images))
    return Value(tf.cast(images, build.dtype), step.shape, CHANNELS_LAST)


def _batch_norm(build: Builder, step: Step, x: Value, scale: Operand, shift: Operand) -> Value:
    scaled = _elementwise(build, Step("mul", (), step.shape), x, scale)
    return _elementwise(build, Step("add", (), step.shape), scaled, shift)


def _positions(step: Step, x: Value, option: str) -> list[int]:
    """Where the axes that an option names lie in the tensor."""
    return [x.order.index(axis) for axis in step.integers(option)]


def _standardise(build: Builder, step: Step, x: Value) -> Value:
    """In float32, since bfloat16 would lose a small deviation around a large mean."""
    axes, values = _positions(step, x, "axes"), tf.cast(x.tensor, tf.float32)
    centred = values - tf.reduce_mean(values, axes, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axes, keepdims=True)
    standard = centred * tf.math.rsqrt(variance + step.options["eps"])
    return Value(tf.cast(standard, build.dtype), step.shape, x.order)


def _reduce(function: Function, build: Builder, step: Step, x: Value) -> Value:
    kept = tuple(1 if axis in step.integers("axes") else side for axis, side in enumerate(x.shape))
    result = function(x.tensor, _positions(step, x, "axes"), keepdims=True)
    return Value(result, kept, x.order).reshaped(step.shape)


def _softmax(function: Function, build: Builder, step: Step, x: Value) -> Value:
    order = x.with_last(*step.integers("axis"))
    return Value(function(x.arranged(order)), step.shape, order)


def _linear(
    build: Builder, step: Step, x: Operand, weight: Operand, bias: Operand | None = None
) -> Value:
    x = build.value(x)
    order = x.with_last(len(x.shape) - 1)
    result = tf.reshape(x.arranged(order), [-1, x.shape[-1]]) @ build.arranged(weight, (1, 0))
    if bias is not None:
        result = tf.nn.bias_add(result, build.value(bias).tensor)
    return Value(tf.reshape(result, sizes(step.shape, order)), step.shape, order)


def _matmul(build: Builder, step: Step, *operands: Operand) -> Value:
    order = tuple(range(len(step.shape)))
    flipped = (*order[:-2], order[-1], order[-2])
    # The product can read a transposed matrix as it lies.
    flips = [isinstance(x, Value) and x.order[-1] == len(x.shape) - 2 for x in operands]
    x, y = (
        build.arranged(x, flipped if flip else order)
        for x, flip in zip(operands, flips, strict=True)
    )
    return Value(tf.matmul(x, y, adjoint_a=flips[0], adjoint_b=flips[1]), step.shape, order)


def _expand(build: Builder, step: Step, x: Value) -> Value:
    x = x.reshaped((1,) * (len(step.shape) - len(x.shape)) + x.shape)
    if x.shape == step.shape:
        return x
    copies = tuple(1 if old == new else new for old, new in zip(x.shape, step.shape, strict=True))
    return Value(tf.tile(x.tensor, build.sizes(copies, x.order)), step.shape, x.order)


def _for_each_image(build: Builder, step: Step, constant: np.ndarray) -> Value:
    once, copies = build.value(constant), tuple(-1 if side < 0 else 1 for side in step.shape)
    return Value(tf.tile(once.tensor, build.sizes(copies, once.order)), step.shape, once.order)


def _slice(build: Builder, step: Step, x: Value) -> Value:
    (axis,) = _positions(step, x, "axis")
    part = x.tensor[(slice(None),) * axis + (slice(*step.integers("span")),)]
    return Value(part, step.shape, x.order)


def _piece(build: Builder, step: Step, x: Value) -> Value:
    (axis,), lengths = _positions(step, x, "axis"), step.integers("sizes")
    if (key := (x.tensor.name, axis, lengths)) not in build.splits:
        build.splits[key] = tf.split(x.tensor, list(lengths), axis)
    return Value(build.splits[key][step.integers("index")[0]], step.shape, x.order)


def _take(build: Builder, step: Step, x: Value, indices: np.ndarray) -> Value:
    (axis,) = _positions(step, x, "axis")
    return Value(tf.gather(x.tensor, indices.ravel(), axis=axis), step.shape, x.order)


def _concat(build: Builder, step: Step, *parts: Operand) -> Value:
    order = _shared_order(step, *parts)
    tensors = [build.arranged(part, order) for part in parts]
    return Value(tf.concat(tensors, order.index(*step.integers("axis"))), step.shape, order)


def _pad(build: Builder, step: Step, x: Value) -> Value:
    margins = [[step.integers(side)[axis] for side in ("before", "after")] for axis in x.order]
    padded = tf.pad(x.tensor, margins, constant_values=step.options["value"])
    return Value(padded, step.shape, x.order)


OPS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    "images": _images,
    "batch_norm": _batch_norm,
    "standardise": _standardise,
    "mean": partial(_reduce, tf.reduce_mean),
    "sum": partial(_reduce, tf.reduce_sum),
    "amax": partial(_reduce, tf.reduce_max),
    "amin": partial(_reduce, tf.reduce_min),
    "softmax": partial(_softmax, tf.nn.softmax),
    "log_softmax": partial(_softmax, tf.nn.log_softmax),
    "linear": _linear,
    "matmul": _matmul,
    "conv": windows.conv,
    "max_pool": windows.max_pool,
    "avg_pool": windows.avg_pool,
    "reshape": lambda build, step, x: x.reshaped(step.shape),
    "permute": lambda build, step, x: x.permuted(step.integers("axes")),
    "expand": _expand,
    "for_each_image": _for_each_image,
    "slice": _slice,
    "piece": _piece,
    "take": _take,
    "concat": _concat,
    "pad": _pad,
}
