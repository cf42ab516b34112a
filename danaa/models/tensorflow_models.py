"""Keras models, `.keras` files and SavedModels, each with a declared input range."""

import hashlib
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import LifoQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from ..attacks.sizes import converted
from ..checkpoints.files import sha256_of
from ..inputs.images import Size
from ..lanes import in_parts
from ..messages import InputError, blamed_on
from ..nets.interface import Network, NetworkError
from ..runtime import Device, expect_any_work
from .model import Classifier, Model, Range, needs_size
from .slopes import NetworkSlopes, Slopes

if TYPE_CHECKING:
    from ..nets.saved_network import TracedNetwork


def is_keras(model: Any) -> bool:
    return "keras" in sys.modules and isinstance(model, sys.modules["keras"].Model)


class TensorFlowModel(Model):
    is_graph = True

    def __init__(self, name: str, model: Any, input_range: Range, size: Size | None) -> None:
        super().__init__(name)
        self._model, self._range, self._given_size = model, input_range, size
        self.weights.input_range = list(input_range)
        if isinstance(model, Path):
            expect_any_work()
            files = sorted(model.rglob("*")) if model.is_dir() else [model]
            hashes = "".join(sha256_of(file) for file in files if file.is_file())
            self.weights.code = hashlib.sha256(hashes.encode()).hexdigest()
            self.identity = repr([input_range, size, hashes])

    def _note(self, values: Sequence[np.ndarray]) -> None:
        from ..checkpoints.reading import fingerprint

        named = {f"{index:06}": np.atleast_1d(value) for index, value in enumerate(values)}
        self.weights.fingerprint = fingerprint(named) if named else None

    def _open(self) -> tuple[Any, Callable[[Any], Any], Any]:
        """Return the model, the same as a function, and the description of its input."""
        import keras
        import tensorflow as tf

        from ..nets.keras_network import input_spec

        with blamed_on(self.name):
            if isinstance(model := self._model, Path) and model.is_dir():
                saved = tf.saved_model.load(str(model))
                inputs = saved.signatures["serving_default"].structured_input_signature[1]
                ((key, spec),) = inputs.items()
                # Going through `saved` keeps its variables alive.
                opened = saved, lambda images: saved.signatures["serving_default"](**{key: images})
            else:
                if isinstance(model, Path):
                    model = keras.saving.load_model(model, compile=False)
                self._note(model.get_weights())
                spec = input_spec(model)
                opened = model, lambda images: model(images, training=False)
        shape = tuple(spec.shape)
        if len(shape) != 4 or shape[3] not in (1, 3, None):
            raise InputError(f"{self.name} must take RGB or grey images, channels last: {shape}")
        self.size = (shape[1], shape[2]) if shape[1] and shape[2] else self._given_size
        self._channels: int = shape[3] or 3
        self.weights.input_size = self.size and [self._channels, *self.size]
        return *opened, spec

    def _traced(self, model: Any) -> TracedNetwork:
        from ..nets.keras_network import KerasNetwork
        from ..nets.saved_network import SavedNetwork

        if not self.size:
            raise needs_size(self.name)
        with blamed_on(self.name):
            return (KerasNetwork if is_keras(model) else SavedNetwork)(
                model, self._range, self.size
            )

    def network(self, device: Device, precision: str) -> Network:
        network = self._traced(model := self._open()[0])
        with blamed_on(self.name):
            if network.why_no_gradient:
                raise NetworkError(f"{network.why_no_gradient}. It can still be a target")
        self._note(network.weights())
        self.own_precision = getattr(model, "compute_dtype", "its own precision")
        return network

    def channels(self, size: Size) -> int:
        return self._channels

    def slopes(self, device: Device, size: Size) -> Slopes:
        model = self._open()[0]
        self.size = self.size or size
        # Its own ops may be ones that XLA does not have.
        return NetworkSlopes(self._traced(model), device, xla=False)

    def classifier(self, device: Device) -> Classifier:
        import tensorflow as tf

        from ..nets.saved_graph import FlatGraph
        from ..nets.saved_head import ONE_VALUE, Head

        model, call, spec = self._open()
        state = [(each, each.numpy()) for each in getattr(model, "non_trainable_weights", [])]
        changed: list[tuple[Any, np.ndarray]] = []
        low, high = self._range

        def scores(pixels: tf.Tensor) -> tf.Tensor:
            shape = pixels.shape[1], pixels.shape[2], spec.shape[3] or 3
            images = low + converted(tf.cast(pixels, tf.float32), shape) * ((high - low) / 255)
            images = tf.round(images) if spec.dtype.is_integer else images
            outputs = tf.nest.flatten(call(tf.cast(images, spec.dtype)))
            if len(outputs) != 1:
                raise InputError(
                    f"{self.name} has {len(outputs)} outputs; "
                    "wrap it in a FILE.py:FUNCTION that picks the scores"
                )
            found = tf.cast(outputs[0], tf.float32)
            if tuple(found.shape[1:]) != (1,):
                return found
            alone = tf.function(call, autograph=False)
            graph = FlatGraph(alone.get_concrete_function(tf.TensorSpec(images.shape, spec.dtype)))
            if not Head(graph).is_sigmoid:
                raise InputError(f"{self.name} {ONE_VALUE}")
            return tf.concat([1 - found, found], 1)

        # Not every kernel can run two batches at once, so each lane traces its own.
        tracing, first_batch = threading.Lock(), threading.Lock()
        idle: LifoQueue[Any] = LifoQueue()
        for _ in range(device.lanes):
            idle.put(tf.function(scores, autograph=False))

        def run(pixels: tf.Tensor) -> tf.Tensor:
            function = idle.get()
            try:
                with tracing:
                    traced = function.get_concrete_function(pixels)
                return traced(pixels)
            finally:
                idle.put(function)

        def answers(pixels: np.ndarray) -> np.ndarray:
            with blamed_on(self.name):
                size = spec.shape[0] or len(pixels)  # A model may be saved for one batch size.
                return np.asarray(in_parts(lambda part: run(tf.constant(part)), size, pixels))

        def classify(pixels: np.ndarray) -> np.ndarray:
            # The first batch runs alone, and shows whether the model changes as it is scored.
            # If so it is put back as it was, and no other batch may run.
            with first_batch:
                if state:
                    found = answers(pixels)
                    changed.extend(pair for pair in state if not np.array_equal(*pair))
                    state.clear()
                    for variable, old in changed:
                        variable.assign(old)
                    if not changed:
                        return found
            if changed:
                raise InputError(
                    f"{self.name} changes its {changed[0][0].path} as it runs; "
                    "build it without training=True"
                )
            return answers(pixels)

        return classify
