"""Winograd's minimal filtering (Lavin and Gray, CVPR 2016), as matrix products.

A convolution becomes a transform of every tile, one product for each point, and a transform back.
TensorFlow's gradient of those ops is the same scheme transposed, and saves as much.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from .nodes import Chain

_POINTS = 0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4, 3 / 4, -4 / 3  # and infinity
_MOST_OUTPUTS = {3: 7, 7: 6}  # of a tile, by the kernel's length; more would round too coarsely
# Below these it is slower: the transforms outweigh the products, or the weights' traffic does.
_LEAST_CHANNELS, _LEAST_ROWS, _LONGEST_SIDE = 96, 12, 36


def _powers(points: int, terms: int) -> np.ndarray:
    """Evaluates a polynomial at the points."""
    finite = np.vander(_POINTS[: points - 1], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


@dataclass(frozen=True)
class Axis:
    """One side of the grid, cut into tiles."""

    side: int
    taps: int
    outputs: int

    @classmethod
    def of(cls, side: int, taps: int) -> "Axis":
        tiles = max(math.ceil(side / _MOST_OUTPUTS[taps]), 2)
        return cls(side, taps, math.ceil(side / tiles))

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1

    @property
    def tiles(self) -> int:
        return math.ceil(self.side / self.outputs)


@cache
def _transforms(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """From a side to every tile's points, with the zero padding left out, and back."""
    points, step = axis.points, axis.outputs
    there = np.zeros((points, axis.tiles, axis.tiles * step + axis.taps - 1))
    back = np.zeros((axis.tiles * step, points, axis.tiles))
    for tile, start in enumerate(range(0, axis.side, step)):
        there[:, tile, start : start + points] = np.linalg.inv(_powers(points, points)).T
        back[start : start + step, :, tile] = _powers(points, step).T
    there = there[..., axis.taps // 2 :][..., : axis.side]
    return there.reshape(-1, axis.side), back[: axis.side].reshape(axis.side, -1)


@dataclass(frozen=True)
class Tiling:
    """For a convolution of stride 1 that keeps the grid's size."""

    grid: tuple[int, int]
    kernel_shape: tuple[int, int, int, int]

    @property
    def axes(self) -> list[Axis]:
        pairs = zip(self.grid, self.kernel_shape, strict=False)
        return [Axis.of(side, taps) for side, taps in pairs if taps > 1]

    def pays(self, images: int) -> bool:
        if self.kernel_shape[:2] not in ((3, 3), (1, 7), (7, 1)):
            return False
        places = math.prod(self.grid) / math.prod(each.side for each in self.axes)
        rows = images * places * math.prod(each.tiles for each in self.axes)
        fits = min(self.grid) >= 7 and max(self.grid) <= _LONGEST_SIDE
        return fits and min(self.kernel_shape[2:]) >= _LEAST_CHANNELS and rows >= _LEAST_ROWS

    def transformed(self, kernel: np.ndarray) -> np.ndarray:
        """[points, inputs, outputs]"""
        factors = [_powers(each.points, each.taps) for each in self.axes]
        both = np.kron(*factors) if len(factors) == 2 else factors[0]
        found = both.astype(np.float32) @ kernel.reshape(both.shape[1], -1)
        return np.asarray(found.reshape(-1, *kernel.shape[2:]))

    def _products(self, chain: Chain, kernel: str) -> None:
        """Its name tells a count of cost what the direct convolution would have taken."""
        direct = math.prod(each.side * each.taps for each in self.axes)
        own = math.prod(each.points * each.tiles for each in self.axes)
        chain.reshape(math.prod(each.points for each in self.axes), -1, self.kernel_shape[2])
        chain.times(kernel, f"counts_{direct}_for_{own}_products")

    def _along_one(self, chain: Chain, kernel: str) -> None:
        (axis,), is_down = self.axes, self.kernel_shape[0] > 1
        there, back = _transforms(axis)
        chain.transpose(*((1, 0, 2, 3) if is_down else (2, 0, 1, 3)))
        chain.reshape(axis.side, -1).under(there)
        self._products(chain, kernel)
        chain.reshape(len(there), -1).under(back)
        chain.reshape(axis.side, -1, self.grid[is_down], self.kernel_shape[3])
        chain.transpose(*((1, 0, 2, 3) if is_down else (1, 2, 0, 3)))

    def _along_both(self, chain: Chain, kernel: str) -> None:
        down, across = self.axes
        (rows_there, rows_back), (columns_there, columns_back) = map(_transforms, self.axes)
        chain.transpose(1, 2, 0, 3).reshape(down.side, -1).under(rows_there)
        chain.reshape(len(rows_there), across.side, -1).under(columns_there)
        chain.reshape(down.points, down.tiles, across.points, -1).transpose(0, 2, 1, 3)
        self._products(chain, kernel)
        chain.reshape(down.points, across.points, down.tiles, -1).transpose(0, 2, 1, 3)
        chain.reshape(len(rows_there), len(columns_there), -1).under(columns_back)
        chain.reshape(len(rows_there), -1).under(rows_back)
        chain.reshape(*self.grid, -1, self.kernel_shape[3]).transpose(2, 0, 1, 3)

    def add_to(self, chain: Chain, kernel: str) -> None:
        """`kernel` names the transformed one."""
        (self._along_one if len(self.axes) == 1 else self._along_both)(chain, kernel)
