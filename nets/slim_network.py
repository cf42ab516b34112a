"""A tf-slim definition as a network, with the variables of its checkpoint."""

import pkgutil
import warnings
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

import numpy as np
import tf_slim as slim

from .architectures import CLASSES, IMAGE_SIZE, Architecture
from .blocks import GAINS, folded_batch_norm, scope
from .blueprint import Blueprint, BlueprintNetwork
from .interface import Layer
from .layer_names import LayerNames

Weights = Mapping[str, np.ndarray]

# Not Conv2D: with batch norm folded in, its output differs from the official graph's.
_LAYER_OPS = {"Relu", "ConcatV2", "AddV2", "BiasAdd", "MaxPool", "AvgPool", "Mean"}


class SlimBlueprint(Blueprint):
    def __init__(self, architecture: Architecture, dtype: str, size: int, classes: int) -> None:
        super().__init__((size, size, 3), dtype, dtype)
        self.architecture, self.classes = architecture, classes
        with (
            self.graph.as_default(),
            warnings.catch_warnings(),
            scope("", custom_getter=lambda getter, name, shape, **_: self.parameter(name, shape)),
            slim.arg_scope([slim.conv2d], normalizer_fn=folded_batch_norm),
        ):
            warnings.filterwarnings("ignore", r"`layer\.(apply|updates)`")  # raised inside slim
            logits, endpoints = pkgutil.resolve_name(architecture.definition)(self.images, classes)
        self.logits: str = logits.op.name
        self.endpoints: dict[str, str] = {name: net.op.name for name, net in endpoints.items()}
        self.layers = {
            op.name: Layer(tuple(shape[1:]), (shape[1], shape[2]) if len(shape) == 4 else None)
            for op in self.graph.get_operations()
            if op.type in _LAYER_OPS and not op.name.endswith("/scaled")
            for shape in [op.outputs[0].shape]
        }

    @cached_property
    def names(self) -> LayerNames:
        return LayerNames(self.layers)

    @cached_property
    def variables(self) -> dict[str, tuple[int, ...]]:
        """The checkpoint variables that the network needs, in slim's creation order."""
        statistics = ["gamma"] * self.architecture.batch_norm_gamma
        statistics += ["beta", "moving_mean", "moving_variance"]
        shapes = {}
        for name, placeholder in self.parameters.items():
            owner, kind = name.rsplit("/", 1)
            for stored in {"shift": statistics, "scale": []}.get(kind, [kind]):
                shapes[f"{owner}/{stored}"] = tuple(placeholder.shape)
        return shapes

    def folded(self, weights: Weights) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the parameters, with batch norms and gains folded in."""

        def scale(norm: str) -> np.ndarray:
            variance = weights[f"{norm}/moving_variance"] + self.architecture.batch_norm_epsilon
            return np.asarray(weights.get(f"{norm}/gamma", 1) / np.sqrt(variance))

        gains = dict(self.graph.get_collection(GAINS))
        for name in self.parameters:
            owner, kind = name.rsplit("/", 1)
            if kind == "scale":
                yield name, scale(owner)
            elif kind == "shift":
                mean = weights[f"{owner}/moving_mean"]
                yield name, weights[f"{owner}/beta"] - mean * scale(owner)
            elif f"{owner}/BatchNorm/shift" in self.parameters:
                yield name, weights[name] * scale(f"{owner}/BatchNorm")
            else:
                yield name, weights[name] * gains.get(owner, 1)


_cached_blueprint = cache(SlimBlueprint)


def trace(
    architecture: Architecture,
    dtype: str = "float32",
    size: int = IMAGE_SIZE,
    classes: int = CLASSES,
) -> SlimBlueprint:
    return _cached_blueprint(architecture, dtype, size, classes)


class SlimNetwork(BlueprintNetwork):
    def __init__(self, blueprint: SlimBlueprint, weights: Weights, for_xla: bool = False) -> None:
        super().__init__(blueprint, blueprint.folded(weights), for_xla)
        self._names, self._endpoints = blueprint.names, blueprint.endpoints
        self.classes, self.logits = blueprint.classes, blueprint.logits
        self.layers, self.default_layer = blueprint.layers, blueprint.architecture.default_layer
        kept = (name for name in self.layers if name.endswith(("/Relu", "/concat")))
        self.activation_bytes = blueprint.bytes_of(self.layers[name].shape for name in kept)

    def resolve(self, name: str) -> str:
        return self._endpoints.get(name) or self._names.resolve(name)

    def shorten(self, name: str) -> str:
        return self._names.shorten(name)
