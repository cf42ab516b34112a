"""What every kind of model offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from ..inputs.classes import is_imagenet
from ..inputs.images import Size
from ..messages import InputError
from ..nets.interface import Network
from ..records.manifest import Weights
from ..runtime import Device
from .slopes import Slopes

Classifier = Callable[[np.ndarray], np.ndarray]  # uint8 RGB, NHWC, to [images, classes] scores
Range = tuple[float, float]  # the values that a model takes for black and for white


class Model(ABC):
    """Cheap to create. A target is loaded as a `classifier`, and a source as a `network`."""

    size: Size | None = None  # None takes images as they were saved.
    is_graph = False  # A graph wants one batch shape, and may be called from several threads.
    is_standard = False  # Its classes are known to be ImageNet's, in the usual order.
    own_precision: str | None = None  # None follows --precision.
    identity: str | None = None  # Models with equal ones give equal predictions.
    classes = 0  # This and the next are known after a trial.
    is_repeatable: bool | None = None

    def __init__(self, name: str, title: str | None = None) -> None:
        self.name, self.title = name, title or name
        self.weights = Weights("user", name, None)

    def check(self) -> None:  # noqa: B027  (most models check themselves on creation)
        """Find faults before any long work. This runs after TensorFlow has started."""

    def begin_loading(self) -> None:  # noqa: B027  (most models need TensorFlow first)
        """Start what can go on in another process, ahead of `classifier` and `slopes`."""

    def version(self) -> Hashable:
        """Equal for as long as a loaded network can stand for this model."""
        return object()

    @abstractmethod
    def classifier(self, device: Device) -> Classifier: ...

    def network(self, device: Device, precision: str) -> Network:
        raise InputError(
            f"{self.name} is a plain function, which has no gradient, so it is only a target; "
            "as a source, name a torch.nn.Module or a Keras model, with @LOW:HIGH"
        )

    def slopes(self, device: Device, size: Size) -> Slopes | None:
        """Its gradient for an audit, however random or rounded it is. None if it has none."""
        return None

    def channels(self, size: Size) -> int:
        """What it sees of images of this size: 1 or 3. Its classifier must be loaded."""
        return 3

    def outline(self, device: Device) -> Network:
        """A network with the model's layers, though maybe not its weights."""
        return self.network(device, "float32")


def checked_range(name: str, input_range: Sequence[float] | None) -> Range:
    """A wrong range can leave clean accuracy intact, so it is never guessed."""
    if input_range is None:
        raise InputError(f"declare the input_range of {name}: (0, 255), (0, 1) or (-1, 1), say")
    if len(input_range) != 2 or not -np.inf < input_range[0] < input_range[1] < np.inf:
        raise InputError(f"{name}: the input range must run from low to high")
    return input_range[0], input_range[1]


def needs_size(name: str) -> InputError:
    return InputError(f"{name} has no image size of its own; give --image_size")


def refuse_copies(fingerprints: Mapping[str, str | None]) -> None:
    owners: dict[str | None, str] = {}
    for name, fingerprint in fingerprints.items():
        if fingerprint and (owner := owners.setdefault(fingerprint, name)) != name:
            raise InputError(
                f"{owner} and {name} have the same weights: one file is a copy of the other"
            )


def check_classes(classes: Mapping[str, int], are_imagenets: bool) -> None:
    """One set of labels cannot fit both ImageNet's classes and others."""
    are_imagenets = are_imagenets or any(map(is_imagenet, classes.values()))
    for name, count in classes.items():
        if are_imagenets and not is_imagenet(count):
            raise InputError(
                f"{name} has {count:,} classes, but the labels are for ImageNet's 1000; "
                "use it apart from ImageNet's models, with its own --labels"
            )
