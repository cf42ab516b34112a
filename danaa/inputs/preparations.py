"""The usual ways in which other tools bring an original to their model's size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from PIL import Image
from scipy import sparse

from ..parallel import stream
from .images import Size

Pair = tuple[np.ndarray, np.ndarray]  # an original, and its adversarial version
Kernel = Callable[[np.ndarray], np.ndarray]
_FIRST_ROUND, _FINALISTS = 3, 8  # Every way is tried on three pairs, and the best on the rest.
_CROP_SHARES = (1, 0.875, 0.9, 0.95, 224 / 232)  # These are torchvision's and timm's.
_TIE = 0.002  # Another library's float arithmetic may round a half the other way.


def _triangle(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(0, 1 - x))


def _cubic(a: float, x: np.ndarray) -> np.ndarray:
    outer = a * (x - 1) * (x - 2) ** 2 * (x < 2)
    return np.asarray(np.where(x < 1, ((a + 2) * x - (a + 3)) * x**2 + 1, outer))


def _interpolating(kernel: Kernel, antialias: bool, before: int, after: int) -> np.ndarray:
    """The [after, before] weights of `torch.nn.functional.interpolate` along one axis."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    if antialias:
        weights = kernel(np.abs(np.arange(before) - centres) / max(1, before / after))
    else:  # Taps past an edge repeat the edge's pixel.
        padded = kernel(np.abs(np.arange(-2, before + 2) - centres))
        weights = np.add.reduceat(padded, [0, *range(3, before + 2)], axis=1)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _nearest(before: int, after: int) -> np.ndarray:
    chosen = np.arange(after, dtype=np.float32) * np.float32(before / after)
    return np.asarray(np.arange(before) == chosen.astype(int)[:, None], float)


def _area(before: int, after: int) -> np.ndarray:
    index, pixel = np.arange(after)[:, None], np.arange(before)
    inside = (pixel >= index * before // after) & (pixel * after < (index + 1) * before)
    return np.asarray(inside / inside.sum(axis=1, keepdims=True))


def _by_weights(
    weights: Callable[[int, int], np.ndarray], pixels: np.ndarray, size: Size
) -> np.ndarray:
    for side in size:
        rows = sparse.csr_array(weights(len(pixels), side)) @ pixels.reshape(len(pixels), -1)
        pixels = rows.reshape(side, *pixels.shape[1:]).swapaxes(0, 1)
    return pixels


def _by_pillow(method: Image.Resampling, pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], method))


_PYTORCH: dict[str, Callable[[int, int], np.ndarray]] = {
    "bilinear": partial(_interpolating, _triangle, False),
    "bicubic": partial(_interpolating, partial(_cubic, -0.75), False),
    "antialiased bilinear": partial(_interpolating, _triangle, True),
    "antialiased bicubic": partial(_interpolating, partial(_cubic, -0.5), True),
    "nearest": _nearest,
    "area": _area,
}
FILTERS = {
    f"Pillow's {name} filter": partial(_by_pillow, Image.Resampling[name.upper()])
    for name in ("bilinear", "bicubic", "lanczos", "nearest", "box", "hamming")
} | {f"PyTorch's {name} filter": partial(_by_weights, each) for name, each in _PYTORCH.items()}


@dataclass(frozen=True)
class Preparation:
    filter: str | None  # None only crops.
    side: int | None = None  # Resize to this and crop the centre; None resizes the whole image.
    keeps_shape: bool = True  # `side` is the shorter side's, not both sides'.

    def __str__(self) -> str:
        if not self.filter:
            return "a centre crop"
        if not self.side:
            return f"the whole image, by {self.filter}"
        sides = "the shorter side" if self.keeps_shape else "both sides"
        return f"{sides} to {self.side} by {self.filter}, then a centre crop"

    def __call__(
        self, original: np.ndarray, size: Size, adversarial: np.ndarray | None = None
    ) -> np.ndarray:
        """The clean image. Exact halves round towards the adversarial one."""
        height, width = original.shape[:2]
        if self.side and self.keeps_shape:
            shorter = min(height, width)
            between = int(self.side * height / shorter), int(self.side * width / shorter)
        else:
            between = (self.side, self.side) if self.side else size
        values = FILTERS[self.filter](original, between) if self.filter else original
        short = [(0, max(0, want - has)) for want, has in zip(size, values.shape, strict=False)]
        values = np.pad(values, [*short, (0, 0)])
        top, left = (round((values.shape[axis] - size[axis]) / 2) for axis in (0, 1))
        values = values[top : top + size[0], left : left + size[1]]
        if adversarial is not None and values.dtype != np.uint8:
            values = values + _TIE * np.sign(adversarial - values)
        return np.asarray(np.round(values).clip(0, 255), np.uint8)


def _usual(size: Size) -> Iterator[Preparation]:
    yield from map(Preparation, [*FILTERS, None])
    exact = [max(size) / share for share in _CROP_SHARES]
    sides = dict.fromkeys(int(rounded(side)) for side in exact for rounded in (np.floor, np.round))
    yield from (Preparation(name, side) for side, name in product(sides, FILTERS))
    yield from (Preparation(name, round(exact[1]), keeps_shape=False) for name in FILTERS)


def best_fit(names: Sequence[str], read: Callable[[str], Pair]) -> tuple[Preparation, float]:
    """The way that leaves the smallest perturbation, and that perturbation in the median image."""

    def errors(pair: Pair, preparation: Preparation) -> tuple[float, float]:
        original, adversarial = pair
        size = adversarial.shape[0], adversarial.shape[1]
        change = adversarial - preparation(original, size, adversarial).astype(np.float32)
        return float(np.abs(change).max()), float(np.mean(change**2))

    found: dict[Preparation, list[tuple[float, float]]] = {}

    def misfit(preparation: Preparation) -> tuple[float, float, float]:
        largest, squares = np.array(found[preparation]).T
        return float(np.median(largest)), float(largest.mean()), float(squares.mean())

    for index, pair in enumerate(map(read, names)):
        found = found or {each: [] for each in _usual((pair[1].shape[0], pair[1].shape[1]))}
        if index == _FIRST_ROUND:
            found = {each: found[each] for each in sorted(found, key=misfit)[:_FINALISTS]}
        for each, error in zip(found, stream(partial(errors, pair), found), strict=True):
            found[each].append(error)
    best = min(found, key=misfit)
    return best, misfit(best)[0]
