"""Models that Python code makes: timm's, those in a user's file, and objects given to the API."""

import hashlib
import re
import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..attacks.origins import run_file
from ..checkpoints.archives import cache_dir, staging
from ..checkpoints.hub import can_be_fetched
from ..inputs.images import Size
from ..messages import InputError, blamed_on, log
from ..nets.imported.exported import FORMAT_VERSION, Exported
from ..nets.interface import Network, NetworkError
from ..records.manifest import Weights
from ..runtime import Device
from ..worker import Worker
from . import guests
from .model import Classifier, Model, Range
from .slopes import Slopes
from .tensorflow_models import TensorFlowModel

Call = Callable[..., Any]  # from the name of a guest's method, and its arguments, to its result
_WEIGHTS_RECORD = "weights.json"


class FunctionModel(Model):
    def __init__(self, name: str, function: Callable[[np.ndarray], Any]) -> None:
        super().__init__(name)
        self._function = function

    def classifier(self, device: Device) -> Classifier:
        def classify(pixels: np.ndarray) -> np.ndarray:
            with blamed_on(self.name):
                return guests.as_scores(self._function(pixels))

        return classify


@contextmanager
def _still_a_target() -> Iterator[None]:
    try:
        yield
    except NetworkError as error:
        raise NetworkError(f"{error}. It can still be a target") from error


class _Hosted(Model):
    """A target runs where it was made. A PyTorch source is imported from there, once."""

    _begun: Call | None = None

    @abstractmethod
    def _start(self) -> Call: ...

    def _describe(self, weights: Weights) -> None:
        self.weights = weights
        if weights.input_size:
            self.size = weights.input_size[1], weights.input_size[2]

    def begin_loading(self) -> None:
        self._begun = self._start()

    def _running(self) -> Call:
        """A guest that was begun early stays, and serves for both scores and slopes."""
        return self._begun or self._start()

    def classifier(self, device: Device) -> Classifier:
        call = self._running()
        self._describe(call("weights"))
        return partial(call, "scores")

    def channels(self, size: Size) -> int:
        return int(self._running()("channels", size))

    def slopes(self, device: Device, size: Size) -> Slopes | None:
        """PyTorch's own gradient serves every module, also one that cannot be imported."""
        call = self._running()
        return partial(call, "slopes") if call("has_slopes") else None

    def _export(self, call: Call, folder: Path) -> None:
        call("export", folder)
        weights = call("weights")
        weights.code = Exported.digest(folder)
        (folder / _WEIGHTS_RECORD).write_bytes(msgspec.json.encode(weights))

    def _imported(
        self, key: object, fill: Callable[[Path], object], device: Device, precision: str
    ) -> Network:
        """`fill` writes the export into a folder. It is called only if `key` is new."""
        from ..nets.imported.network import ImportedNetwork, check

        digest = hashlib.sha256(ascii([FORMAT_VERSION, key]).encode()).hexdigest()
        folder = cache_dir() / "imported" / digest[:24]
        if not folder.is_dir():
            log.info("Importing %s from PyTorch, once", self.name)
            with staging(folder) as staged, _still_a_target():
                fill(staged)
                check(Exported.load(staged))
        network = ImportedNetwork(Exported.load(folder), precision, for_xla=device.is_gpu)
        self._describe(msgspec.json.decode((folder / _WEIGHTS_RECORD).read_bytes(), type=Weights))
        return network

    def _exported_afresh(self, call: Call, device: Device, precision: str) -> Network:
        """Code can read anything, so only its graph shows whether an earlier check still holds."""
        with tempfile.TemporaryDirectory() as scratch:
            with _still_a_target():
                self._export(call, Path(scratch))
            key = Path(scratch, _WEIGHTS_RECORD).read_text()
            fill = partial(shutil.copytree, scratch, dirs_exist_ok=True)
            return self._imported(key, fill, device, precision)


def is_listed_timm(name: str) -> bool:
    """Whether the name alone fixes the weights, as it does not for a folder or a repository."""
    return bool(re.fullmatch(r"timm:[\w.]+", name))


class TimmModel(_Hosted):
    is_standard = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if not find_spec("timm"):
            raise InputError(f'{name} needs timm: pip install ".[timm]" in the checkout')

    def _start(self) -> Call:
        return Worker(self.name, guests.from_timm, self.name.removeprefix("timm:")).call

    def can_be_fetched(self) -> bool:
        """Fetch the weights of a name with a tag, unless they are here already."""
        return can_be_fetched(self.name.replace(":", "/"))

    def _describe(self, weights: Weights) -> None:
        super()._describe(weights)
        self.identity = repr(weights)

    def version(self) -> Hashable:
        return (self.name, metadata.version("timm")) if is_listed_timm(self.name) else object()

    def network(self, device: Device, precision: str) -> Network:
        if is_listed_timm(self.name):
            return self._imported(
                self.version(), lambda to: self._export(self._start(), to), device, precision
            )
        return self._exported_afresh(self._start(), device, precision)


class TorchObject(_Hosted):
    """PyTorch is in this process already. A copy is used, so that the caller's keeps its mode."""

    def __init__(self, name: str, module: Any, input_range: Range, size: Size | None) -> None:
        super().__init__(name)
        self._module, self._size = module, size
        self.weights.input_range = list(input_range)

    def _start(self) -> Call:
        def call(method: str, *arguments: Any) -> Any:
            with blamed_on(self.name):
                return getattr(guest, method)(*arguments)

        with blamed_on(self.name):
            guest = guests.Module(deepcopy(self._module), self.weights, self._size)
        return call

    def network(self, device: Device, precision: str) -> Network:
        return self._exported_afresh(self._start(), device, precision)


class FileModel(_Hosted):
    """`FILE.py:NAME`. It has no identity, since nothing shows what else the file reads."""

    def __init__(
        self, name: str, path: Path, attribute: str, input_range: Range | None, size: Size | None
    ) -> None:
        super().__init__(name)
        if not path.is_file():
            raise InputError(f"{name}: {path} is not a file")
        self._path, self._attribute, self._range, self._size = path, attribute, input_range, size

    def _start(self) -> Call:
        arguments = self.name, self._path, self._attribute, self._range, self._size
        return Worker(self.name, guests.from_file, *arguments).call

    def network(self, device: Device, precision: str) -> Network:
        call = self._start()
        if call("is_pytorch"):
            return self._exported_afresh(call, device, precision)
        if not self._range:
            return super().network(device, precision)
        self._describe(call("weights"))
        keras_model = getattr(run_file(self._path)[0], self._attribute)
        own = TensorFlowModel(self.name, keras_model, self._range, self._size)
        network = own.network(device, precision)
        self.own_precision = own.own_precision
        return network
