"""Attacking arrays: the API's `attack` and `attribute`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..attack_choice import check_equal_cost, threat_of
from ..attacks.attack import Attack
from ..attacks.layers import attribution_maps
from ..attacks.source import Layer
from ..checkpoints.store import Preference
from ..defaults import ATTACK, SOURCE
from ..inputs.arrays import Images, checked_images, checked_labels, checked_names
from ..inputs.class_names import ClassNames
from ..inputs.images import resize
from ..inputs.labels import Labels
from ..models.model import Range
from ..parallel import stream
from ..records.versions import plain
from ..session import ImageSize, Session, SourceChoice
from .attacker import Attacker, warn_of_stalled
from .folders import attack_with_notices
from .pool import pool_of
from .sources import Sources

_kept: dict[Hashable, Attacker] = {}  # The next call then loads and traces nothing.


@dataclass(frozen=True)
class Adversarial:
    images: np.ndarray = field(repr=False)  # uint8, [images, height, width, 3]
    clean: np.ndarray = field(repr=False)  # the inputs at that size; the budget holds against these
    names: list[str]
    labels: np.ndarray | None  # counting from 1; None if predictions stood in
    stalled: list[str]  # had no gradient
    record: Any  # how they were made, under the manifest's keys
    targets: np.ndarray | None = None  # counting from 1, if the attack was targeted


@dataclass(frozen=True)
class Attribution:
    neurons: np.ndarray  # [images, *the layer's shape]
    probabilities: np.ndarray  # [images, path points]: of the true class
    _layer: Layer = field(repr=False)

    @property
    def maps(self) -> np.ndarray:
        """Summed over channels. Patch tokens are laid out as the image is."""
        maps = attribution_maps(self.neurons, self._layer)
        return np.asarray(self.neurons.sum(axis=-1)) if maps is None else maps


def _attacker(session: Session, choices: Sequence[SourceChoice], images: int) -> Attacker:
    versions = ((choice.model.version(), choice.layer) for choice in choices)
    key = session.start(images), session.wanted_precision, session.image_size, *versions
    if not (attacker := _kept.get(key)):
        _kept.clear()
        attacker = _kept[key] = Attacker(Sources(session, choices), session, images)
    return attacker.for_images(session, images)


@dataclass(frozen=True)
class _Prepared:
    attacker: Attacker
    method: Attack
    clean: dict[str, np.ndarray]
    labels: Labels | None
    targets: Labels | None

    def listed(self, classes: Labels | None) -> np.ndarray | None:
        return np.array([classes.values[name] for name in self.clean]) if classes else None


def _prepare(
    images: Images,
    labels: Any,
    *,
    model: Any = SOURCE,
    attack_method: Any = ATTACK,
    layer_name: str | Sequence[str] | None = None,
    targeted: bool = False,
    target_class: Any = None,
    norm: str = "linf",
    equal_cost: float | None = None,
    input_range: Range | None = None,
    names: Sequence[str] | None = None,
    label_base: int | None = None,
    class_names: ClassNames = None,
    batch_size: int | None = None,
    image_size: ImageSize = None,
    precision: str = "auto",
    checkpoint: str | Path | Sequence[str | Path] | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
    **options: float,
) -> _Prepared:
    session = Session(checkpoint_dir, weights, batch_size, image_size, precision, input_range)
    threat = threat_of(targeted, target_class, norm)
    check_equal_cost(equal_cost, options)
    method = attack_with_notices(attack_method, threat, options, layer_name is not None)
    arrays = checked_images(images, "images")
    keys = checked_names(names, len(arrays))
    given = checked_labels(labels, keys, class_names)
    session.check_range_is_used(model)
    attacker = _attacker(session, session.sources(model, layer_name, checkpoint), len(arrays))
    resized = stream(lambda index: resize(arrays[index], attacker.size), range(len(arrays)))
    clean = dict(zip(keys, resized, strict=True))
    method = attacker.sources.fitted(method, pool_of(keys, lambda name, _: clean[name]), equal_cost)
    settled, targets = attacker.settle(given, label_base, keys, clean.__getitem__), None
    if threat.targeted:
        chosen = attacker.target_classes(target_class, settled, label_base, keys, clean.__getitem__)
        targets = chosen.for_seed(method.schedule.seed)
    return _Prepared(attacker, method, clean, settled, targets)


def attack(
    images: Images,
    labels: Any = None,
    *,
    model: Any = SOURCE,
    attack_method: Any = ATTACK,
    layer_name: str | Sequence[str] | None = None,
    input_range: Range | None = None,
    names: Sequence[str] | None = None,
    **settings: Any,
) -> Adversarial:
    """Attack uint8 RGB images, channels last.

    `model` is a name, a Keras or PyTorch model with its `input_range`, or a list of them.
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
    making = job.attacker.making(job.method)
    (making.cost,) = job.attacker.costs([job.method])
    positions = {name: index for index, name in enumerate(job.clean)}
    batches = job.attacker.attack(
        [job.method], positions, job.clean.__getitem__, job.targets or job.labels, np.asarray
    )
    found = {name: result for batch in batches for name, (result,) in batch.items()}
    stalled = [name for name in job.clean if found[name][1]]
    warn_of_stalled(stalled)
    making.source_flips = job.attacker.flips(
        list(job.clean), job.clean.__getitem__, lambda name: found[name][0], job.targets
    )
    making.target_origin = job.targets.origin if job.targets else None
    return Adversarial(
        images=np.stack([found[name][0] for name in job.clean]),
        clean=np.stack(list(job.clean.values())),
        names=list(job.clean),
        labels=job.listed(job.labels),
        stalled=stalled,
        record=plain(making),
        targets=job.listed(job.targets),
    )


def attribute(images: Images, labels: Any = None, **settings: Any) -> Attribution:
    """Return what `attack`, given the same arguments, attributes to the first source's layer."""
    job = _prepare(images, labels, **settings)
    found = job.attacker.explain(
        job.method, list(job.clean), job.clean.__getitem__, job.targets or job.labels
    )
    neurons, path = (np.stack([found[name][part] for name in job.clean]) for part in (0, 1))
    source = job.attacker.sources.at_layers(job.method)[0]
    return Attribution(neurons, path, source.model.layers[source.layer])
