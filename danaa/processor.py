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


@contextmanager
def onednn_preferred() -> Iterator[None]:
    """TensorFlow reads the switch as it is imported, and leaves oneDNN off on most AVX2 CPUs.

    It is then taken back, since users' own code in other processes may run one image at a time.
    """
    is_ours = _SWITCH not in os.environ and _may_use("avx2", "SSE41|AVX")
    os.environ.update({_SWITCH: "1"} if is_ours else {})
    try:
        yield
    finally:
        if is_ours:
            del os.environ[_SWITCH]


def uses_onednn() -> bool:
    # TensorFlow has no public way to ask this.
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    return bool(IsMklEnabled())


def has_bfloat16() -> bool:
    return uses_onednn() and _may_use("(avx512|amx)_bf16", f"{_BELOW_AVX512}|AVX512_CORE(_VNNI)?")


def least_batch() -> int:
    """For one image TensorFlow does not repack a float32 kernel (`hwio` in mkl_conv_ops.cc).

    Without AVX-512 only oneDNN's reference code takes that, and it is hundreds of times slower.
    """
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return 2 if is_x86 and uses_onednn() and not _may_use("avx512f", _BELOW_AVX512) else 1
