"""Values that keep whatever order of axes they were made in, until an op needs another.

So grids stay channels last, as TensorFlow's kernels want them, and PyTorch's permutes cost nothing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tensorflow as tf

from .exported import Shape

Order = tuple[int, ...]
CHANNELS_LAST = (0, 2, 3, 1)

_BATCH = 2**61 - 1  # a prime, so that no product of other sizes can pass for the batch's


def sizes(shape: Shape, order: Sequence[int]) -> list[int]:
    """The sizes in this order, as `tf.reshape` takes them."""
    return [max(shape[axis], -1) for axis in order]


def _runs(old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of old and new axes that hold the same values. Axes of 1 are left out."""
    shapes = [[side if side >= 0 else -side * _BATCH for side in shape] for shape in (old, new)]
    waiting = [[axis for axis, side in enumerate(shape) if side != 1] for shape in shapes]
    while waiting[0]:
        run = [waiting[0].pop(0)], [waiting[1].pop(0)]
        while (
            len(set(counts := [math.prod(shapes[k][axis] for axis in run[k]) for k in (0, 1)])) > 1
        ):
            short = counts.index(min(counts))
            run[short].append(waiting[short].pop(0))
        yield run


@dataclass(frozen=True)
class Value:
    tensor: tf.Tensor
    shape: Shape  # as PyTorch has it
    order: Order  # which of PyTorch's axes each of the tensor's is

    def arranged(self, order: Sequence[int]) -> tf.Tensor:
        """The tensor with its axes in this order, and new leading ones as in broadcasting."""
        value = self.reshaped((1,) * (len(order) - len(self.shape)) + self.shape)
        if tuple(order) == value.order:
            return value.tensor
        return tf.transpose(value.tensor, [value.order.index(axis) for axis in order])

    def with_last(self, axis: int) -> Order:
        """The nearest order that ends in this axis."""
        return (*(other for other in self.order if other != axis), axis)

    def permuted(self, axes: Sequence[int]) -> Value:
        shape = tuple(self.shape[axis] for axis in axes)
        return Value(self.tensor, shape, tuple(map(axes.index, self.order)))

    def reshaped(self, shape: Shape) -> Value:
        """Move memory only if axes that merge do not already lie side by side."""
        if shape == self.shape:
            return self
        runs = sorted(_runs(self.shape, shape), key=lambda run: self.order.index(run[0][-1]))
        old, new = ([axis for run in runs for axis in run[side]] for side in (0, 1))
        tensor = self.tensor
        if old != [axis for axis in self.order if axis in old]:
            tensor = self.arranged([*old, *(axis for axis in self.order if axis not in old)])
        order = (*new[:-1], *(axis for axis, side in enumerate(shape) if side == 1), *new[-1:])
        return Value(tf.reshape(tensor, sizes(shape, order)), shape, order)
