"""What an attack needs from a model, and how it sees one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from .lazy import Tensor, tf


class Layer(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


class Model(Protocol):
    """A classifier of float32 NHWC images in [-1, 1]."""

    classes: int
    input_shape: tuple[int, int, int]
    logits: str

    @property
    def layers(self) -> Mapping[str, Layer]: ...

    def outputs(self, images: Tensor, names: Sequence[str]) -> list[Tensor]:
        """Run only as far as these names. Each result is the tensor that later ones come from."""


class Source:
    """A model, with one layer singled out."""

    def __init__(self, model: Model, layer: str) -> None:
        self.model, self.classes, self.image_size = model, model.classes, model.input_shape[0]
        self.layer, self.feature_shape = layer, model.layers[layer].shape

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return float32 logits, and the very tensor of the layer that they were computed from."""
        logits, features = self.model.outputs(images, [self.model.logits, self.layer])
        return tf.cast(logits, tf.float32), features

    def features(self, images: Tensor) -> Tensor:
        """Return the layer in float32, computing nothing beyond it."""
        return tf.cast(self.model.outputs(images, [self.layer])[0], tf.float32)
