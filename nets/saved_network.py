"""A SavedModel, or any other traced TensorFlow classifier, as a network."""

import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from .interface import Network, NetworkError
from .saved_graph import CALLED, FlatGraph, Output, Values
from .saved_head import Head, agree
from .saved_layout import PRODUCTS, default_layer, describe

Size = int | tuple[int, int] | None  # a side, or the height and the width

_PROBES = 3
_KERNEL_LIMITS = tf.errors.UnimplementedError, tf.errors.InvalidArgumentError
_LAYER_OPS = {"Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Tanh", "MaxPool", "AvgPool", "ConcatV2"}


class UnknownSizeError(NetworkError):
    """The model takes images of any size, and none was given."""


def only(things: Any, kind: str) -> Any:
    if len(things := tf.nest.flatten(things)) != 1:
        raise NetworkError(f"the model has {len(things)} {kind}s; wrap it in one that has one")
    return things[0]


def _input_shape(declared: tf.TensorShape, size: Size) -> tuple[int, int, int]:
    shape = (None,) * 4 if declared.rank is None else tuple(declared)
    if len(shape) != 4 or shape[3] not in (None, 1, 3) or (shape[3] is None and shape[1] in (1, 3)):
        raise NetworkError(f"the model must take RGB or grey images, channels last, not {shape}")
    asked = size if isinstance(size, tuple) else (size, size)
    height, width = shape[1] or asked[0], shape[2] or asked[1]
    if not height or not width:
        raise UnknownSizeError(
            "the model has no image size of its own, so it needs to be given one"
        )
    if size is not None and asked != (height, width):
        raise NetworkError(f"the image size is {size}, but the model takes {height}x{width}")
    return height, width, shape[3] or 3


def _numbered(named: Sequence[tuple[str, Output]]) -> dict[str, Output]:
    """Tell the calls of one layer apart, as `name#1` and `name#2`."""
    calls, seen = Counter(name for name, _ in named), Counter[str]()
    numbered = {}
    for name, output in named:
        seen[name] += 1
        numbered[f"{name}#{seen[name]}" if calls[name] > 1 else name] = output
    return numbered


class TracedNetwork(Network):
    """The model is traced once, and each use copies the ops that it needs."""

    logits = "(logits)"  # The brackets keep it apart from a layer that is called `logits`.
    batch_size: int | None  # Other batches are padded and split, with a copy of the ops a part.
    thread_safe: bool  # whether two threads may run one traced function of it at once

    def __init__(self, spec: tf.TensorSpec, input_range: tuple[float, float], size: Size) -> None:
        if len(input_range) != 2 or not -math.inf < input_range[0] < input_range[1] < math.inf:
            raise NetworkError(f"the input range must run from low to high, not {input_range}")
        if not (spec.dtype.is_floating or spec.dtype.is_integer):
            raise NetworkError(f"the model must take pixels, not {spec.dtype.name} values")
        self._range, self._dtype = input_range, spec.dtype
        self.input_shape = _input_shape(spec.shape, size)
        function = self._trace(spec.shape[0])
        self.batch_size = function.inputs[0].shape[0]
        self._graph = FlatGraph(function)
        self._head = Head(self._graph)
        self.thread_safe = not self._graph.has_control_flow  # Sums in loops may still be fused.
        path = self._graph.between(self._head.scores)
        if not path:
            raise NetworkError("the model's output does not depend on its input")
        tensors = self._probe(function, path)
        shapes = {output: tuple(tensor.shape[1:]) for output, tensor in tensors.items()}
        described = describe(self._graph, path, shapes)
        self._at = {
            name: output
            for name, output in _numbered(self._named(path)).items()
            if output in tensors and tensors[output].dtype.is_floating
        }
        self.layers = {name: described[output] for name, output in self._at.items()}
        self.default_layer = default_layer(self._graph, path, self.layers, self._at)
        self._at[self.logits] = self._head.scores
        self.score_count = math.prod(shapes[self._head.scores])
        self.classes = max(self.score_count, 2)
        # Each product's input is an activation, which its own gradient needs.
        products = (node for name in path if (node := self._graph.nodes[name]).type in PRODUCTS)
        kept = {self._graph.input, *(each for node in products for each in node.inputs)}
        self.activation_bytes = sum(
            math.prod(shapes[each]) * tensors[each].dtype.size for each in kept & set(tensors)
        )

    @abstractmethod
    def _call(self, images: tf.Tensor) -> Any:
        """Run the model itself, on images in its own range."""

    @abstractmethod
    def _named(self, path: Sequence[str]) -> Sequence[tuple[str, Output]]:
        """Name the model's layers in order, given the nodes that lead to its logits."""

    @abstractmethod
    def weights(self) -> list[np.ndarray]:
        """Return the arrays that a fingerprint of the model should cover."""

    def _trace(self, batch_size: int | None) -> Any:
        function = tf.function(lambda images: only(self._call(images), "output"), autograph=False)
        spec = tf.TensorSpec([batch_size, *self.input_shape], self._dtype)
        return function.get_concrete_function(spec)

    def _scaled(self, images: tf.Tensor) -> tf.Tensor:
        low, high = self._range
        scaled = low + (images + 1) * ((high - low) / 2)
        return tf.cast(tf.round(scaled) if self._dtype.is_integer else scaled, self._dtype)

    def _probe_images(self) -> tf.Tensor:
        """Noise, with a colour for each image, since plain noise looks all alike to a model."""
        random, count = np.random.default_rng(0), self.batch_size or _PROBES
        colours = random.uniform(-0.5, 0.5, (count, 1, 1, self.input_shape[2]))
        return tf.constant(
            colours + random.uniform(-0.5, 0.5, (count, *self.input_shape)), "float32"
        )

    def _probe(self, function: Any, path: Sequence[str]) -> dict[Output, tf.TensorSpec]:
        """Check a copy against the model, and describe its values that have a row an image."""
        graph, images = self._graph, self._scaled(self._probe_images())
        used = {each for name in path for each in graph.nodes[name].inputs} | {self._head.scores}
        carried = set(path)
        outputs = sorted(each for each in used if each[0] in carried)
        dtypes: list[tf.DType] = []

        def run(images: tf.Tensor) -> Any:
            wanted = [graph.output, self._head.scores, *outputs]
            output, scores, *values = graph.copy(wanted, {graph.input: images})
            dtypes[:] = [value.dtype for value in values]
            return output, scores, [tf.shape(value) for value in values]

        *copied, shapes = tf.function(run, autograph=False)(images)
        function(images)  # With a global seed, a random op's first draw is the same in its copy.
        expected = function(images)
        for shape in (expected.shape, copied[1].shape):
            if shape[:1] != images.shape[:1] or sum(side > 1 for side in shape[1:]) > 1:
                raise NetworkError(f"the model must give [images, classes] scores, not {shape}")
        own, output, scores = (
            np.asarray(each, np.float32).reshape(len(images), -1) for each in (expected, *copied)
        )
        tolerance = 0.1 if {tf.float16, tf.bfloat16} & set(dtypes) else 1e-3
        if np.isnan(own).any():
            raise NetworkError("the model's scores are NaN")
        self._is_random = not agree(output, own, tolerance)
        self._head.check(scores, output, tolerance)
        return {
            output: tf.TensorSpec(shape.numpy(), dtype)
            for output, shape, dtype in zip(outputs, shapes, dtypes, strict=True)
            if list(shape.numpy()[:1]) == [len(images)]
        }

    @cached_property
    def why_no_gradient(self) -> str | None:
        """Why the model can only be a target, if that is so. It takes a backward pass to tell."""
        if self._is_random:
            return "its scores for the same images vary; is it random, or saved in training mode?"
        if not self._head.is_exact:
            return (
                "it gives probabilities that cannot be turned back into logits; "
                "end it with its logits or a plain softmax"
            )

        def gradient(images: tf.Tensor) -> tf.Tensor:
            (logits,) = self.outputs(images, [self.logits])
            return tf.gradients(tf.reduce_max(logits, 1), images, unconnected_gradients="zero")[0]

        if self._dtype.is_integer:
            return f"it takes {self._dtype.name} images, which have no gradient"
        try:
            found = tf.function(gradient, autograph=False)(self._probe_images())
        except (LookupError, TypeError, *_KERNEL_LIMITS) as error:
            # A kernel's reason comes after a traceback, and before the node's name in brackets.
            reason = str(error).split("[[")[0].strip().splitlines()[-1]
            return f"TensorFlow cannot differentiate it: {reason}"
        return None if np.any(np.abs(found) > 0) else "no gradient reaches its input"

    @property
    def has_gradient(self) -> bool:
        return self.why_no_gradient is None

    def resolve(self, name: str) -> str:
        if name in self.layers:
            return name
        matches = [full for full in self.layers if full.endswith(f"/{name}")]
        if len(matches) == 1:
            return matches[0]
        if matches:
            examples = ", ".join(matches[:3])
            raise NetworkError(f"layer {name!r} fits {len(matches)} layers, such as {examples}")
        tails = {full.split("/", cut)[-1] for full in self.layers for cut in (0, full.count("/"))}
        nearest = get_close_matches(name, tails, cutoff=0.3) or list(self.layers)[:10]
        raise NetworkError(
            f"no layer {name!r} leads to the logits"
            + (f"; nearest: {', '.join(nearest)}" if nearest else "")
        )

    def shorten(self, name: str) -> str:
        for cut in range(name.count("/"), 0, -1):
            tail = name.split("/", cut)[-1]
            if [full for full in self.layers if f"/{full}".endswith(f"/{tail}")] == [name]:
                return tail
        return name

    def outputs(self, images: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
        count, graph = images.shape[0], self._graph
        parts: list[Values] = [{graph.input: part} for part in self._split(self._scaled(images))]
        wanted, whole = {self._at[name] for name in names}, {}
        position = {name: index for index, name in enumerate(graph.upstream(sorted(wanted)))}
        for output in sorted(wanted, key=lambda each: (position[each[0]], each[1])):
            pieces = [graph.copy([output], values)[0] for values in parts]
            whole[output] = pieces[0] if self.batch_size is None else tf.concat(pieces, 0)[:count]
            # Later layers must be computed from the whole, or it would get no gradient.
            for values, piece in zip(parts, self._split(whole[output]), strict=True):
                values[output] = piece

        if self._is_random:
            graph.advance_seeds(parts[0])

        def result(name: str) -> tf.Tensor:
            tensor = whole[self._at[name]]
            if name == self.logits:
                tensor = self._head.logits(tf.reshape(tensor, [-1, self.score_count]))
            shape = (self.classes,) if name == self.logits else self.layers[name].shape
            tensor.set_shape([count, *shape])
            return tensor

        return [result(name) for name in names]

    def _split(self, values: tf.Tensor) -> list[tf.Tensor]:
        if self.batch_size is None:
            return [values]
        if (count := values.shape[0]) is None:
            raise NetworkError("a model with a fixed batch size needs a known number of images")
        padding = tf.repeat(tf.stop_gradient(values[:1]), -count % self.batch_size, axis=0)
        return list(tf.split(tf.concat([values, padding], 0), math.ceil(count / self.batch_size)))


class SavedNetwork(TracedNetwork):
    """The default signature of what `tf.saved_model.load` returned."""

    def __init__(self, saved: Any, input_range: tuple[float, float], size: Size = None) -> None:
        if "serving_default" not in saved.signatures:
            raise NetworkError("the SavedModel has no `serving_default` signature")
        self._saved = saved  # A signature does not keep its variables alive.
        self._signature = saved.signatures["serving_default"]
        super().__init__(
            only(self._signature.structured_input_signature, "input"), input_range, size
        )

    def _call(self, images: tf.Tensor) -> Any:
        given = tf.nest.map_structure(lambda _: images, self._signature.structured_input_signature)
        return self._signature(*given[0], **given[1])

    def _named(self, path: Sequence[str]) -> Sequence[tuple[str, Output]]:
        """A scope stands for its last op. Activations that end no scope go by their own names."""
        last: dict[str, str] = {}
        for node in path:
            for slash in re.finditer("/", node):
                last[node[: slash.start()]] = node
        ends = set(last.values())
        activations = (node for node in path if self._graph.nodes[node].type in _LAYER_OPS)
        last |= {node: node for node in activations if node not in ends}
        position = {name: index for index, name in enumerate(path)}
        in_order = sorted(last, key=lambda name: (position[last[name]], -len(name)))
        return [(re.sub(f"[^/]*{CALLED}", "", name), (last[name], 0)) for name in in_order]

    def weights(self) -> list[np.ndarray]:
        # A frozen model keeps its weights as constants.
        nodes = (self._graph.nodes[name] for name in self._graph.upstream([self._graph.output]))
        constants = (node.attributes["value"].tensor for node in nodes if node.type == "Const")
        return [
            *(np.asarray(variable) for variable in self._signature.variables),
            *(tf.make_ndarray(each) for each in constants if each.dtype != tf.string),
        ]
