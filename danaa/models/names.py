"""The one parser of model names, for sources and targets alike."""

import os
import re
from pathlib import Path
from typing import Any

from ..checkpoints.catalogue import MODELS, find_model
from ..checkpoints.store import Store
from ..inputs.images import Size
from ..messages import InputError
from .guests import is_torch
from .model import Model, Range, checked_range
from .python_models import FileModel, FunctionModel, TimmModel, TorchObject, is_listed_timm
from .slim import OwnCheckpoint, SlimModel
from .tensorflow_models import TensorFlowModel, is_keras

_NUMBER = r"-?[0-9]*\.?[0-9]+"


def _names_a_path(text: str) -> bool:
    bare = re.sub(r"^[\w-]+=|(?<=\.py):[\w-]*(@[-0-9.:]*)?$|@[-0-9.:]*$", "", text)
    return any(os.path.exists(os.path.expanduser(each)) for each in (text, bare, f"{bare}.index"))


def listed(values: Any, separator: str = ",") -> list[Any]:
    """Flatten `a,b` and `[a, b]`. A path that exists stays whole, and so does an object."""
    found: list[Any] = []
    for value in [] if values is None else values if type(values) in (list, tuple) else [values]:
        if not isinstance(value, str | Path):
            found.append(value)
            continue
        pieces = str(value).split(separator)
        while pieces:
            longest_first = range(len(pieces), 1, -1)
            end = next((n for n in longest_first if _names_a_path(separator.join(pieces[:n]))), 1)
            found.append(separator.join(pieces[:end]).strip())
            del pieces[:end]
    return found


def is_public(name: str) -> bool:
    """Whether a stored name can be opened unasked. A user's file could hold any code."""
    return name in MODELS or is_listed_timm(name)


def _own_model(text: str, size: Size | None) -> Model | None:
    if text.startswith("timm:"):
        return TimmModel(text)
    match = re.fullmatch(f"(.+)@({_NUMBER}):({_NUMBER})", text)
    bare = match[1] if match else text
    input_range = checked_range(text, (float(match[2]), float(match[3]))) if match else None
    if match := re.fullmatch(r"(.+\.py):(\w+)", bare):
        return FileModel(text, Path(match[1]).expanduser(), match[2], input_range, size)
    path = Path(bare).expanduser()
    if path.suffix == ".py":
        raise InputError(f"name the function or model in {bare}: {bare}:NAME")
    if path.suffix in (".pt", ".pth"):
        raise InputError(
            f"{bare} holds weights but no code; build the model in a Python file, and name it as "
            "FILE.py:NAME@LOW:HIGH"
        )
    if input_range:
        if not path.exists():
            raise InputError(f"{text}: there is no {path}")
        return TensorFlowModel(text, path, input_range, size)
    if path.suffix in (".keras", ".h5") or (path / "saved_model.pb").exists():
        raise InputError(f"declare the input range of {text}: {text}@0:255, @0:1 or @-1:1")
    if match := re.fullmatch(r"([\w-]+)=(.+)", text):
        architecture = find_model(match[1]).architecture
        return OwnCheckpoint(text, architecture, Path(match[2]).expanduser(), size)
    if ".ckpt" in path.name:
        raise InputError(f"name the architecture of {text}: inception_v3={text}, say")
    return None


def needs_range(model: Any) -> bool:
    return is_keras(model) or is_torch(model)


def model_for(
    given: Any,
    store: Store,
    checkpoint: Path | None = None,
    size: Size | None = None,
    input_range: Range | None = None,
) -> Model:
    """`size` is for a model that has none of its own, and `input_range` for an object."""
    if isinstance(given, str) and not (model := _own_model(given, size)):
        return SlimModel(find_model(given), store, checkpoint, size)
    if checkpoint:
        raise InputError("--checkpoint is for the catalogue's models; this one has its own weights")
    if isinstance(given, str) and model:
        return model
    if is_keras(given):
        return TensorFlowModel(given.name, given, checked_range(given.name, input_range), size)
    name = getattr(given, "__name__", type(given).__name__)
    if is_torch(given):
        return TorchObject(name, given, checked_range(name, input_range), size)
    if not callable(given):
        raise InputError(f"a model is a name, a Keras or PyTorch model or a function, not {name}")
    return FunctionModel(name, given)
