"""What an attack needs from a model, and how it sees one."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol, cast

from .graphs import Tensors
from .lazy import Tensor, tf
from .options import SettingError, Shape
from .sizes import converted

PASS = "source_pass"  # names the op that begins each pass, so that passes can be counted
# Passes that are traced while this holds a variable add their images to it as they begin.
pass_counter: ContextVar[Any] = ContextVar("pass_counter", default=None)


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

    def shapes_at(self, share: float, names: Sequence[str]) -> Sequence[tuple[int, ...]]:
        """Of an input near this share of each side, and of these layers; none if it takes none."""

    def outputs(self, images: Tensor, names: Sequence[str]) -> list[Tensor]:
        """Run only as far as these names. Each result is the tensor that later ones come from."""


@cache
def _weakened_relu(share: float) -> str:
    """The name of a gradient that passes on only this share."""

    def gradient(relu: Any, by_output: Tensor) -> Tensor:
        found = tf.raw_ops.ReluGrad(gradients=by_output, features=relu.outputs[0])
        # After a shortcut's sum it lies on every path, and would only scale them all alike.
        return found if relu.inputs[0].op.type == "AddV2" else found * share

    tf.RegisterGradient(name := f"WeakenedRelu{id(gradient)}")(gradient)
    return name


@dataclass(frozen=True)
class Source:
    """A model and the layers to attack. Images of another shape are converted on the way in."""

    model: Model
    layers: Sequence[str] = ()
    relu_share: float = 1  # of the gradient; under 1, paths with fewer ReLUs count for more
    shapes: Sequence[tuple[int, ...]] = ()  # of the input and the layers, if not the model's own

    @property
    def classes(self) -> int:
        return self.model.classes

    @property
    def input_shape(self) -> Shape:
        return cast(Shape, self.shapes[0]) if self.shapes else self.model.input_shape

    @property
    def image_size(self) -> int:
        return self.input_shape[0]

    def resized(self, share: float) -> Source:
        """The same as far as its layers, for images of about this share of each side.

        It keeps its size if it is not convolutional that far.
        """
        return replace(self, shapes=self.model.shapes_at(share, self.layers) if share != 1 else ())

    @property
    def layer(self) -> str:
        """The first layer, which `forward` and `features` give."""
        if not self.layers:
            raise SettingError("the attack reads a layer, but the source has none chosen for it")
        return self.layers[0]

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return self.feature_shapes[0]

    @property
    def feature_shapes(self) -> list[tuple[int, ...]]:
        names = self.layer, *self.layers[1:]
        return [*self.shapes[1:]] or [self.model.layers[name].shape for name in names]

    def _outputs(self, images: Tensor, names: Sequence[str]) -> Tensors:
        images = tf.identity(converted(images, self.input_shape), name=PASS)
        if (counter := pass_counter.get()) is not None:
            counter.assign_add(tf.shape(images, tf.int64)[0], read_value=False)
        overrides = {"Relu": _weakened_relu(self.relu_share)} if self.relu_share != 1 else {}
        with images.graph.gradient_override_map(overrides):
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
