"""Input defenses: transformations of the saved image, before the target sees it."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from ..attacks.options import Option
from ..attacks.registry import checked
from ..attacks.sizes import bilinear_weights
from ..inputs.images import resize
from ..messages import InputError
from ..models.names import listed
from ..records import results
from .own_defenses import OwnDefense

Random = np.random.Generator


def _jpeg(pixels: np.ndarray, quality: float, _: Random) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=int(quality))
    return np.asarray(Image.open(file))


def _bits(pixels: np.ndarray, bits: float, _: Random) -> np.ndarray:
    step = 255 / (2**bits - 1)
    return np.asarray(np.round(np.round(pixels / step) * step), np.uint8)


def _median(pixels: np.ndarray, side: float, _: Random) -> np.ndarray:
    return np.asarray(ndimage.median_filter(pixels, (int(side), int(side), 1), mode="reflect"))


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    smooth = ndimage.gaussian_filter(values.astype(np.float32), (sigma, sigma, 0), mode="reflect")
    return np.asarray(smooth)


def _gaussian(pixels: np.ndarray, sigma: float, _: Random) -> np.ndarray:
    return np.asarray(np.round(_blurred(pixels, sigma)), np.uint8)


def _window(size: int, padded: int, random: Random) -> tuple[slice, slice]:
    if padded <= size:
        raise InputError(f"--defense resize_pad:{padded} must exceed the image's side of {size}")
    side = int(random.integers(size, padded))
    top, left = random.integers(0, padded - side + 1, 2)
    return slice(top, top + side), slice(left, left + side)


def _resize_pad(pixels: np.ndarray, padded: float, random: Random) -> np.ndarray:
    canvas = np.zeros((int(padded), int(padded), 3), np.uint8)
    part = canvas[_window(max(pixels.shape[:2]), int(padded), random)]
    part[:] = resize(pixels, (len(part), len(part)))
    return canvas


def before_resizing(gradient: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Carry one image's gradient back through a resizing from this size."""
    if gradient.shape[:2] == tuple(size[:2]):
        return gradient
    rows, columns = map(bilinear_weights, size[:2], gradient.shape[:2], strict=True)
    return np.asarray(np.moveaxis(rows.T @ np.moveaxis(gradient, 2, 0) @ columns, 0, 2))


def _gaussian_back(gradient: np.ndarray, sigma: float, size: int, _: Random) -> np.ndarray:
    return _blurred(gradient, sigma)


def _pad_back(gradient: np.ndarray, padded: float, size: int, random: Random) -> np.ndarray:
    return np.asarray(gradient[_window(size, int(padded), random)])


@dataclass(frozen=True)
class Kind:
    apply: Callable[[np.ndarray, float, Random], np.ndarray]
    default: float
    parameter: Option
    back: Callable[[np.ndarray, float, int, Random], np.ndarray] | None = None  # its gradient


KINDS = {
    "jpeg": Kind(_jpeg, 75, Option("quality", 1, 100, whole=True)),
    "bits": Kind(_bits, 4, Option("bits", 1, 8, whole=True)),
    "median": Kind(_median, 3, Option("side", 1, 31, whole=True, odd=True)),
    "gaussian": Kind(_gaussian, 1, Option("sigma", 0, 100), _gaussian_back),
    "resize_pad": Kind(_resize_pad, 331, Option("padded_side", 2, 8192, whole=True), _pad_back),
}


@dataclass(frozen=True)
class BuiltIn:
    kind: str
    value: float
    identity = ""  # Its name says all.

    @classmethod
    def parse(cls, text: str) -> BuiltIn:
        name, _, value = text.lower().partition(":")
        if name not in KINDS:
            known = ", ".join(f"{known}:{kind.default}" for known, kind in KINDS.items())
            raise InputError(f"no defense {name!r}; there are {known} and FILE.py:FUNCTION")
        try:
            number: float | str = float(value or KINDS[name].default)
        except ValueError:
            number = value
        parameter = KINDS[name].parameter
        return cls(name, parameter.checked(f"{name}'s {parameter.meaning}", number))

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.value:g}"

    @property
    def record(self) -> dict[str, str | int | float]:
        return {"name": self.kind, KINDS[self.kind].parameter.meaning: self.value}

    @property
    def has_gradient(self) -> bool:
        return KINDS[self.kind].back is not None

    def back(self, gradient: np.ndarray, size: int, random: Random) -> np.ndarray:
        back = KINDS[self.kind].back
        return back(gradient, self.value, size, random) if back else gradient

    def __call__(self, pixels: np.ndarray, random: Random) -> np.ndarray:
        return KINDS[self.kind].apply(pixels, self.value, random)


@dataclass(frozen=True)
class Defense:
    """Stages in order. With none, the image passes unchanged."""

    stages: tuple[BuiltIn | OwnDefense, ...] = ()
    seed: int = 0

    @classmethod
    def parse(cls, given: Any, seed: int = 0) -> Defense:
        return cls(
            tuple(
                BuiltIn.parse(stage)
                if isinstance(stage, str) and ".py" not in stage
                else OwnDefense(stage)
                for stage in listed(given, "+")
            ),
            seed,
        )

    @property
    def name(self) -> str:
        return "+".join(stage.name for stage in self.stages)

    @property
    def identity(self) -> str:
        """Defenses with equal ones give equal images."""
        return repr([self.name, self.seed, *(stage.identity for stage in self.stages)])

    @property
    def record(self) -> results.Defense:
        return results.Defense(self.name, [stage.record for stage in self.stages], self.seed)

    def is_repeatable(self, pixels: np.ndarray) -> bool:
        return np.array_equal(self(pixels, ""), self(pixels, ""))

    def __call__(self, pixels: np.ndarray, image_name: str) -> np.ndarray:
        """A clean image and its adversarial twin get the same draws."""
        return self.with_way_back(pixels, image_name)[0]

    def with_way_back(
        self, pixels: np.ndarray, image_name: str
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Also what carries a gradient back: the identity, for a stage that has none."""
        passed = []
        if self.stages:
            digest = hashlib.sha256(image_name.encode(errors="surrogateescape")).digest()
            random = np.random.default_rng([self.seed, *digest[:8]])
        for stage in self.stages:
            passed.append((stage, pixels.shape[:2], random.bit_generator.state))
            pixels = stage(pixels, random)

        def back(gradient: np.ndarray) -> np.ndarray:
            for stage, size, state in reversed(passed):
                random.bit_generator.state = state
                if isinstance(stage, BuiltIn):
                    gradient = stage.back(gradient, max(size), random)
                gradient = before_resizing(gradient, size)
            return gradient

        return pixels, back


def parse_defenses(given: Any, seed: int) -> list[Defense]:
    whole_seed = int(checked("seed", seed))
    distinct = dict.fromkeys(listed(given))
    found = list(dict.fromkeys(Defense.parse(each, whole_seed) for each in distinct))
    if len({defense.name for defense in found}) < len(found):
        raise InputError("two defenses have the same name; give each function its own")
    return found
