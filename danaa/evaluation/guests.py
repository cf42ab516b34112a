"""Targets as they are in a worker's process. Nothing here imports TensorFlow."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ..messages import InputError
from ..records.manifest import Weights

_IMAGENET_HEADS = (1000, 1001)


def as_scores(scores: Any) -> np.ndarray:
    is_torch = hasattr(scores, "detach")
    return np.asarray(scores.detach().float().cpu() if is_torch else scores, np.float64)


class FileFunction:
    def __init__(self, path: Path, attribute: str) -> None:
        spec = importlib.util.spec_from_file_location(f"danaa_target_{path.stem}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(path.resolve().parent))  # as if it were run as a script
        sys.argv[:] = [str(path)]
        spec.loader.exec_module(module)
        if not callable(function := getattr(module, attribute, None)):
            raise InputError(f"{path} has no function {attribute!r}")
        self._function = function

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        return as_scores(self._function(pixels))


def _check_head(name: str, classes: int, counts: tuple[int, ...] | None) -> None:
    if not classes or (counts and classes not in counts):
        head = f"{classes:,} classes" if classes else "no classifier head"
        raise InputError(
            f"timm:{name} has {head}, not ImageNet's 1000 classes; name weights whose tag ends in "
            "in1k, from timm.list_pretrained()"
        )


class TimmModel:
    """The whole image, with no crop, at the model's own size and normalisation."""

    def __init__(self, name: str) -> None:
        import timm
        import torch

        is_listed = not name.startswith(("hf-hub:", "hf_hub:", "local-dir:"))
        if is_listed and not timm.is_model(name):
            raise InputError(f"timm has no model {name!r}; see timm.list_pretrained()")
        if is_listed:  # This is known before the download.
            _check_head(name, timm.get_pretrained_cfg(name).num_classes, _IMAGENET_HEADS)
        model = timm.create_model(name, pretrained=True).eval()
        _check_head(name, model.num_classes, None)
        digest = hashlib.sha256()
        for value in model.state_dict().values():
            digest.update(value.numpy().tobytes())
        config = timm.data.resolve_model_data_config(model)
        self._weights = Weights(
            "user",
            f"timm:{name}",
            digest.hexdigest(),
            **{key: list(config[key]) for key in ("input_size", "mean", "std")},
        )
        self._place = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = model.to(self._place, memory_format=torch.channels_last)

    def weights(self) -> Weights:
        return self._weights

    def scores(self, pixels: np.ndarray) -> np.ndarray:
        import torch

        images, mean, deviation = (
            torch.tensor(values, device=self._place)
            for values in (pixels, self._weights.mean, self._weights.std)
        )
        with torch.inference_mode():
            return as_scores(self._model(((images / 255 - mean) / deviation).permute(0, 3, 1, 2)))
