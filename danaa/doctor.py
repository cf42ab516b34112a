"""What this machine offers, and whether an attack on it gives the CPU's result."""

import platform
from collections.abc import Iterator
from functools import partial

import numpy as np

from . import cards, limits, processor, runtime
from .attacks import loop
from .attacks.draws import image_keys
from .attacks.graphs import Program
from .attacks.lazy import Tensor
from .attacks.registry import make_attack
from .nets.architectures import Architecture
from .probes import probe_images

LEAST_AGREEMENT = 0.97  # Rounding alone turns the sign of a few values near zero.
_LIBRARIES = "tensorflow keras numpy nvidia-cudnn-cu12 nvidia-cudnn-cu13 torch timm"
_SIDE, _CLASSES = 64, 10


def small_network(images: Tensor, classes: int) -> object:
    """It has each kind of layer that the Inceptions do."""
    from .nets.blocks import average_pool, conv, halving_conv, halving_pool, inception, mixed

    branches = [conv("Conv2d_0a_1x7", 16), conv("Conv2d_0b_7x1", 16)], [average_pool()]
    layers = [halving_conv("Conv2d_1a_3x3", 16), halving_pool("MaxPool_1b_3x3")]
    layers += [mixed("Mixed_2", *branches), conv("Conv2d_3a_3x3", 32)]
    return inception("Small", images, layers, classes, "AvgPool_1a")


def facts() -> Iterator[tuple[str, str]]:
    """Those that need no TensorFlow come first, since starting it may be what fails."""
    yield "System", f"{platform.platform()}, Python {platform.python_version()}"
    found = ((name, cards.installed(name)) for name in _LIBRARIES.split())
    yield "Libraries", ", ".join(f"{name} {version}" for name, version in found if version)
    yield "Limits", f"{limits.cores()} cores, {limits.memory() / 1e9:.1f} GB"
    for card in cards.cards():
        yield f"Card {card.index}", f"{card.name}, {card.free_mebibytes or 'unknown'} MiB free"
    device = runtime.start()
    yield "Device", f"{device.name}; attacks run in {device.precision('auto')}"
    if not device.is_gpu:
        yield "oneDNN", "on" if processor.uses_onednn() else "off"
        yield "No GPU", cards.why_unused()


def _attacked(place: str, xla: bool) -> np.ndarray:
    from .nets.slim_network import SlimNetwork, trace

    architecture = Architecture("small", f"{__name__}:small_network", "Small/Small/Mixed_2/concat")
    blueprint, random = trace(architecture, "float32", _SIDE, _CLASSES), np.random.default_rng(0)
    weights = {
        name: np.ones(shape, np.float32)
        if name.endswith("variance")
        else random.normal(0, (2 / np.prod(shape[:-1])) ** 0.5 if shape[1:] else 0.1, shape)
        for name, shape in blueprint.variables.items()
    }
    pixels = np.stack(probe_images((_SIDE, _SIDE))[:4])
    attack = make_attack("DANAA", {"ens": 2, "num_iter": 1})
    with runtime.tensorflow().device(place), runtime.exact_float32():
        sources = [attack.source_for(SlimNetwork(blueprint, weights, xla))]
        program = Program(partial(loop.perturb, attack, sources), xla)
        return np.asarray(program(pixels, np.ones((4, 1), np.int32), image_keys(0, "abcd"))[0])


def agreement() -> float:
    """The share of values on which the GPU's program gives the CPU's result.

    With no GPU, that program is run on the CPU.
    """
    place = "GPU" if runtime.start().is_gpu else "CPU"
    return float(np.mean(_attacked(place, xla=True) == _attacked("CPU", xla=False)))
