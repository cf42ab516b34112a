"""A network's graph, traced once with placeholders for its weights, and copied for each use."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import tensorflow as tf

from .fast.conv_gradient import OVERRIDE
from .fast.rewrites import rewritten
from .interface import Network

ANY_SIZE = "any_size"  # names ops that take any image whose sides are multiples of the next
SIDE_MULTIPLE = 8
# These treat every place of a grid alike, and hold no size.
_CONVOLUTIONAL = """
Placeholder Const Identity Cast Conv2D DepthwiseConv2dNative BiasAdd MaxPool AvgPool Mean Pad PadV2
ConcatV2 Split AddV2 Sub Mul RealDiv Erf Relu Relu6 LeakyRelu Sigmoid Tanh Softplus
"""


class Blueprint:
    """Building layers is slow, and an attack needs the network several times over."""

    def __init__(self, input_shape: Sequence[int], input_dtype: str, dtype: str) -> None:
        self.graph, self.dtype = tf.Graph(), dtype
        self.parameters: dict[str, tf.Tensor] = {}
        with self.graph.as_default():
            self.images = tf.compat.v1.placeholder(input_dtype, [None, *input_shape], "images")

    def parameter(self, name: str, shape: Sequence[int], dtype: str | None = None) -> tf.Tensor:
        with self.graph.name_scope("parameters/"):
            self.parameters[name] = tf.compat.v1.placeholder(dtype or self.dtype, shape, name)
        return self.parameters[name]

    def operations(self, outputs: Sequence[str]) -> list[tf.Operation]:
        """The ops that the named ones depend on, in order, themselves included."""
        needed, found = set(outputs), []
        for op in reversed(self.graph.get_operations()):
            if op.name in needed:
                needed.update(tensor.op.name for tensor in op.inputs)
                found.append(op)
        return found[::-1]

    def bytes_of(self, shapes: Iterable[Sequence[int]]) -> int:
        return int(sum(map(math.prod, shapes)) * tf.as_dtype(self.dtype).size)


class BlueprintNetwork(Network):
    """A blueprint with its weights."""

    def __init__(
        self, blueprint: Blueprint, values: Iterable[tuple[str, np.ndarray]], for_xla: bool
    ) -> None:
        self._blueprint, self._for_xla = blueprint, for_xla
        self.input_shape = tuple(blueprint.images.shape[1:])
        # Variables, not constants: every graph that holds a constant holds a copy of it.
        self._variables = {
            name: tf.Variable(tf.cast(value, blueprint.parameters[name].dtype), trainable=False)
            for name, value in values
        }

    def _ops(self, names: Sequence[str]) -> Sequence[str]:
        """The blueprint's ops that have these names."""
        return names

    def shapes_at(self, share: float, names: Sequence[str]) -> Sequence[tuple[int, ...]]:
        operations = self._blueprint.operations(self._ops(names))
        if not all(op.type in _CONVOLUTIONAL.split() or ANY_SIZE in op.name for op in operations):
            return ()
        probe = tf.function(lambda images: self.outputs(images, names), autograph=False)
        # Branches that halve an odd grid may round it differently, so rounder sides are tried too.
        for multiple in SIDE_MULTIPLE, 2 * SIDE_MULTIPLE, 4 * SIDE_MULTIPLE:
            sides = (max(round(side * share / multiple), 1) for side in self.input_shape[:2])
            shape = *(multiple * side for side in sides), self.input_shape[2]
            with suppress(ValueError):
                found = probe.get_concrete_function(tf.TensorSpec([1, *shape])).outputs
                grids = [tuple(each.shape[1:]) for each in found]
                if all(len(grid) == 3 and all(grid) for grid in grids):
                    return [shape, *grids]
        return ()

    def outputs(self, images: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
        blueprint, names = self._blueprint, self._ops(names)
        operations = blueprint.operations(names)
        used = {op.name for op in operations}
        inputs = {blueprint.images.name: tf.cast(images, blueprint.images.dtype)} | {
            placeholder.name: self._variables[name].value()
            for name, placeholder in blueprint.parameters.items()
            if placeholder.op.name in used
        }
        nodes = rewritten(operations, names, blueprint.dtype, self._for_xla)
        graph_def = tf.compat.v1.GraphDef(node=nodes, versions=blueprint.graph.graph_def_versions)
        wanted = [f"{name}:0" for name in names]
        with images.graph.gradient_override_map({} if self._for_xla else OVERRIDE):
            return list(tf.graph_util.import_graph_def(graph_def, inputs, wanted, name=""))
