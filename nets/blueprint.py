"""An architecture's graph, traced once, with placeholders where its weights go.

Building slim layers is slow and an attack needs the network several times over, so each use
imports a copy of the ops that it needs.
"""

import math
import pkgutil
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import tensorflow as tf
import tf_slim as slim

from .architectures import CLASSES, IMAGE_SIZE, Architecture
from .blocks import GAINS, folded_batch_norm, scope
from .fast.conv_gradient import OVERRIDE
from .fast.rewrites import rewritten
from .layer_names import LayerNames

Shape = tuple[int, ...]

# Not Conv2D: with batch norm folded in, its output differs from the official graph's.
_LAYER_OPS = {"Relu", "ConcatV2", "AddV2", "BiasAdd", "MaxPool", "AvgPool", "Mean"}


class Blueprint:
    def __init__(self, architecture: Architecture, dtype: str, size: int, classes: int) -> None:
        self.architecture, self.dtype, self.size, self.classes = architecture, dtype, size, classes
        self.parameters: dict[str, tf.Tensor] = {}
        self._graph = tf.Graph()
        with (
            self._graph.as_default(),
            warnings.catch_warnings(),
            scope("", custom_getter=self._placeholder),
            slim.arg_scope([slim.conv2d], normalizer_fn=folded_batch_norm),
        ):
            warnings.filterwarnings("ignore", r"`layer\.(apply|updates)`")  # raised inside slim
            self._images = tf.compat.v1.placeholder(dtype, [None, size, size, 3], name="images")
            logits = pkgutil.resolve_name(architecture.definition)(self._images, classes)
        self.logits: str = logits.op.name
        self.gains: dict[str, float] = dict(self._graph.get_collection(GAINS))
        self.layers: dict[str, Shape] = {
            op.name: tuple(op.outputs[0].shape[1:])
            for op in self._graph.get_operations()
            if op.type in _LAYER_OPS and not op.name.endswith("/scaled")
        }

    def _placeholder(self, getter: Any, name: str, shape: Shape, **_: Any) -> tf.Tensor:
        with self._graph.name_scope("parameters/"):
            self.parameters[name] = tf.compat.v1.placeholder(self.dtype, shape, name=name)
        return self.parameters[name]

    @cached_property
    def names(self) -> LayerNames:
        return LayerNames(self.layers)

    @cached_property
    def variables(self) -> dict[str, Shape]:
        """The checkpoint variables that the network needs, in slim's creation order."""
        statistics = ["gamma"] * self.architecture.batch_norm_gamma
        statistics += ["beta", "moving_mean", "moving_variance"]
        shapes = {}
        for name, placeholder in self.parameters.items():
            owner, kind = name.rsplit("/", 1)
            for stored in {"shift": statistics, "scale": []}.get(kind, [kind]):
                shapes[f"{owner}/{stored}"] = tuple(placeholder.shape)
        return shapes

    @property
    def activation_bytes(self) -> int:
        """What a backward pass must keep of one image, at the least."""
        kept = (shape for name, shape in self.layers.items() if name.endswith(("/Relu", "/concat")))
        return int(sum(map(math.prod, kept)) * tf.as_dtype(self.dtype).size)

    def flops(self, output: str) -> int:
        """Multiplications and additions in the convolutions up to an op, for one image."""
        return sum(
            2 * math.prod(op.outputs[0].shape[1:]) * math.prod(op.inputs[1].shape[:-1])
            for op in self.operations([output])
            if op.type in ("Conv2D", "MatMul")
        )

    def operations(self, outputs: Sequence[str]) -> list[tf.Operation]:
        """The ops that the named ones depend on, in order, themselves included."""
        needed, found = set(outputs), []
        for op in reversed(self._graph.get_operations()):
            if op.name in needed:
                needed.update(tensor.op.name for tensor in op.inputs)
                found.append(op)
        return found[::-1]

    def instantiate(
        self,
        images: tf.Tensor,
        parameters: Mapping[str, tf.Variable],
        outputs: Sequence[str],
        for_xla: bool,
    ) -> list[tf.Tensor]:
        """Add the network, as far as `outputs`, to the graph being traced."""
        operations = self.operations(outputs)
        used = {op.name for op in operations}
        inputs = {self._images.name: images} | {
            placeholder.name: parameters[name].value()
            for name, placeholder in self.parameters.items()
            if placeholder.op.name in used
        }
        nodes = rewritten(operations, outputs, self.dtype, for_xla)
        graph_def = tf.compat.v1.GraphDef(node=nodes, versions=self._graph.graph_def_versions)
        wanted = [f"{name}:0" for name in outputs]
        with images.graph.gradient_override_map({} if for_xla else OVERRIDE):
            return list(tf.graph_util.import_graph_def(graph_def, inputs, wanted, name=""))


_cached_blueprint = cache(Blueprint)


def trace(
    architecture: Architecture,
    dtype: str = "float32",
    size: int = IMAGE_SIZE,
    classes: int = CLASSES,
) -> Blueprint:
    return _cached_blueprint(architecture, dtype, size, classes)
