"""The models that images are scored on, and the ones of them that are slim networks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..checkpoints import files
from ..checkpoints.catalogue import MODELS, Model
from ..checkpoints.store import Location, Store
from ..generation.sources import weights_record
from ..inputs.images import Size
from ..nets.architectures import ARCHITECTURES, CLASSES, IMAGE_SIZE
from ..records.manifest import Weights
from ..runtime import Device

if TYPE_CHECKING:
    from ..nets.blueprint import Blueprint

Classifier = Callable[[np.ndarray], np.ndarray]  # uint8 RGB, NHWC, to [images, classes] scores


class Target(ABC):
    """Cheap to create. `check` validates it before any long work; `load` holds it in memory."""

    size: Size | None = None  # None takes images as they were saved
    is_graph = False  # a graph wants one batch shape, and may be called from several threads
    is_standard = False  # Its classes are known to be ImageNet's, in the usual order.
    identity: str | None = None  # Targets with equal ones give equal predictions.
    classes = 0  # This and the next are known after a trial.
    is_repeatable: bool | None = None

    def __init__(self, name: str, title: str | None = None) -> None:
        self.name, self.title = name, title or name
        self.weights = Weights("user", name, None)

    def check(self) -> None:  # noqa: B027  (most targets check themselves on creation)
        """Runs after TensorFlow has started."""

    @abstractmethod
    def load(self, device: Device) -> Classifier: ...


class SlimTarget(Target):
    """A catalogue model."""

    size = (IMAGE_SIZE, IMAGE_SIZE)
    is_graph = is_standard = True
    classes = CLASSES
    is_repeatable: bool | None = True

    def __init__(self, model: Model, store: Store, checkpoint: Path | None = None) -> None:
        super().__init__(model.name, model.title)
        self.model, self._store, self._checkpoint = model, store, checkpoint
        self._location: Location | None = None

    def _read(self) -> tuple["Blueprint", dict[str, np.ndarray], Location]:
        from ..checkpoints.reading import read_weights
        from ..nets.blueprint import trace

        blueprint = trace(ARCHITECTURES[self.model.architecture])
        self._location = self._location or self._store.locate(self.model, self._checkpoint)
        return (
            blueprint,
            read_weights(self._location, self.model, blueprint.variables),
            self._location,
        )

    def check(self) -> None:
        from ..checkpoints.reading import fingerprint

        if not self.weights.fingerprint:
            _, weights, location = self._read()
            self.weights = weights_record(location, fingerprint(weights))
            # The fingerprint leaves out the background class, which only a hub port never predicts.
            self.identity = repr([self.model.architecture, self.weights])

    def load(self, device: Device) -> Classifier:
        from ..attacks.graphs import Program
        from ..attacks.ops import from_pixels
        from ..nets.network import Network

        network = Network(*self._read()[:2], for_xla=device.is_gpu)
        program = Program(lambda pixels: [network.forward(from_pixels(pixels))[0]], device.is_gpu)
        return lambda pixels: program(pixels)[0]


class OwnCheckpoint(SlimTarget):
    """`ARCHITECTURE=PATH`: any scope, and any number of classes."""

    is_standard, classes, is_repeatable = False, 0, None

    def __init__(self, name: str, architecture: str, path: Path) -> None:
        super().__init__(MODELS[architecture], Store(), path)
        self.name = self.title = name
        self._path = files.resolve(path.absolute(), self.model)

    def _read(self) -> tuple["Blueprint", dict[str, np.ndarray], Location]:
        from ..checkpoints.reading import Checkpoint
        from ..nets.blueprint import trace

        architecture, checkpoint = ARCHITECTURES[self.model.name], Checkpoint(self._path)
        usual = trace(architecture).variables
        last_bias = f"{checkpoint.scope(usual)}/{list(usual)[-1].partition('/')[2]}"
        blueprint = trace(architecture, classes=checkpoint.shapes.get(last_bias, (CLASSES,))[0])
        return (
            blueprint,
            checkpoint.read(blueprint.variables, architecture.name),
            Location("file", self._path),
        )
