"""Starting TensorFlow quietly, and what the hardware is good for."""

import gc
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from . import cards, limits, processor
from .limits import cores
from .messages import InputError, log, warn

MAX_BATCH, MAX_IMAGE_SIZE = 4096, 2048
_MOST_LANES = 4  # with one core each
_CORES_IN_A_WIDE_LANE = 4
_CPU_IMAGES_AT_ONCE = 10
_CPU_ACTIVATION_BYTES = 900_000_000  # This keeps the whole process under 3 GB.
_BASE_BYTES = 1_300_000_000  # for TensorFlow and a source's weights
_PEAK_OVER_ACTIVATIONS = 3
_LEAST_ADDRESS_SPACE = 8 * 2**30
_GPU_BYTES_PER_IMAGE = 400 * 2**20  # where a model's own need is not known
_UNKNOWN_CARD_MEBIBYTES = 4096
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
    activation_bytes: int = _CPU_ACTIVATION_BYTES  # what the images under way may keep
    least_batch: int = 1  # Fewer images are padded to this, since they would take longer.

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
        if bytes_per_image:
            most = _LARGEST_GPU_BATCH if self.is_gpu else at_once
            at_once = min(most, self.activation_bytes // bytes_per_image)
        overhead = _GPU_BATCH_COST if self.is_gpu else _CPU_BATCH_COST
        sizes = [wanted] if wanted else range(1, max(1, at_once // self.lanes) + 1)
        return min(
            (max(size, self.least_batch) for size in sizes),
            key=lambda size: math.ceil(images / (size * self.lanes)) * (size + overhead),
        )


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
    is_usual_work: bool = True


_process = _Process()


def own_process(gpu_id: str | None = None) -> None:
    """For the command line, before TensorFlow starts."""
    if gpu_id is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu_id
    _process.is_ours = "tensorflow" not in sys.modules


def expect_any_work() -> None:
    """For bfloat16 on demand, or a model that may be saved for one image at a time."""
    _process.is_usual_work = False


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
    limit = limits.address_space() or math.inf
    if "tensorflow" not in sys.modules and limit < _LEAST_ADDRESS_SPACE:
        raise InputError(
            f"`ulimit -v` allows {limit / 2**30:.1f} GiB of addresses, and TensorFlow reserves far "
            f"more than it uses; allow {_LEAST_ADDRESS_SPACE >> 30} GiB or more, and limit memory "
            "with a cgroup or --batch_size"
        )
    is_quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # --GPU_ID then counts as nvidia-smi.
    with (
        _stderr_held_back() if is_quiet else nullcontext(),
        processor.onednn_chosen(_process.is_usual_work) if _process.is_ours else nullcontext(),
        _collector_paused(),
    ):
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


def _cpu(one_thread_each: bool) -> Device:
    # One small batch cannot keep many cores busy, so a large machine takes several at once.
    wide_lanes = max(1, cores() // _CORES_IN_A_WIDE_LANE)
    share = max(1, wide_lanes / 2)
    room = max(0, limits.memory() - _BASE_BYTES) / _PEAK_OVER_ACTIVATIONS
    return Device(
        name=f"CPU {processor.name()}, {cores()} cores",
        is_gpu=False,
        has_bfloat16=processor.has_bfloat16(),
        images_at_once=int(_CPU_IMAGES_AT_ONCE * share),
        lanes=min(cores(), _MOST_LANES) if one_thread_each else wide_lanes,
        activation_bytes=int(min(_CPU_ACTIVATION_BYTES * share, room)),
        least_batch=processor.least_batch(),
    )


@cache
def _gpu(name: str, capability: tuple[int, int]) -> Device:
    """Its free memory is read once, before TensorFlow has taken any."""
    cards.check_install(capability)
    card = cards.chosen_card()
    free = 2**20 * ((card and card.free_mebibytes) or _UNKNOWN_CARD_MEBIBYTES)
    return Device(
        name=f"GPU {name}",
        is_gpu=True,
        has_bfloat16=capability >= (8, 0),
        images_at_once=max(1, min(free // _GPU_BYTES_PER_IMAGE, _LARGEST_GPU_BATCH)),
        lanes=1,
        activation_bytes=free // _PEAK_OVER_ACTIVATIONS,
    )


@cache
def _warn_of_unused_gpu() -> None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and cards.cards():
        log.warning(
            "An NVIDIA GPU is present but TensorFlow cannot use it, so this runs on the CPU: %s",
            cards.why_unused(),
        )


def start(images: int = 1, batch_size: int | None = None) -> Device:
    """Import TensorFlow, and choose how to spread this many images over the hardware."""
    tf = tensorflow()
    if gpus := tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        return _gpu(
            details.get("device_name", gpus[0].name), details.get("compute_capability", (0, 0))
        )
    _warn_of_unused_gpu()
    least = processor.least_batch()
    batch_size = batch_size and max(batch_size, least)
    is_narrow = images >= least * cores() and suits_a_lane_per_core(images, batch_size, cores())
    # TensorFlow would start a thread for every core that it sees, whatever the quota.
    if _process.is_ours and (is_narrow or cores() < limits.visible_cores()):
        with suppress(RuntimeError):  # A user's file may have run TensorFlow as it loaded.
            tf.config.threading.set_intra_op_parallelism_threads(1 if is_narrow else cores())
    _process.is_ours = False  # Threads are fixed once TensorFlow has run.
    return _cpu(tf.config.threading.get_intra_op_parallelism_threads() == 1)


def is_gpu_fault(error: Exception) -> bool:
    tf = sys.modules.get("tensorflow")
    return bool(
        tf and isinstance(error, tf.errors.OpError) and tf.config.get_visible_devices("GPU")
    )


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
