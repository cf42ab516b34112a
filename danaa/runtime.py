"""Starting TensorFlow quietly, and what the hardware is good for."""

import gc
import math
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .messages import InputError, log, warn
from .parallel import cores

MAX_BATCH, MAX_IMAGE_SIZE = 4096, 2048
_MOST_LANES = 4
_CPU_IMAGES_AT_ONCE = 10
_CPU_ACTIVATION_BYTES = 900_000_000  # keeps the whole process under 3 GB
_GPU_MIB_PER_IMAGE = 400
_LARGEST_GPU_BATCH = 100
# What a batch costs besides its images, in images: repacking weights, or launching kernels.
_CPU_BATCH_COST, _GPU_BATCH_COST = 0.33, 16
_SHARING_COST = 0.07  # of the time, when all cores work on one batch


@dataclass(frozen=True)
class Device:
    name: str
    is_gpu: bool
    has_bfloat16: bool
    images_at_once: int  # by default, over all lanes
    lanes: int  # batches computed at once

    @property
    def workers(self) -> int:
        """Threads that keep the lanes fed while others decode and encode."""
        return self.lanes + (min(cores(), 8) if self.is_gpu else 1)

    def precision(self, wanted: str) -> str:
        if wanted not in ("auto", "float32", "bfloat16"):
            raise InputError(f"precision must be auto, float32 or bfloat16, not {wanted!r}")
        if wanted == "bfloat16" and not self.has_bfloat16:
            warn(f"{self.name} has no bfloat16 arithmetic; --precision float32 will be faster")
        if wanted != "auto":
            return wanted
        return "bfloat16" if self.has_bfloat16 else "float32"

    def batch_size(self, wanted: int | None, images: int, bytes_per_image: int = 0) -> int:
        """The wanted size, or the quickest that fits. Padding costs as much as an image."""
        at_once = self.images_at_once
        if bytes_per_image and not self.is_gpu:
            at_once = min(at_once, _CPU_ACTIVATION_BYTES // bytes_per_image)
        overhead = _GPU_BATCH_COST if self.is_gpu else _CPU_BATCH_COST
        return wanted or min(
            range(1, max(1, at_once // self.lanes) + 1),
            key=lambda size: math.ceil(images / (size * self.lanes)) * (size + overhead),
        )


def _nvidia_memory() -> list[int]:
    """MiB of each card that the driver reports, whether or not TensorFlow can use it."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return [int(line) for line in answer.stdout.splitlines() if line.strip().isdigit()]


@contextmanager
def _stderr_held_back() -> Iterator[None]:
    """TensorFlow's libraries log as they load, before any setting can stop them."""
    sys.stderr.flush()
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)


@dataclass
class _Process:
    is_ours: bool = False  # a library call leaves the host program's threads alone


_process = _Process()


def own_process(gpu_id: str | None = None) -> None:
    """For the command line, before TensorFlow starts."""
    if gpu_id is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu_id
    _process.is_ours = "tensorflow" not in sys.modules


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Looking for garbage among the new modules takes a quarter of TensorFlow's import."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _process.is_ours:
            gc.freeze()
        if was_on:
            gc.enable()


@cache
def tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with _stderr_held_back(), _collector_paused():
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")
    return tf


def suits_a_lane_per_core(images: int, batch_size: int | None, core_count: int) -> bool:
    """A batch to each core beats all cores on one batch, unless the last round idles many."""
    batch_size = batch_size or 1
    batches = math.ceil(images / batch_size)
    fits = core_count <= _MOST_LANES and batch_size * core_count <= _CPU_IMAGES_AT_ONCE
    return fits and -batches % core_count <= _SHARING_COST * batches


def _cpu(tf: Any) -> Device:
    one_thread_each = tf.config.threading.get_intra_op_parallelism_threads() == 1
    facts = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.*)", facts)
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
    return Device(
        name=f"CPU {model[1] if model else platform.machine()}, {cores()} cores",
        is_gpu=False,
        has_bfloat16=onednn and bool(re.search(r"\b(avx512|amx)_bf16\b", facts)),
        images_at_once=_CPU_IMAGES_AT_ONCE,
        lanes=min(cores(), _MOST_LANES) if one_thread_each else 1,
    )


@cache
def _warn_of_unused_gpu() -> None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and _nvidia_memory():
        log.warning(
            "An NVIDIA GPU is present but TensorFlow cannot use it, so this runs on the CPU. "
            'Check --GPU_ID, or install the CUDA libraries with: pip install ".[gpu]"'
        )


def start(images: int = 1, batch_size: int | None = None) -> Device:
    """Import TensorFlow, and choose how to spread this many images over the hardware."""
    tf = tensorflow()
    if gpus := tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        fitting = min(_nvidia_memory(), default=8192) // _GPU_MIB_PER_IMAGE
        return Device(
            name=f"GPU {details.get('device_name', gpus[0].name)}",
            is_gpu=True,
            has_bfloat16=details.get("compute_capability", (0, 0)) >= (8, 0),
            images_at_once=max(1, min(fitting, _LARGEST_GPU_BATCH)),
            lanes=1,
        )
    _warn_of_unused_gpu()
    if _process.is_ours and suits_a_lane_per_core(images, batch_size, cores()):
        with suppress(RuntimeError):  # A user's file may have run TensorFlow as it loaded.
            tf.config.threading.set_intra_op_parallelism_threads(1)
    _process.is_ours = False  # threads are fixed once TensorFlow has run
    return _cpu(tf)


class Lanes:
    """Lets only so many threads compute at once, and explains running out of memory."""

    def __init__(self, count: int, batch_size: int) -> None:
        self._free, self._batch_size = threading.Semaphore(count), batch_size

    @contextmanager
    def computing(self) -> Iterator[None]:
        try:
            with self._free:
                yield
        except (MemoryError, tensorflow().errors.ResourceExhaustedError) as error:
            raise out_of_memory(self._batch_size) from error


def out_of_memory(batch_size: int) -> InputError:
    return InputError(f"out of memory with {batch_size} images at a time; lower --batch_size")


@contextmanager
def exact_float32() -> Iterator[None]:
    """Recent GPUs round float32 products to TF32: fine for attacking, but not for scoring."""
    settings = tensorflow().config.experimental
    before = settings.tensor_float_32_execution_enabled()
    settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        settings.enable_tensor_float_32_execution(before)
