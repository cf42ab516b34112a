"""Attacking arrays: the API's `attack` and `attribute`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import runtime
from ..attacks.recipes import Recipe
from ..checkpoints.files import parts_of
from ..checkpoints.store import Preference, Store
from ..defaults import ATTACK, SOURCE
from ..inputs.arrays import Images, checked_images, checked_labels, checked_names
from ..inputs.images import resize
from ..inputs.labels import Labels
from ..messages import InputError, whole_number
from ..nets.architectures import IMAGE_SIZE
from ..parallel import stream
from ..records.manifest import Making, Source
from ..records.versions import plain
from .folders import recipe_with_notices
from .manifest import attack_record
from .sources import (
    MAX_IMAGE_SIZE,
    MIN_IMAGE_SIZE,
    LoadedSource,
    SourceChoice,
    choose_sources,
    fitting_batch,
    keras_weights_record,
    load_sources,
)

if TYPE_CHECKING:
    from .attacker import Attacker

Range = tuple[float, float]
_KERAS_BYTES_PER_IMAGE = 200_000_000  # unknown, so more than any of ours


@dataclass(frozen=True)
class Adversarial:
    images: np.ndarray = field(repr=False)  # uint8, [images, size, size, 3]
    clean: np.ndarray = field(repr=False)  # the inputs at that size; the budget holds against these
    names: list[str]
    labels: np.ndarray | None  # counting from 1; None if predictions stood in
    stalled: list[str]  # had no gradient
    record: Any  # how they were made, under the manifest's keys


@dataclass(frozen=True)
class Attribution:
    neurons: np.ndarray  # [images, *the layer's shape]
    probabilities: np.ndarray  # [images, path points]: of the true class

    @property
    def maps(self) -> np.ndarray:
        """Summed over channels."""
        return np.asarray(self.neurons.sum(axis=-1))


@lru_cache(maxsize=1)
def _kept_sources(
    choices: tuple[SourceChoice, ...],
    store: Store,
    device: runtime.Device,
    precision: str,
    size: int,
    _file_states: object,
) -> tuple[LoadedSource, ...]:
    """Kept for the next call, which then loads nothing."""
    return tuple(load_sources(choices, store, device, precision, size))


@lru_cache(maxsize=1)
def _kept_attacker(
    sources: tuple[LoadedSource, ...], device: runtime.Device, batch_size: int
) -> "Attacker":
    """Kept for the next call, which then traces nothing."""
    from .attacker import Attacker

    return Attacker(sources, device, batch_size)


@dataclass(frozen=True)
class _Prepared:
    attacker: "Attacker"
    recipe: Recipe
    precision: str
    clean: dict[str, np.ndarray]
    labels: Labels | None


def _prepare(
    images: Images,
    labels: Any,
    *,
    model: Any = SOURCE,
    attack_method: str = ATTACK,
    layer_name: str | Sequence[str] | None = None,
    input_range: Range | None = None,
    names: Sequence[str] | None = None,
    label_base: int | None = None,
    batch_size: int | None = None,
    image_size: int | None = None,
    precision: str = "auto",
    checkpoint: str | Path | Sequence[str | Path] | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
    **options: float,
) -> _Prepared:
    is_named = isinstance(model, str | list | tuple)
    recipe = recipe_with_notices(attack_method, options, is_named and layer_name is not None)
    arrays = checked_images(images, "images")
    keys = checked_names(names, len(arrays))
    given = checked_labels(labels, keys)
    whole_number("batch_size", batch_size, 1, runtime.MAX_BATCH)
    whole_number("label_base", label_base, 0, 1)
    whole_number("image_size", image_size, MIN_IMAGE_SIZE if is_named else 1, MAX_IMAGE_SIZE)
    device = runtime.start()
    if is_named:
        if input_range:
            raise InputError("input_range is for Keras models; a named model's range is known")
        choices, store = (
            tuple(choose_sources(model, layer_name, checkpoint)),
            Store.of(checkpoint_dir, weights),
        )
        precision = device.precision(precision)
        paths = [
            part
            for choice in choices
            for part in parts_of(store.locate(choice.model, choice.checkpoint).path)
        ]
        states = tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in paths)
        sources = _kept_sources(choices, store, device, precision, image_size or IMAGE_SIZE, states)
        batch_size = fitting_batch(sources, device, batch_size, len(arrays))
        attacker = _kept_attacker(sources, device, batch_size)
    else:
        from .attacker import Attacker
        from .keras_source import KerasSource

        if precision != "auto" or checkpoint or checkpoint_dir or weights != "auto":
            raise InputError(
                "a Keras model brings its own weights and precision; leave those arguments out"
            )
        source = KerasSource(
            model, layer_name if isinstance(layer_name, str) else None, input_range, image_size
        )
        record = Source(model.name, source.layer, keras_weights_record(model))
        device = replace(device, lanes=1)  # not every kernel can run two batches at once
        batch_size = device.batch_size(batch_size, len(arrays), _KERAS_BYTES_PER_IMAGE)
        attacker = Attacker([LoadedSource(source, record)], device, batch_size)
        precision = model.compute_dtype
    resized = stream(lambda index: resize(arrays[index], attacker.size), range(len(arrays)))
    clean = dict(zip(keys, resized, strict=True))
    return _Prepared(
        attacker,
        recipe,
        precision,
        clean,
        attacker.settle(given, label_base, keys, clean.__getitem__),
    )


def attack(
    images: Images,
    labels: Any = None,
    *,
    model: Any = SOURCE,
    attack_method: str = ATTACK,
    layer_name: str | Sequence[str] | None = None,
    input_range: Range | None = None,
    names: Sequence[str] | None = None,
    **settings: Any,
) -> Adversarial:
    """Attack uint8 RGB images, channels last.

    `model` is a catalogue name, several, or a Keras model with its `layer_name` and `input_range`.
    Random draws follow `names`, or else positions. `settings` are the flags of `danaa attack`.
    """
    job = _prepare(
        images,
        labels,
        model=model,
        attack_method=attack_method,
        layer_name=layer_name,
        input_range=input_range,
        names=names,
        **settings,
    )
    from .attacker import warn_of_stalled

    positions = {name: index for index, name in enumerate(job.clean)}
    batches = job.attacker.attack(
        [job.recipe], positions, job.clean.__getitem__, job.labels, np.asarray
    )
    found = {name: result for batch in batches for name, (result,) in batch.items()}
    stalled = [name for name in job.clean if found[name][1]]
    warn_of_stalled(stalled)
    making = Making(
        attack_record(job.recipe),
        job.precision,
        job.attacker.size[0],
        job.attacker.source_records,
        job.attacker.flips(list(job.clean), job.clean.__getitem__, lambda name: found[name][0]),
    )
    return Adversarial(
        images=np.stack([found[name][0] for name in job.clean]),
        clean=np.stack(list(job.clean.values())),
        names=list(job.clean),
        labels=np.array([job.labels.values[name] for name in job.clean]) if job.labels else None,
        stalled=stalled,
        record=plain(making),
    )


def attribute(images: Images, labels: Any = None, **settings: Any) -> Attribution:
    """Return what `attack`, given the same arguments, attributes to the first source's layer."""
    job = _prepare(images, labels, **settings)
    found = job.attacker.explain(job.recipe, list(job.clean), job.clean.__getitem__, job.labels)
    return Attribution(*(np.stack([found[name][part] for name in job.clean]) for part in (0, 1)))
