"""Loops and calls that TensorFlow runs fast and repeatably, with and without XLA."""

import threading
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from .lazy import Tensor, np, tf
from .options import SettingError

Tensors = Sequence[Tensor]
tracing_for_xla = ContextVar("tracing_for_xla", default=False)


class XlaWarning(UserWarning):
    """The result is the same without XLA, but it comes more slowly."""


def _rewriter_config() -> bytes:
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    rewrites = config.graph_options.rewrite_options
    # Naming the passes leaves out the memory optimiser. It turns sums into accumulators that
    # threads fill in any order, so results vary, and that now and then fail with AlreadyExists.
    rewrites.optimizers.extend(["pruning", "constfold", "dependency", "remap"])
    rewrites.meta_optimizer_iterations = rewrites.ONE
    return bytes(config.SerializeToString())


def _call(traced: Any, arguments: Tensors) -> list[Tensor]:
    # The raw op is the one public way to give a single function its own configuration.
    outputs = tf.raw_ops.StatefulPartitionedCall(
        args=[*arguments, *traced.captured_inputs],
        Tout=[output.dtype for output in traced.outputs],
        f=traced,
        config_proto=_rewriter_config(),
    )
    return [
        tf.ensure_shape(output, like.shape)
        for output, like in zip(outputs, traced.outputs, strict=True)
    ]


def _kinds(values: Tensors) -> str:
    tensors = map(tf.convert_to_tensor, values)
    return ", ".join(f"{tensor.dtype.name}{tensor.shape.as_list()}" for tensor in tensors)


def repeat(count: int, body: Callable[..., Sequence[Any]], state: Sequence[Any]) -> list[Any]:
    """Apply `state = body(index, *state)` in the graph, tracing the network only once.

    Each item of `state` is a tensor or a nest of tensors.
    """

    def flat_body(index: Tensor, *flat: Tensor) -> Any:
        after = tf.nest.flatten(body(index, *tf.nest.pack_sequence_as(state, flat)))
        if (old := _kinds(flat)) != (new := _kinds(after)):
            raise SettingError(f"state must keep its shapes and types, but {old} became {new}")
        return after

    # Inlined into the loop's cycle, oneDNN fails to pair pooling with its gradient, and
    # TensorFlow falls back on a gradient that is many times slower.
    whole = tf.function(flat_body, autograph=False, experimental_attributes={"_noinline": True})

    def advance(*arguments: Tensor) -> Tensors:
        return [arguments[0] + 1, *_call(whole.get_concrete_function(*arguments), arguments)]

    start = [0, *tf.nest.flatten(state)]
    final = tf.while_loop(lambda index, *_: index < count, advance, start, parallel_iterations=1)
    return list(tf.nest.pack_sequence_as(state, final[1:]))


def mean_of(count: int, term: Callable[[Tensor], Tensor], like: Tensor) -> Tensor:
    """The terms are worked out in turn, so memory holds one at a time."""
    return repeat(count, lambda k, total: [total + term(k)], [tf.zeros_like(like)])[0] / count


def where_needed(
    needed: Tensor, change: Callable[..., Tensor], values: Tensor, *of_images: Tensor
) -> Tensor:
    """Apply a change that leaves the other images as they are. Without XLA, they are skipped."""
    if tracing_for_xla.get():
        return change(values, *of_images)
    groups = tf.cast(needed, tf.int32)
    places, kept, *others = (
        tf.dynamic_partition(each, groups, 2)
        for each in (tf.range(needed.shape[0]), values, *of_images)
    )
    changed = change(kept[1], *(each[1] for each in others))
    return tf.ensure_shape(tf.dynamic_stitch(places, [kept[0], changed]), values.shape)


class Program:
    """A function from tensors to a tuple of tensors, traced once for each shape of input."""

    def __init__(self, function: Callable[..., Tensors], xla: bool = False) -> None:
        self._body, self._tracing = function, threading.Lock()
        self._choose(xla)

    def _choose(self, xla: bool) -> None:
        def trace(*inputs: Tensor) -> Tensors:
            before = tracing_for_xla.set(xla)
            try:
                return self._body(*inputs)
            finally:
                tracing_for_xla.reset(before)

        self.function = tf.function(trace, autograph=False, jit_compile=xla)
        self._xla = xla
        self._traced: dict[tuple[Any, ...], Any] = {}

    def traced(self, *arrays: Any) -> Any:
        """The concrete function that runs on arrays of these shapes."""
        shapes = tuple(np.shape(array) for array in arrays)
        with self._tracing:
            if shapes not in self._traced:
                inputs = map(tf.constant, arrays)
                self._traced[shapes] = self.function.get_concrete_function(*inputs)
        return self._traced[shapes]

    def __call__(self, *arrays: Any) -> list[Any]:
        """Take and return NumPy arrays. A program that XLA cannot compile runs without it."""
        traced, inputs = self.traced(*arrays), [tf.constant(array) for array in arrays]
        if not self._xla:
            return [output.numpy() for output in _call(traced, inputs)]
        try:
            return [output.numpy() for output in traced(*inputs)]
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
            reason = error.message.strip().partition("\n")[0][:200]
        warnings.warn(f"XLA failed, so this runs without it: {reason}", XlaWarning, stacklevel=2)
        with self._tracing:
            self._choose(xla=False)
        return self(*arrays)
