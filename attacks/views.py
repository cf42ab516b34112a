"""What one pass sees of the images, once its transforms are drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from .lazy import Tensor

Move = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class View:
    """With no transform it changes nothing."""

    moves: tuple[Move, ...] = ()
    aligning: tuple[Move, ...] = ()  # those of `moves` that a layer's weights follow

    @property
    def is_plain(self) -> bool:
        return not self.moves

    def aligned(self, values: Tensor) -> Tensor:
        """Move a layer's weights as the image is moved. DIM, as published, leaves them."""
        return reduce(lambda moved, move: move(moved), self.aligning, values)

    def __call__(self, images: Tensor) -> Tensor:
        return reduce(lambda moved, move: move(moved), self.moves, images)
