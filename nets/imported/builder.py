"""What the ops share while a graph becomes a blueprint: constants, and the batch's size."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ..blueprint import Blueprint
from .exported import Shape
from .layouts import Order, Value

Operand = Value | np.ndarray


class Builder:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.dtype = blueprint, blueprint.dtype
        self.weights: dict[str, np.ndarray] = {}
        self.splits: dict[tuple[str, int, Shape], list[tf.Tensor]] = {}
        self.batch_size = tf.shape(blueprint.images)[0]

    def weight(self, array: np.ndarray, dtype: str | None = None) -> tf.Tensor:
        if array.size == 1:
            return tf.constant(array.astype(np.float32), dtype or self.dtype)
        name = f"weight_{len(self.weights)}"
        self.weights[name] = array
        return self.blueprint.parameter(name, array.shape, dtype)

    def arranged(self, operand: Operand, order: Sequence[int]) -> tf.Tensor:
        """A constant is put in order here, once, and not at every pass."""
        if isinstance(operand, Value):
            return operand.arranged(order)
        return self.weight(in_order(operand, order))

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        return Value(self.weight(operand), operand.shape, tuple(range(operand.ndim)))

    def sizes(self, shape: Shape, order: Order) -> list[int | tf.Tensor]:
        return [
            shape[axis] if shape[axis] >= 0 else -shape[axis] * self.batch_size for axis in order
        ]


def in_order(array: np.ndarray, order: Sequence[int]) -> np.ndarray:
    return array.reshape((1,) * (len(order) - array.ndim) + array.shape).transpose(order)
