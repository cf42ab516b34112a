"""A graph's nodes, held so that they can be edited."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf

Attribute = tf.compat.v1.AttrValue
_FLOAT = Attribute(type=tf.float32.as_datatype_enum)


class Nodes:
    """A network's nodes by name, to be edited. Patterns are looked up in the unedited ops."""

    def __init__(self, operations: Sequence[tf.Operation], outputs: Collection[str]) -> None:
        self._operations, self._outputs = operations, outputs
        self.by_name = {op.name: op.node_def for op in operations}

    def runs(self, *types: str) -> Iterator[list[tf.Operation]]:
        """Chains of ops of these types whose inner values nothing else reads."""
        for last in self._operations:
            if last.type != types[-1]:
                continue
            run = [last]
            while len(run) < len(types) and run[0].inputs:
                run.insert(0, run[0].inputs[0].op)
            if tuple(op.type for op in run) == types and not any(
                op.name in self._outputs or len(op.outputs[0].consumers()) > 1 for op in run[:-1]
            ):
                yield run

    def put(self, name: str, op: str, inputs: Sequence[str], **attributes: Any) -> str:
        self.by_name[name] = tf.compat.v1.NodeDef(name=name, op=op, input=inputs, attr=attributes)
        return name

    def integers(self, name: str, values: int | list[int]) -> str:
        tensor = tf.make_tensor_proto(values, tf.int32)
        return self.put(
            name, "Const", [], dtype=Attribute(type=tensor.dtype), value=Attribute(tensor=tensor)
        )


class Chain:
    """Adds float32 ops, each on the result of the last."""

    def __init__(self, nodes: Nodes, scope: str, start: str) -> None:
        self._nodes, self._scope, self.last = nodes, scope, start
        self._numbers = count()

    def _name(self, label: str = "not_counted") -> str:
        """A count of cost passes over products that are named so."""
        return f"{self._scope}/{label}_{next(self._numbers)}"

    def _add(self, name: str, op: str, *inputs: str) -> "Chain":
        self.last = self._nodes.put(name, op, inputs, T=_FLOAT)
        return self

    def reshape(self, *shape: int) -> "Chain":
        return self._add(
            self._name(), "Reshape", self.last, self._nodes.integers(self._name(), [*shape])
        )

    def transpose(self, *order: int) -> "Chain":
        return self._add(
            self._name(), "Transpose", self.last, self._nodes.integers(self._name(), [*order])
        )

    def under(self, matrix: np.ndarray) -> "Chain":
        """Multiply from the left."""
        value = Attribute(tensor=tf.make_tensor_proto(matrix, tf.float32))
        constant = self._nodes.put(self._name(), "Const", [], dtype=_FLOAT, value=value)
        return self._add(self._name(), "BatchMatMulV2", constant, self.last)

    def times(self, matrices: str, label: str) -> "Chain":
        return self._add(self._name(label), "BatchMatMulV2", self.last, matrices)
