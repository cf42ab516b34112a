"""Decoding a large photo only once: that costs more than scoring it on a model."""

import math
import tempfile
import threading
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np

from .images import Resampling, Size, read_image

_LEAST_SHRINKAGE = 4  # so the copies take at most a quarter of the photos' space


class ShrunkPhotos:
    """Keeps its copies in a nameless file: memory stays flat, and a kill leaves nothing behind."""

    def __init__(self) -> None:
        self._offsets: dict[tuple[Path, Size, Resampling], int] = {}
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (it lives as long as this object)
        weakref.finalize(self, file.close)
        return file

    def read(
        self, path: Path, size: Size | None, resampling: Resampling = "bilinear"
    ) -> np.ndarray:
        if size is None:
            return read_image(path)
        shape = (*size, 3)
        with self._lock:
            if (path, size, resampling) in self._offsets:
                self._file.seek(self._offsets[path, size, resampling])
                return np.frombuffer(self._file.read(math.prod(shape)), np.uint8).reshape(shape)
        pixels = read_image(path, size, resampling)
        if path.stat().st_size >= _LEAST_SHRINKAGE * pixels.nbytes:
            # On a full disk the photo is simply decoded again.
            with self._lock, suppress(OSError):
                end = self._file.seek(0, 2)
                if self._file.write(pixels.tobytes()) == pixels.nbytes:
                    self._offsets[path, size, resampling] = end
        return pixels
