"""A PyTorch module as plain data. Importing this imports neither PyTorch nor TensorFlow."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..interface import Layer, NetworkError

FORMAT_VERSION = 1  # raise it whenever the same module would export differently

Shape = tuple[int, ...]  # in PyTorch's order of axes; -k stands for k times the batch's size
Option = float | str | tuple[int, ...]

_OUTLINE, _CONSTANTS, _PROBE = "outline.json", "constants.safetensors", "probe.safetensors"


@dataclass(frozen=True)
class Step:
    """One operation. Its inputs name earlier steps or constants."""

    op: str
    inputs: tuple[str, ...]
    shape: Shape
    options: Mapping[str, Option] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of values for one image."""
        return abs(math.prod(self.shape))

    def integers(self, option: str) -> tuple[int, ...]:
        value = self.options[option]
        return value if isinstance(value, tuple) else (int(value),)


@dataclass(frozen=True, eq=False)
class Graph:
    """Steps in the order that they run. The first gives the images, and the last the logits."""

    steps: Mapping[str, Step]
    constants: Mapping[str, np.ndarray]

    @property
    def output(self) -> str:
        return next(reversed(list(self.steps)))


@dataclass(frozen=True)
class Endpoint:
    step: str
    order: tuple[int, ...]  # the step's axes, with the batch first and the channels last
    layer: Layer


@dataclass(frozen=True, eq=False)
class Probe:
    """What PyTorch itself gave. The gradient is of the labels' summed cross-entropy."""

    images: np.ndarray  # NHWC, in [-1, 1]
    labels: np.ndarray
    logits: np.ndarray
    gradient: np.ndarray


@dataclass(frozen=True, eq=False)
class Exported:
    graph: Graph
    endpoints: Mapping[str, Endpoint]  # by module path, in the order that they are computed
    default_layer: str | None
    probe: Probe

    @property
    def input_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.probe.images.shape
        return height, width, channels

    @property
    def classes(self) -> int:
        return int(self.probe.logits.shape[1])

    @property
    def layers(self) -> dict[str, Layer]:
        return {path: endpoint.layer for path, endpoint in self.endpoints.items()}

    def save(self, folder: Path) -> None:
        """Write JSON and safetensors files, which hold no code."""
        folder.mkdir(parents=True, exist_ok=True)
        for file, arrays in ((_CONSTANTS, self.graph.constants), (_PROBE, vars(self.probe))):
            # safetensors writes an array's memory as it lies, whatever its strides.
            in_c_order = {name: np.require(array, None, "C") for name, array in arrays.items()}
            safetensors.numpy.save_file(in_c_order, folder / file)
        outline = {
            "version": FORMAT_VERSION,
            "steps": {name: asdict(step) for name, step in self.graph.steps.items()},
            "endpoints": {path: asdict(endpoint) for path, endpoint in self.endpoints.items()},
            "default_layer": self.default_layer,
        }
        (folder / _OUTLINE).write_text(json.dumps(outline))

    @staticmethod
    def digest(folder: Path) -> str:
        """Equal for saved exports with the same steps, constants and layers."""
        content = b"".join((folder / file).read_bytes() for file in (_OUTLINE, _CONSTANTS))
        return hashlib.sha256(content).hexdigest()

    @classmethod
    def load(cls, folder: Path) -> Exported:
        try:
            outline = json.loads((folder / _OUTLINE).read_text(), object_hook=_with_tuples)
            if outline["version"] != FORMAT_VERSION:
                raise ValueError(f"it has version {outline['version']}, not {FORMAT_VERSION}")
            steps = {name: Step(**step) for name, step in outline["steps"].items()}
            graph = Graph(steps, safetensors.numpy.load_file(folder / _CONSTANTS))
            endpoints = {
                path: Endpoint(endpoint["step"], endpoint["order"], Layer(**endpoint["layer"]))
                for path, endpoint in outline["endpoints"].items()
            }
            probe = Probe(**safetensors.numpy.load_file(folder / _PROBE))
            return cls(graph, endpoints, outline["default_layer"], probe)
        except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise NetworkError(f"{folder} is not a readable export of a model: {error}") from error


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
