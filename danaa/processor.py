"""What this CPU offers to oneDNN, whose kernels TensorFlow can use."""

import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SWITCH = "TF_ENABLE_ONEDNN_OPTS"
_BELOW_AVX512 = "SSE41|AVX|AVX2.*"  # values of ONEDNN_MAX_CPU_ISA


def _facts() -> str:
    return Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""


def _may_use(feature: str, too_low: str) -> bool:
    is_held_back = re.fullmatch(too_low, os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper())
    return not is_held_back and bool(re.search(rf"\b{feature}\b", _facts()))


def name() -> str:
    model = re.search(r"model name\s*: (.*)", _facts())
    return model[1] if model else platform.machine()


def _lacks_avx512() -> bool:
    """Then oneDNN has no bfloat16 convolution, and only reference code for one float32 image.

    That is hundreds of times slower. It comes of `hwio` in TensorFlow's mkl_conv_ops.cc.
    """
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and not _may_use("avx512f", _BELOW_AVX512)


def settings_for_any_work() -> dict[str, str]:
    """For a process that may run one image at a time, or bfloat16."""
    return {_SWITCH: "0"} if _lacks_avx512() else {}


@contextmanager
def onednn_chosen(is_usual_work: bool) -> Iterator[None]:
    """TensorFlow reads the switch as it is imported. By itself it is off on most AVX2 CPUs."""
    settings = {_SWITCH: "1"} if _may_use("avx2", "SSE41|AVX") else {}
    settings |= {} if is_usual_work else settings_for_any_work()
    ours = {key: value for key, value in settings.items() if key not in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for key in ours:
            del os.environ[key]


def uses_onednn() -> bool:
    # TensorFlow has no public way to ask this.
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    return bool(IsMklEnabled())


def has_bfloat16() -> bool:
    return uses_onednn() and _may_use("(avx512|amx)_bf16", f"{_BELOW_AVX512}|AVX512_CORE(_VNNI)?")


def least_batch() -> int:
    return 2 if uses_onednn() and _lacks_avx512() else 1
