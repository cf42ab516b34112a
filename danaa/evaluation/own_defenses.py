"""A user's function as an input defense."""

import random
import sys
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..attacks.origins import run_file
from ..messages import InputError, blamed_on
from ..worker import Worker


class _Guest:
    """In its own process, the usual generators can be seeded without touching anyone else's."""

    def __init__(self, path: Path, attribute: str) -> None:
        module, self._sha256 = run_file(path, is_alone=True)
        if not callable(function := getattr(module, attribute, None)):
            raise InputError(f"{path} has no function {attribute!r}")
        self._function = function

    def sha256(self) -> str:
        return self._sha256

    def apply(self, batch: np.ndarray, seed: int) -> np.ndarray:
        random.seed(seed)
        np.random.seed(seed)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)
        return np.asarray(self._function(batch))


class OwnDefense:
    """`FILE.py:FUNCTION` or a function, from a uint8 RGB batch to another."""

    has_gradient = False

    def __init__(self, given: Any) -> None:
        self.name = given if isinstance(given, str) else getattr(given, "__name__", "defense")
        self.record: dict[str, str | int | float] = {"name": self.name}
        self.identity = uuid.uuid4().hex  # Nothing shows what else the function reads.
        self._apply: Callable[[np.ndarray, int], Any] = lambda batch, _: given(batch)
        self._lock = threading.Lock()
        if isinstance(given, str):
            file, _, attribute = given.rpartition(":")
            if not file.endswith(".py") or not (path := Path(file).expanduser()).is_file():
                raise InputError(
                    f"--defense {given}: write FILE.py:FUNCTION, of a file that exists"
                )
            worker = Worker(given, _Guest, path, attribute)
            self._apply = lambda batch, seed: worker.call("apply", batch, seed)
            self.record["sha256"] = worker.call("sha256")

    def __call__(self, pixels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        with self._lock, blamed_on(self.name):
            result = np.asarray(self._apply(pixels[None].copy(), int(generator.integers(2**32))))
        if result.dtype != np.uint8 or result.ndim != 4 or result.shape[::3] != (1, 3):
            raise InputError(
                f"{self.name} must return uint8 shaped [images, height, width, 3], as it is given, "
                f"not {result.dtype} shaped {result.shape}; scale, round and cast its result"
            )
        return np.asarray(result[0])
