"""Running batches a few at a time, and in smaller parts when memory runs out."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from .messages import InputError, log
from .runtime import tensorflow


def out_of_memory(batch_size: int) -> InputError:
    remedy = "lower --batch_size" if batch_size > 1 else "use smaller images or a smaller model"
    return InputError(f"out of memory with --batch_size {batch_size}; {remedy}")


def in_parts(function: Callable[..., Any], size: int, *arrays: np.ndarray) -> Any:
    """The last part is filled up, so that no other shape is traced."""
    count = len(arrays[0])
    if size == count:
        return function(*arrays)
    rows = np.arange(count + -count % size).clip(max=count - 1).reshape(-1, size)
    parts = [function(*(array[each] for array in arrays)) for each in rows]
    return tensorflow().nest.map_structure(lambda *each: np.concatenate(each)[:count], *parts)


class Lanes:
    def __init__(self, count: int, least_batch: int = 1) -> None:
        self._free, self._least = threading.Semaphore(count), least_batch
        self._most: int | None = None  # images in a part, once memory has run out

    def run(self, function: Callable[..., Any], *arrays: np.ndarray) -> Any:
        """The arrays, and the function's one or more results, have a row for each image."""
        with self._free:
            while True:
                size = max(min(self._most or len(arrays[0]), len(arrays[0])), self._least)
                try:
                    return in_parts(function, size, *arrays)
                except (MemoryError, tensorflow().errors.ResourceExhaustedError) as error:
                    if size == self._least:
                        raise out_of_memory(1) from error
                self._most = min(self._most or size, max((size + 1) // 2, self._least))
                log.warning(
                    "Out of memory with %d images at a time; going on with %d", size, self._most
                )
