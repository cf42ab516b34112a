"""Loading the models that images are made on."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..checkpoints.catalogue import Model, find_model
from ..checkpoints.store import Location, Store
from ..messages import InputError, log
from ..nets.architectures import ARCHITECTURES, IMAGE_SIZE
from ..nets.layer_names import LayerError
from ..records.manifest import Source as SourceRecord
from ..records.manifest import Weights
from ..runtime import Device

if TYPE_CHECKING:
    from ..attacks.source import Source

MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 75, 2048  # the Inceptions run out of pixels below 75


@dataclass(frozen=True, eq=False)
class LoadedSource:
    network: "Source"
    record: SourceRecord
    bytes_per_image: int = 0  # at least this much is held during a pass


@dataclass(frozen=True)
class SourceChoice:
    model: Model
    layer: str | None = None
    checkpoint: Path | None = None


def _names_a_path(text: str) -> bool:
    bare = re.sub(r"^[\w-]+=|(?<=\.py):[^/]*$|@[^/]*$", "", text)
    return any(os.path.exists(os.path.expanduser(each)) for each in (text, bare, f"{bare}.index"))


def listed(values: str | Path | Sequence[str | Path] | None) -> list[str]:
    """Flatten `a,b` and `[a, b]`. A path that exists stays whole, commas and all."""
    found = []
    for value in [] if values is None else [values] if isinstance(values, str | Path) else values:
        pieces = str(value).split(",")
        while pieces:
            longest_first = range(len(pieces), 1, -1)
            end = next((n for n in longest_first if _names_a_path(",".join(pieces[:n]))), 1)
            found.append(",".join(pieces[:end]).strip())
            del pieces[:end]
    return found


def choose_sources(
    models: str | Sequence[str],
    layers: str | Sequence[str] | None = None,
    checkpoints: str | Path | Sequence[str | Path] | None = None,
) -> list[SourceChoice]:
    chosen = [find_model(name) for name in listed(models)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError("--model_name must name each source once")

    def one_each(values: list[str], flag: str) -> list[str]:
        if values and len(values) != len(chosen):
            raise InputError(
                f"{flag} has {len(values)} entries for {len(chosen)} sources; "
                "give one each, empty for the default"
            )
        return values or [""] * len(chosen)

    columns = (
        chosen,
        one_each(listed(layers), "--layer_name"),
        one_each(listed(checkpoints), "--checkpoint"),
    )
    return [
        SourceChoice(model, layer or None, Path(path) if path else None)
        for model, layer, path in zip(*columns, strict=True)
    ]


def weights_record(location: Location, fingerprint: str) -> Weights:
    return Weights(location.origin, str(location.path), fingerprint)


def keras_weights_record(model: Any) -> Weights:
    from ..checkpoints.reading import fingerprint

    weights = {f"{index:06}": value for index, value in enumerate(model.get_weights())}
    return Weights("user", model.name, fingerprint(weights))


def refuse_copies(fingerprints: dict[str, str | None]) -> None:
    owners: dict[str | None, str] = {}
    for name, fingerprint in fingerprints.items():
        if (owner := owners.setdefault(fingerprint, name)) != name:
            raise InputError(
                f"{owner} and {name} have the same weights: one file is a copy of the other"
            )


def load_source(
    choice: SourceChoice, store: Store, device: Device, precision: str, size: int = IMAGE_SIZE
) -> LoadedSource:
    from ..checkpoints.reading import fingerprint, read_weights
    from ..nets.blueprint import trace
    from ..nets.network import Network

    model = choice.model
    architecture = ARCHITECTURES[model.architecture]
    blueprint = trace(architecture, precision, size)
    try:
        layer = blueprint.names.resolve(choice.layer or architecture.default_layer)
    except LayerError as error:
        raise InputError(
            f"{model.name}: {error}. `danaa models {model.name}` lists them"
        ) from error
    location = store.locate(model, choice.checkpoint)
    weights = read_weights(location, model, blueprint.variables)
    log.info("Source: %s at %s; weights: %s", model.name, layer, location)
    record = SourceRecord(model.name, layer, weights_record(location, fingerprint(weights)))
    network = Network(blueprint, weights, layer, for_xla=device.is_gpu)
    return LoadedSource(network, record, blueprint.activation_bytes)


def load_sources(
    choices: Sequence[SourceChoice],
    store: Store,
    device: Device,
    precision: str,
    size: int = IMAGE_SIZE,
) -> list[LoadedSource]:
    sources = [load_source(choice, store, device, precision, size) for choice in choices]
    refuse_copies({each.record.model: each.record.weights.fingerprint for each in sources})
    return sources


def fitting_batch(
    sources: Sequence[LoadedSource], device: Device, wanted: int | None, images: int
) -> int:
    return device.batch_size(wanted, images, sum(source.bytes_per_image for source in sources))
