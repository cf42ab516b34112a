"""An attack's XLA program as files: written with TensorFlow, and run with JAX."""

import gzip
import hashlib
import json
import re
import statistics
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the name bfloat16.
import numpy as np

Argument = dict[str, Any]  # a shape and a type, with a file or with a seed
_seeded_variables: dict[Any, Argument] = {}


def stored(folder: Path, values: np.ndarray, rows: int | None = None) -> Argument:
    """Programs share equal arrays. With `rows`, the array is repeated to that length."""
    data = values.tobytes()
    file = folder / f"{hashlib.sha256(data).hexdigest()[:16]}.gz"
    if not file.exists():
        file.write_bytes(gzip.compress(data))
    shape = [rows, *values.shape[1:]] if rows else values.shape
    return {"shape": shape, "dtype": values.dtype.name, "file": file.name}


def array(folder: Path, argument: Argument) -> np.ndarray:
    shape, dtype = argument["shape"], argument["dtype"]
    if "file" in argument:
        data = gzip.decompress((folder / argument["file"]).read_bytes())
        return np.resize(np.frombuffer(data, dtype), shape)
    return _drawn(tuple(shape), dtype, argument["seed"])


@cache
def _drawn(shape: tuple[int, ...], dtype: str, seed: int) -> np.ndarray:
    """A wider spread would saturate a ResNet's softmax, and leave no gradient."""
    deviation = np.prod(shape[:-1]) ** -0.5
    return np.random.RandomState(seed).normal(0, deviation, shape).astype(dtype)


def seeded(folder: Path, variable: Any) -> Argument:
    """Give a kernel seeded values, so that only biases have to travel."""
    if (key := variable.ref()) not in _seeded_variables:
        values = np.asarray(variable.numpy())
        if values.ndim < 2:
            return stored(folder, values)
        seed = len(_seeded_variables)
        _seeded_variables[key] = {"shape": values.shape, "dtype": values.dtype.name, "seed": seed}
        variable.assign(array(folder, _seeded_variables[key]))
    return _seeded_variables[key]


def text_and_variables(function: Any, inputs: Sequence[np.ndarray]) -> tuple[str, list[Any]]:
    """A `jit_compile` function as StableHLO, and the variables that follow its inputs."""
    import tensorflow as tf

    tensors = [tf.constant(each) for each in inputs]
    traced = function.get_concrete_function(*tensors)
    by_handle = {id(variable.handle): variable for variable in traced.variables}
    text = function.experimental_get_compiler_ir(*tensors)(stage="stablehlo")
    # JAX refuses this one op.
    text = re.sub(
        r"mhlo\.copy (%[\w#]+) : (tensor<[^>]*>)", r"stablehlo.reshape \1 : (\2) -> \2", text
    )
    return text, [by_handle[id(handle)] for handle in traced.captured_inputs]


def write(file: Path, text: str, arguments: Sequence[Argument], **facts: Any) -> None:
    file.write_bytes(gzip.compress(json.dumps([text, arguments, facts]).encode()))


class Compiled:
    """A written program, on JAX's first device."""

    def __init__(self, file: Path) -> None:
        from jax.extend.backend import get_backend, get_compile_options

        text, arguments, self.facts = json.loads(gzip.decompress(file.read_bytes()))
        self.arrays = [array(file.parent, argument) for argument in arguments]
        backend, began = get_backend(), time.perf_counter()
        self._program = backend.compile_and_load(
            text, backend.devices()[:1], get_compile_options(1, 1)
        )
        self.compile_seconds = time.perf_counter() - began
        memory = self._program.get_compiled_memory_stats()
        self.gigabytes = (memory.temp_size_in_bytes + memory.argument_size_in_bytes) / 1e9

    def run(self, repeats: int) -> tuple[list[np.ndarray], float]:
        """Each repeat's images, and the median seconds."""
        import jax

        images, seconds = [], []
        for _ in range(repeats):
            # The program may take over its arguments' memory, so each run gets fresh copies.
            arguments = jax.block_until_ready([jax.device_put(each.copy()) for each in self.arrays])
            began = time.perf_counter()
            images.append(np.asarray(self._program.execute(arguments)[0]))
            seconds.append(time.perf_counter() - began)
        return images, statistics.median(seconds)
