"""Users' own models: functions, timm models, Keras files and SavedModels."""

import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import LifoQueue
from typing import Any

import numpy as np

from ..messages import InputError
from ..runtime import Device
from .targets import Classifier, Target


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Turn a failure in the user's model into one line that says where it arose."""
    import traceback

    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if "out of memory" in str(error) or type(error).__name__ == "ResourceExhaustedError":
            raise MemoryError from error
        frame = traceback.extract_tb(error.__traceback__)[-1]
        reason = " ".join(str(error).split())[:300]
        raise InputError(
            f"{name} failed at {frame.filename}:{frame.lineno}: {type(error).__name__}: {reason}"
        ) from error


class FunctionTarget(Target):
    def __init__(self, name: str, function: Callable[[np.ndarray], Any]) -> None:
        super().__init__(name)
        self._function = function

    @classmethod
    def from_file(cls, name: str, path: Path, attribute: str) -> "FunctionTarget":
        spec = importlib.util.spec_from_file_location(f"danaa_target_{path.stem}", path)
        if not path.is_file() or not spec or not spec.loader:
            raise InputError(f"--models {name}: {path} is not a file")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(path.resolve().parent))  # as if it were run as a script
        with blamed_on(name):
            spec.loader.exec_module(module)
        if not callable(function := getattr(module, attribute, None)):
            raise InputError(f"--models {name}: {path} has no function {attribute!r}")
        return cls(name, function)

    def load(self, device: Device) -> Classifier:
        def classify(pixels: np.ndarray) -> np.ndarray:
            with blamed_on(self.name):
                scores = self._function(pixels)
                is_torch = hasattr(scores, "detach")
                return np.asarray(scores.detach().float().cpu() if is_torch else scores, np.float64)

        return classify


class TimmTarget(Target):
    """The whole image, with no crop, at the model's own size and normalisation."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._model_name = name.removeprefix("timm:")
        try:
            import timm
        except ImportError as error:
            raise InputError(f'{name} needs timm: pip install ".[timm]" in the checkout') from error
        with blamed_on(name):
            if not self._model_name.startswith("hf-hub:") and not timm.is_model(self._model_name):
                raise InputError(
                    f"timm has no model {self._model_name!r}; see timm.list_pretrained()"
                )

    def load(self, device: Device) -> Classifier:
        import timm
        import torch

        place = "cuda" if torch.cuda.is_available() else "cpu"
        torch.backends.cudnn.allow_tf32 = False
        with blamed_on(self.name):
            model = timm.create_model(self._model_name, pretrained=True).eval()
        model = model.to(place, memory_format=torch.channels_last)
        config = timm.data.resolve_model_data_config(model)
        self.size = tuple(config["input_size"][1:])
        self.weights = self.weights | {key: config[key] for key in ("input_size", "mean", "std")}
        mean, deviation = (torch.tensor(config[key], device=place) for key in ("mean", "std"))

        def classify(pixels: np.ndarray) -> np.ndarray:
            with torch.inference_mode(), blamed_on(self.name):
                images = (torch.from_numpy(pixels).to(place) / 255 - mean) / deviation
                return np.asarray(model(images.permute(0, 3, 1, 2)).cpu())

        return classify


class TensorFlowTarget(Target):
    """A Keras model, a `.keras` file or a SavedModel, with a declared input range."""

    is_graph = True

    def __init__(self, name: str, model: Any, input_range: tuple[float, float]) -> None:
        super().__init__(name)
        if not -np.inf < input_range[0] < input_range[1] < np.inf:
            raise InputError(f"{name}: the input range must run from low to high")
        self._model, self._range = model, input_range
        self.weights["input_range"] = list(input_range)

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
