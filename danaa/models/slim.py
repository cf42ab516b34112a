"""The slim networks: the catalogue's, and users' own checkpoints of them."""

from collections.abc import Hashable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..checkpoints import catalogue, files
from ..checkpoints.store import Location, Store
from ..inputs.images import Size
from ..messages import whole_number
from ..nets.architectures import ARCHITECTURES, CLASSES, IMAGE_SIZE
from ..nets.interface import Network
from ..records.manifest import Weights
from ..runtime import MAX_IMAGE_SIZE, Device
from .model import Classifier, Model
from .slopes import NetworkSlopes, Slopes

if TYPE_CHECKING:
    from ..nets.slim_network import SlimBlueprint

_LEAST_SIDE = 75  # Below this the Inceptions run out of pixels.


class SlimModel(Model):
    """As a source it runs at any square `image_size`, and as a target at its own."""

    size = (IMAGE_SIZE, IMAGE_SIZE)
    is_graph = is_standard = True
    classes = CLASSES
    is_repeatable: bool | None = True

    def __init__(
        self,
        entry: catalogue.Model,
        store: Store,
        checkpoint: Path | None = None,
        image_size: Size | None = None,
    ) -> None:
        super().__init__(entry.name, entry.title)
        self._entry, self._store, self._checkpoint = entry, store, checkpoint
        self._side = image_size[0] if image_size and len(set(image_size)) == 1 else IMAGE_SIZE

    @cached_property
    def _location(self) -> Location:
        return self._store.locate(self._entry, self._checkpoint)

    def _blueprint(self, precision: str = "float32", side: int = IMAGE_SIZE) -> SlimBlueprint:
        from ..nets.slim_network import trace

        whole_number("image_size", side, _LEAST_SIDE, MAX_IMAGE_SIZE)
        return trace(ARCHITECTURES[self._entry.architecture], precision, side, self._classes())

    def _classes(self) -> int:
        return CLASSES

    def _values(self, blueprint: SlimBlueprint) -> dict[str, np.ndarray]:
        from ..checkpoints.reading import read_weights

        return read_weights(self._location, self._entry, blueprint.variables)

    def _read(self, blueprint: SlimBlueprint) -> dict[str, np.ndarray]:
        from ..checkpoints.reading import fingerprint

        values, location = self._values(blueprint), self._location
        if not self.weights.fingerprint:
            self.weights = Weights(location.origin, str(location.path), fingerprint(values))
            # The fingerprint leaves out the background class, which only a hub port never predicts.
            self.identity = repr([self._entry.architecture, self.weights])
        return values

    def check(self) -> None:
        if not self.weights.fingerprint:
            self._read(self._blueprint())

    def version(self) -> Hashable:
        states = ((path, path.stat()) for path in files.parts_of(self._location.path))
        return self.name, *((path, state.st_mtime_ns, state.st_size) for path, state in states)

    def _network(self, blueprint: SlimBlueprint, device: Device) -> Network:
        from ..nets.slim_network import SlimNetwork

        return SlimNetwork(blueprint, self._read(blueprint), for_xla=device.is_gpu)

    def network(self, device: Device, precision: str) -> Network:
        return self._network(self._blueprint(precision, self._side), device)

    def classifier(self, device: Device) -> Classifier:
        from ..attacks.loop import classifier

        return classifier(self._network(self._blueprint(), device), device.is_gpu)

    def slopes(self, device: Device, size: Size) -> Slopes:
        return NetworkSlopes(self._network(self._blueprint(), device), device, device.is_gpu)

    def outline(self, device: Device) -> Network:
        from ..nets.slim_network import SlimNetwork

        blueprint = self._blueprint(side=self._side)
        ones = {name: np.ones(shape, np.float32) for name, shape in blueprint.variables.items()}
        return SlimNetwork(blueprint, ones)


class OwnCheckpoint(SlimModel):
    """`ARCHITECTURE=PATH`: any scope, and any number of classes."""

    is_standard, classes, is_repeatable = False, 0, None

    def __init__(self, name: str, architecture: str, path: Path, image_size: Size | None) -> None:
        super().__init__(catalogue.MODELS[architecture], Store(), path, image_size)
        self.name = self.title = name
        self._location = Location("file", files.resolve(path.absolute(), self._entry))

    def _classes(self) -> int:
        from ..checkpoints.reading import Checkpoint
        from ..nets.slim_network import trace

        checkpoint = Checkpoint(self._location.path)
        usual = trace(ARCHITECTURES[self._entry.name]).variables
        last_bias = f"{checkpoint.scope(usual)}/{list(usual)[-1].partition('/')[2]}"
        return checkpoint.shapes.get(last_bias, (CLASSES,))[0]

    def _values(self, blueprint: SlimBlueprint) -> dict[str, np.ndarray]:
        from ..checkpoints.reading import Checkpoint

        return Checkpoint(self._location.path).read(blueprint.variables, self._entry.name)
