"""Models as they are in a worker's process. PyTorch's never import TensorFlow."""

import hashlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..attacks.origins import run_file
from ..attacks.sizes import LUMA
from ..inputs.classes import is_imagenet
from ..inputs.images import Size
from ..messages import InputError
from ..records.manifest import Weights
from ..runtime import start
from .model import Range, needs_size
from .slopes import Look, Slopes
from .tensorflow_models import TensorFlowModel, is_keras


def as_scores(scores: Any) -> np.ndarray:
    is_torch = hasattr(scores, "detach")
    return np.asarray(scores.detach().float().cpu() if is_torch else scores, np.float64)


def is_torch(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


class Function:
    def __init__(self, function: Any, weights: Weights) -> None:
        self._function, self._weights = function, weights

    def is_pytorch(self) -> bool:
        return False

    def has_slopes(self) -> bool:
        return False

    def channels(self, size: Size) -> int:
        return 3

    def weights(self) -> Weights:
        return self._weights

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        return as_scores(self._function(pixels))


class Differentiable(Function, ABC):
    """A guest whose `slopes` the host calls as a `Slopes`."""

    _slopes: Slopes | None = None

    @abstractmethod
    def _new_slopes(self, size: Size) -> Slopes: ...

    def has_slopes(self) -> bool:
        return True

    def slopes(self, pixels: np.ndarray, weights: np.ndarray) -> Look:
        self._slopes = self._slopes or self._new_slopes((pixels.shape[1], pixels.shape[2]))
        return self._slopes(pixels, weights)


class KerasModel(Differentiable):
    def __init__(self, model: TensorFlowModel, sha256: str) -> None:
        self._model, classify = model, model.classifier(start())
        super().__init__(classify, replace(model.weights, path=model.name, code=sha256))

    def channels(self, size: Size) -> int:
        return self._model.channels(size)

    def _new_slopes(self, size: Size) -> Slopes:
        return self._model.slopes(start(), size)


class Module(Differentiable):
    """A `torch.nn.Module`, which takes `(x - mean) / std` as NCHW, with `x` in the input range."""

    def __init__(self, module: Any, weights: Weights, size: Size | None) -> None:
        import torch

        digest = hashlib.sha256()
        for value in filter(torch.is_tensor, module.state_dict().values()):
            digest.update(value.detach().cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
        super().__init__(module.float().eval(), replace(weights, fingerprint=digest.hexdigest()))
        self._channels = weights.input_size[0] if weights.input_size else None
        side = getattr(module, "image_size", None)
        size = size or ((side, side) if isinstance(side, int) else None)
        if size and not weights.input_size:
            self._weights.input_size = [self.channels(size), *size]

    def is_pytorch(self) -> bool:
        return True

    def channels(self, size: Size) -> int:
        """A module does not declare its input, so RGB is tried, and then grey."""
        import torch

        failures = []
        for channels in () if self._channels else (3, 1):
            try:
                with torch.no_grad():
                    self._function.cpu()(torch.zeros(2, channels, *size))
                self._channels = channels
                break
            except (RuntimeError, ValueError, AssertionError) as error:
                failures.append(" ".join(str(error).split())[:200])
        if not self._channels:
            raise InputError(
                f"{self._weights.path} takes neither RGB nor grey images of {size[0]}x{size[1]}, "
                f"channels first ({failures[0]}); give its own size as --image_size"
            )
        return self._channels

    def _classifier(self, size: Size | None = None) -> Any:
        from ..nets.imported.export import Classifier

        weights = self._weights
        if not size and not weights.input_size:
            raise needs_size(weights.path)
        height, width = size or (weights.input_size or [])[1:]
        shape = height, width, self.channels((height, width))
        low, high = weights.input_range or (0, 1)
        return Classifier.of(
            self._function, shape, (low, high), weights.mean or 0, weights.std or 1
        )

    def _steps(self, size: Size) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
        """From float grey levels, channels last, to the module's input, and on to its scores."""
        import torch

        classifier, place = self._classifier(size), "cuda" if torch.cuda.is_available() else "cpu"
        self._function.to(place)

        def prepare(pixels: Any) -> Any:
            images = pixels / 127.5 - 1
            images = images if self._channels == 3 else images @ torch.tensor(LUMA)[:, None]
            return classifier.normalised(images).to(place)

        return prepare, classifier.scores

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        import torch

        prepare, scores = self._steps((pixels.shape[1], pixels.shape[2]))
        with torch.no_grad():
            return as_scores(scores(prepare(torch.tensor(pixels))))

    def _new_slopes(self, size: Size) -> Slopes:
        from .torch_slopes import TorchSlopes

        self._function.requires_grad_(False)
        return TorchSlopes(*self._steps(size))

    def export(self, folder: Path) -> None:
        from ..nets.imported.export import export

        export(self._classifier()).save(folder)


def from_file(
    name: str, path: Path, attribute: str, input_range: Range | None, size: Size | None
) -> Function:
    module, sha256 = run_file(path, is_alone=True)
    if not callable(found := getattr(module, attribute, None)):
        raise InputError(f"{path} has no function or model {attribute!r}")
    weights = Weights("user", name, None, input_range and list(input_range), code=sha256)
    is_model = is_keras(found) or is_torch(found)
    if is_model and not input_range:
        raise InputError(f"declare the input range of {name}: {name}@0:1, @0:255 or @-1:1")
    if not input_range:
        return Function(found, weights)
    if not is_model:
        raise InputError(
            f"{name}: a range is for a torch.nn.Module or a Keras model, built and with its "
            "weights loaded; a function gets uint8 images, and takes no range"
        )
    if not is_keras(found):
        return Module(found, weights, size)
    return KerasModel(TensorFlowModel(name, found, input_range, size), sha256)


def _check_head(name: str, classes: int, must_be_imagenets: bool) -> None:
    if not classes or (must_be_imagenets and not is_imagenet(classes)):
        head = f"{classes:,} classes" if classes else "no classifier head"
        raise InputError(
            f"timm:{name} has {head}, not ImageNet's 1000 classes; name weights whose tag ends in "
            "in1k, from timm.list_pretrained()"
        )


def from_timm(name: str) -> Module:
    """It sees the whole image, with no crop, at its own size and normalisation."""
    import timm
    import torch

    is_listed = not name.startswith(("hf-hub:", "hf_hub:", "local-dir:"))
    if is_listed and not timm.is_model(name):
        raise InputError(f"timm has no model {name!r}; see timm.list_pretrained()")
    if is_listed:  # This is known before the download.
        _check_head(name, timm.get_pretrained_cfg(name).num_classes, must_be_imagenets=True)
    model = timm.create_model(name, pretrained=True)
    _check_head(name, model.num_classes, must_be_imagenets=False)
    config = timm.data.resolve_model_data_config(model)
    facts: dict[str, Any] = {key: list(config[key]) for key in ("input_size", "mean", "std")}
    guest = Module(model, Weights("user", f"timm:{name}", None, **facts), None)
    model.to(memory_format=torch.channels_last)
    return guest
