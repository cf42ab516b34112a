"""A Keras model as a network, with its layers' own names."""

import threading
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf

from .interface import NetworkError
from .saved_graph import Output, output_of
from .saved_network import Size, TracedNetwork, only

_watching = threading.RLock()


def input_spec(model: keras.Model) -> tf.TensorSpec:
    if inputs := getattr(model, "inputs", None):
        declared = only(inputs, "input")
        return tf.TensorSpec(declared.shape, declared.dtype)
    # The size that a subclassed model was built at need not be its own, but its channels are.
    built = (model.get_build_config() or {}).get("input_shape") or [None] * 4
    return tf.TensorSpec([*[None] * (len(built) - 1), built[-1]])


class KerasNetwork(TracedNetwork):
    """A Functional, Sequential or subclassed model, in inference mode."""

    def __init__(
        self, model: keras.Model, input_range: tuple[float, float], size: Size = None
    ) -> None:
        if not isinstance(model, keras.Model):
            raise NetworkError(f"expected a Keras model, not {type(model).__name__}")
        self._model = model
        self._calls: list[tuple[str, Output]] = []
        super().__init__(input_spec(model), input_range, size)

    def _trace(self, batch_size: int | None) -> Any:
        try:
            return super()._trace(None)
        except NetworkError:
            raise
        except TypeError, ValueError:  # Code that reads `images.shape[0]` needs a number there.
            return super()._trace(batch_size or 1)

    def _call(self, images: tf.Tensor) -> Any:
        """Keras has no hooks, so `Layer.__call__` is wrapped for as long as this trace takes."""
        thread, self._calls = threading.get_ident(), []
        callers: list[str] = []

        def watched(layer: keras.Layer, *arguments: Any, **options: Any) -> Any:
            if threading.get_ident() != thread:
                return call(layer, *arguments, **options)
            if options.get("training") is True:
                options["training"] = False
            callers.append(layer.name)
            try:
                result = call(layer, *arguments, **options)
            finally:
                name = "/".join(callers[1:])
                callers.pop()
            first, *others = tf.nest.flatten(result) or [None]
            if name and not others and getattr(first, "graph", None) is images.graph:
                self._calls.append((name, output_of(first)))
            return result

        structure = self._model.input if isinstance(self._model, keras.Function) else None
        with _watching:
            call = keras.Layer.__call__
            with patch.object(keras.Layer, "__call__", watched):
                inputs = keras.tree.map_structure(lambda _: images, structure)
                return self._model(inputs, training=False)

    def _named(self, path: Sequence[str]) -> Sequence[tuple[str, Output]]:
        return [(name, self._graph.origin(output)) for name, output in self._calls]

    def weights(self) -> list[np.ndarray]:
        return list(self._model.get_weights())
