"""What every network offers, whichever framework it was written in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tensorflow as tf


class NetworkError(ValueError):
    """A model that cannot become a network, or a name that fits none of its layers."""


@dataclass(frozen=True)
class Layer:
    """A named value inside a network, for one image and channels last.

    A grid is (rows, columns, channels). Tokens are (tokens, channels): the last rows x columns of
    them are the patches, row by row, and any before those are class tokens.
    """

    shape: tuple[int, ...]
    grid: tuple[int, int] | None = None  # None if its values have no place in the image


class Network(ABC):
    """A classifier of float32 NHWC images in [-1, 1]. It applies its own normalisation."""

    classes: int
    input_shape: tuple[int, int, int]  # height, width, channels
    logits: str  # the name that `outputs` takes for the logits
    layers: Mapping[str, Layer]  # by full name, in the order that they are computed
    default_layer: str | None  # None only if there is no layer to attack
    activation_bytes: int  # what a backward pass keeps of one image, at the least

    @abstractmethod
    def resolve(self, name: str) -> str:
        """Return the full name of the layer that a user means, or raise `NetworkError`."""

    def shorten(self, name: str) -> str:
        """Return the shortest usual name that resolves to this layer."""
        return name

    def shapes_at(self, share: float, names: Sequence[str]) -> Sequence[tuple[int, ...]]:
        """The shape of an input near this share of each side, and then of these layers for it.

        There are none if the network holds its size before them, as in a table of positions.
        """
        return ()

    @abstractmethod
    def outputs(self, images: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
        """Add the network, only as far as these names, to the `tf.function` being traced.

        Each result is the very tensor that later ones are computed from, in the network's own
        precision, so `tf.gradients` of the logits by a layer works.
        """
