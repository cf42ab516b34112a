"""What an attack needs from a model, and how it sees one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from .graphs import Tensors
from .lazy import Tensor, tf
from .options import SettingError, Shape
from .sizes import converted

PASS = "source_pass"  # names the op that begins each pass, so that passes can be counted


class Layer(Protocol):
    """A grid of (rows, columns, channels), (tokens, channels) with patches last, or neither."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def grid(self) -> tuple[int, int] | None: ...


class Model(Protocol):
    """A classifier of float32 NHWC images in [-1, 1]."""

    classes: int
    input_shape: Shape
    logits: str
    default_layer: str | None

    @property
    def layers(self) -> Mapping[str, Layer]:
        """By full name, in the order that they are computed."""

    def resolve(self, name: str) -> str:
        """Return the full name of a layer, or raise a `ValueError`."""

    def outputs(self, images: Tensor, names: Sequence[str]) -> list[Tensor]:
        """Run only as far as these names. Each result is the tensor that later ones come from."""


class Source:
    """A model and the layers to attack. Images of another shape are converted on the way in."""

    def __init__(self, model: Model, layers: Sequence[str] = ()) -> None:
        self.model, self.layers = model, tuple(layers)
        self.classes, self.image_size = model.classes, model.input_shape[0]

    @property
    def layer(self) -> str:
        """The first layer, which `forward` and `features` give."""
        if not self.layers:
            raise SettingError("the attack reads a layer, but the source has none chosen for it")
        return self.layers[0]

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return self.model.layers[self.layer].shape

    @property
    def feature_shapes(self) -> list[tuple[int, ...]]:
        return [self.feature_shape, *(self.model.layers[name].shape for name in self.layers[1:])]

    def _outputs(self, images: Tensor, names: Sequence[str]) -> Tensors:
        images = tf.identity(converted(images, self.model.input_shape), name=PASS)
        return self.model.outputs(images, names)

    def forward_all(self, images: Tensor) -> tuple[Tensor, Tensors]:
        """Return float32 logits, and the very tensors of the layers that they came from."""
        logits, *features = self._outputs(images, [self.model.logits, *self.layers])
        return tf.cast(logits, tf.float32), features

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The same for the first layer, which is None if the model has no layers."""
        logits, features = self.forward_all(images)
        return logits, features[0] if features else None

    def logits(self, images: Tensor) -> Tensor:
        return self.forward_all(images)[0]

    def all_features(self, images: Tensor) -> Tensors:
        """Return the layers in float32, from one pass that computes nothing beyond them."""
        found = self._outputs(images, [self.layer, *self.layers[1:]])
        return [tf.cast(features, tf.float32) for features in found]

    def features(self, images: Tensor) -> Tensor:
        return tf.cast(self._outputs(images, [self.layer])[0], tf.float32)
