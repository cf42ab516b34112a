"""What one pass sees of the images, once its transforms are drawn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce

from .draws import Draws
from .lazy import Tensor, tf
from .options import SettingError
from .source import Layer
from .steps import State

Move = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Rearrangement:
    """A move that also changes values. A layer's weights follow only where it takes them."""

    on_images: Move
    on_weights: Move  # for a grid of any size

    def __call__(self, images: Tensor) -> Tensor:
        return self.on_images(images)


def _moved(values: Tensor, moves: Iterable[Move]) -> Tensor:
    return reduce(lambda moved, move: move(moved), moves, values)


@dataclass(frozen=True)
class View:
    """With no transform it changes nothing."""

    draws: Draws  # this pass's own, for an objective that needs random numbers
    moves: tuple[Move, ...] = ()
    aligning: tuple[Move, ...] = ()  # what those moves do to a layer's weights
    layers: tuple[Layer, ...] = ()  # the attacked ones
    index: Tensor | int = 0  # which of the method's `views` of this step it is
    phase: int = 0  # the step's number, modulo the method's `phases`
    state: State = ()  # the method's, as the step before left it
    shown: list[Tensor] = field(default_factory=list)  # what it has been applied to

    @property
    def is_plain(self) -> bool:
        return not self.moves

    def _grid(self, values: Tensor) -> tuple[int, ...] | None:
        places = tuple(values.shape[1:-1])
        for layer in self.layers:
            if layer.shape[:-1] == places:
                return layer.grid
        if len(places) != 2:
            raise SettingError(f"view.aligned takes values shaped as a layer, not {values.shape}")
        return places

    def aligned(self, values: Tensor) -> Tensor:
        """Move a layer's weights as the image is moved. DIM, as published, leaves them.

        Class tokens, and layers with no grid, have no place in the image and so stay as they are.
        """
        if not self.aligning or (grid := self._grid(values)) is None:
            return values
        if len(values.shape) == 4:
            return _moved(values, self.aligning)
        count, tokens, channels = values.shape
        first_patch = tokens - grid[0] * grid[1]
        patches = tf.reshape(values[:, first_patch:], [count, *grid, channels])
        patches = tf.reshape(_moved(patches, self.aligning), [count, -1, channels])
        return tf.concat([values[:, :first_patch], patches], axis=1)

    def restored(self, by_layer: Tensor) -> Tensor:
        """Carry a gradient by a layer back to where its places lie in the unmoved image."""
        weights = tf.zeros_like(by_layer)
        return (
            tf.gradients(self.aligned(weights), weights, by_layer)[0] if self.aligning else by_layer
        )

    def __call__(self, images: Tensor) -> Tensor:
        self.shown.append(images)
        return _moved(images, self.moves)
