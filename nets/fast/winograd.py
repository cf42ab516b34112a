"""Winograd's minimal filtering (Lavin and Gray, CVPR 2016), for 1x7 and 7x1 kernels.

A convolution becomes a transform of every tile, one matrix product for each point, and a transform
back. TensorFlow's gradient of those ops is the same scheme transposed, and saves as much.
A 3x3 kernel gains too little to pay for its transforms.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from .nodes import Chain

TAPS = 7
_OUTPUTS = 6  # of a tile; more would round too coarsely
_PLACES = 0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4, 3 / 4, -4 / 3  # and infinity
_POINTS = _OUTPUTS + TAPS - 1
# Outside these, the transforms outweigh what the products save.
_LEAST_CHANNELS, _SIDES = 96, range(2 * _OUTPUTS - 1, 6 * _OUTPUTS + 1)


def _powers(terms: int) -> np.ndarray:
    """Evaluates a polynomial at the points."""
    return np.vstack([np.vander(_PLACES, terms, increasing=True), np.eye(terms)[-1]])


@cache
def _transforms(side: int) -> tuple[np.ndarray, np.ndarray]:
    """From a side to every tile's points, with the zero padding left out, and back."""
    tiles = math.ceil(side / _OUTPUTS)
    there = np.zeros((_POINTS, tiles, tiles * _OUTPUTS + TAPS - 1))
    back = np.zeros((tiles * _OUTPUTS, _POINTS, tiles))
    for tile, start in enumerate(range(0, side, _OUTPUTS)):
        there[:, tile, start : start + _POINTS] = np.linalg.inv(_powers(_POINTS)).T
        back[start : start + _OUTPUTS, :, tile] = _powers(_OUTPUTS).T
    return there[..., TAPS // 2 :][..., :side].reshape(-1, side), back[:side].reshape(side, -1)


def transformed(kernel: np.ndarray) -> np.ndarray:
    """The kernel as [points, inputs, outputs]."""
    found = _powers(TAPS).astype(np.float32) @ kernel.reshape(TAPS, -1)
    return np.asarray(found.reshape(_POINTS, *kernel.shape[2:]))


@dataclass(frozen=True)
class Tiling:
    """For a convolution of stride 1 that keeps the grid's size."""

    grid: tuple[int, int]
    kernel_shape: tuple[int, int, int, int]

    @property
    def pays(self) -> bool:
        is_long = self.kernel_shape[:2] in ((1, TAPS), (TAPS, 1))
        is_deep = min(self.kernel_shape[2:]) >= _LEAST_CHANNELS
        return is_long and is_deep and all(side in _SIDES for side in self.grid)

    def add_to(self, chain: Chain, kernel: str) -> None:
        """`kernel` names the transformed one."""
        height, _, inputs, outputs = self.kernel_shape
        is_down = height == TAPS
        side, other = self.grid if is_down else self.grid[::-1]
        there, back = _transforms(side)
        chain.transpose(*((1, 0, 2, 3) if is_down else (2, 0, 1, 3)))
        chain.reshape(side, -1).under(there).reshape(_POINTS, -1, inputs)
        # The name tells a count of cost what the direct convolution would have taken.
        chain.times(kernel, f"counts_{side * TAPS}_for_{len(there)}_products")
        chain.reshape(len(there), -1).under(back).reshape(side, -1, other, outputs)
        chain.transpose(*((1, 0, 2, 3) if is_down else (1, 2, 0, 3)))
