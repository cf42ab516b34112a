"""Users' own models: functions, timm models, Keras files and SavedModels."""

import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import LifoQueue
from typing import Any

import numpy as np

from ..checkpoints.files import sha256_of
from ..messages import InputError, blamed_on
from ..runtime import Device
from ..worker import Worker
from .guests import FileFunction, TimmModel, as_scores
from .targets import Classifier, Target


class FunctionTarget(Target):
    def __init__(self, name: str, function: Callable[[np.ndarray], Any]) -> None:
        super().__init__(name)
        self._function = function

    def load(self, device: Device) -> Classifier:
        def classify(pixels: np.ndarray) -> np.ndarray:
            with blamed_on(self.name):
                return as_scores(self._function(pixels))

        return classify


class FileTarget(Target):
    """It has no identity: nothing shows what else the function reads."""

    def __init__(self, name: str, path: Path, attribute: str) -> None:
        super().__init__(name)
        if not path.is_file():
            raise InputError(f"--models {name}: {path} is not a file")
        self._path, self._attribute = path, attribute

    def load(self, device: Device) -> Classifier:
        return partial(Worker(self.name, FileFunction, self._path, self._attribute).call, "scores")


class TimmTarget(Target):
    is_standard = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if not find_spec("timm"):
            raise InputError(f'{name} needs timm: pip install ".[timm]" in the checkout')

    def load(self, device: Device) -> Classifier:
        worker = Worker(self.name, TimmModel, self.name.removeprefix("timm:"))
        self.weights = worker.call("weights")
        _, height, width = self.weights.input_size or []
        self.size, self.identity = (height, width), repr(self.weights)
        return partial(worker.call, "scores")


class TensorFlowTarget(Target):
    """A Keras model, a `.keras` file or a SavedModel, with a declared input range."""

    is_graph = True

    def __init__(self, name: str, model: Any, input_range: tuple[float, float]) -> None:
        super().__init__(name)
        if not -np.inf < input_range[0] < input_range[1] < np.inf:
            raise InputError(f"{name}: the input range must run from low to high")
        self._model, self._range = model, input_range
        self.weights.input_range = list(input_range)
        if isinstance(model, Path):
            files = sorted(model.rglob("*")) if model.is_dir() else [model]
            self.identity = repr(
                [input_range, *(sha256_of(file) for file in files if file.is_file())]
            )

    def _open(self) -> tuple[Callable[[Any], Any], Any]:
        """Return the model as a function, and the description of its input."""
        import keras
        import tensorflow as tf

        if isinstance(self._model, Path) and self._model.is_dir():
            saved = tf.saved_model.load(str(self._model))
            signature = saved.signatures["serving_default"]
            ((key, spec),) = signature.structured_input_signature[1].items()
            # Going through `saved` keeps its variables alive.
            return lambda images: saved.signatures["serving_default"](**{key: images}), spec
        model = self._model
        if isinstance(model, Path):
            model = keras.saving.load_model(model, compile=False)
        return lambda images: model(images, training=False), model.inputs[0]

    def load(self, device: Device) -> Classifier:
        import tensorflow as tf

        with blamed_on(self.name):
            call, spec = self._open()
        if len(spec.shape) != 4 or spec.shape[3] not in (3, None):
            raise InputError(
                f"{self.name} must take RGB images, channels last, not {tuple(spec.shape)}"
            )
        self.size = (spec.shape[1], spec.shape[2]) if spec.shape[1] and spec.shape[2] else None
        low, high = self._range

        def scores(pixels: tf.Tensor) -> tf.Tensor:
            images = low + tf.cast(pixels, tf.float32) * ((high - low) / 255)
            outputs = tf.nest.flatten(call(tf.cast(images, spec.dtype)))
            if len(outputs) != 1:
                raise InputError(
                    f"{self.name} has {len(outputs)} outputs; "
                    "wrap it in a FILE.py:FUNCTION that picks the scores"
                )
            return tf.cast(outputs[0], tf.float32)

        # Not every kernel can run two batches at once, so each lane traces its own.
        tracing = threading.Lock()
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

        def classify(pixels: np.ndarray) -> np.ndarray:
            with blamed_on(self.name):
                step = spec.shape[0] or len(pixels)  # a model may be saved for one batch size
                padded = np.resize(pixels, (len(pixels) + -len(pixels) % step, *pixels.shape[1:]))
                parts = np.split(padded, len(padded) // step)
                return np.concatenate([run(tf.constant(part)) for part in parts])[: len(pixels)]

        return classify
