"""NVIDIA's cards as the driver reports them, and installs that cannot work on them."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata

from .messages import InputError, log

PATIENCE = 60  # seconds; a driver that must wake many cards is slow
_ON_CPU = "--GPU_ID -1 keeps to the CPU"
_FIRST_IN_NEW_CUDNN, _NEW_CUDNN = (7, 5), (9, 11)
_LAST_IN_WHEEL = 9  # TensorFlow's wheel has kernels up to this major compute capability.
_MIG_LINE = re.compile(r"\s*MIG \S*?(\d+)gb\S*\s.*UUID: (\S+)\)")


@dataclass(frozen=True)
class Card:
    index: str
    uuid: str
    name: str
    free_mebibytes: int | None


def _nvidia_smi(*flags: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    try:
        answer = subprocess.run(
            ["nvidia-smi", *flags], capture_output=True, errors="replace", timeout=PATIENCE
        )
    except subprocess.TimeoutExpired as error:
        raise InputError(
            f"nvidia-smi gave no answer in {PATIENCE} s, so the driver may be stuck. {_ON_CPU}"
        ) from error
    return [] if answer.returncode else answer.stdout.splitlines()


def cards() -> list[Card]:
    """Each card, whether or not TensorFlow can use it. A card in slices is given as those."""
    found = []
    rows = _nvidia_smi("--query-gpu=index,uuid,name,memory.free", "--format=csv,noheader,nounits")
    listing = "\n".join(_nvidia_smi("-L"))
    for index, uuid, name, free in (row.split(", ") for row in rows if row.count(", ") == 3):
        lines = listing.partition(uuid)[2].partition("\nGPU")[0].splitlines()
        slices = [match for line in lines if (match := _MIG_LINE.match(line))]
        # A slice's free memory is not shown, so its name gives its size.
        found += [Card(index, each[2], f"{name}, a slice", 950 * int(each[1])) for each in slices]
        found += [] if slices else [Card(index, uuid, name, int(free) if free.isdigit() else None)]
    return found


def chosen_card() -> Card | None:
    """The first that CUDA_VISIBLE_DEVICES names, by its number or the start of its UUID."""
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    fitting = (each for each in cards() if wanted == each.index or each.uuid.startswith(wanted))
    return next(fitting, None) if wanted else None


def installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def check_install(capability: tuple[int, int]) -> None:
    """For a card that TensorFlow lists. These faults would show only as a crash, later."""
    cudnn = installed("nvidia-cudnn-cu12")
    if cudnn and installed("nvidia-cudnn-cu13"):
        raise InputError(
            "cuDNN is installed for both CUDA 12 (TensorFlow) and CUDA 13 (PyTorch), and one has "
            "overwritten the other's files. Run: pip uninstall -y torch torchvision "
            "nvidia-cudnn-cu12 nvidia-cudnn-cu13; install a CPU or CUDA 12 build of PyTorch; then "
            f'pip install ".[gpu,timm]". {_ON_CPU}'
        )
    if (
        cudnn
        and capability < _FIRST_IN_NEW_CUDNN
        and (*map(int, cudnn.split(".")[:2]),) >= _NEW_CUDNN
    ):
        raise InputError(
            f"cuDNN {cudnn} has no kernels for this card. "
            f'Run: pip install "nvidia-cudnn-cu12<9.11". {_ON_CPU}'
        )
    if capability[0] > _LAST_IN_WHEEL:
        log.warning(
            "This card is newer than TensorFlow's kernels, which the driver must translate; that "
            "is slow at first, and may fail. `danaa doctor` checks it"
        )


def why_unused() -> str:
    """For when TensorFlow lists no GPU."""
    if (wanted := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return "--GPU_ID or CUDA_VISIBLE_DEVICES turns it off"
    if not cards():
        return "nvidia-smi is missing, or lists no card"
    if sys.platform == "win32":
        return "TensorFlow has no GPU build for Windows; use WSL 2"
    if not chosen_card():
        return f"there is no card {wanted}; check --GPU_ID"
    if not installed("nvidia-cudnn-cu12"):
        return 'the CUDA libraries are missing; run: pip install ".[gpu]"'
    return "the CUDA libraries did not load; TF_CPP_MIN_LOG_LEVEL=0 shows why"
