"""Running an attack's program on batches of one shape."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import numpy as np

from .. import limits
from ..attacks import loop
from ..attacks.attack import Attack
from ..attacks.draws import image_keys
from ..attacks.graphs import Program
from ..attacks.options import SettingError
from ..inputs.classes import first_label, is_imagenet, top_labels
from ..inputs.images import DamagedImageError, pixel_digest
from ..inputs.labels import Labels, are_of_other_classes, settle
from ..inputs.sampling import spread
from ..inputs.target_classes import TargetClasses, choose_target_classes
from ..lanes import Lanes, out_of_memory
from ..messages import blamed_on, log, some, warn
from ..models.model import check_classes
from ..parallel import chunks, stream
from ..probes import probe_images, summarise
from ..records import manifest as records
from ..records.manifest import Cost, Flips, Making, Probe, sides
from ..session import Session
from .programs import Programs
from .sources import Sources

Batch = Sequence[str | None]  # the image in each slot; None is padding
Reader = Callable[[str], np.ndarray]
Runner = Callable[..., Sequence[np.ndarray]]  # from `_arguments` to arrays with a row for each slot
_TRIED_ON_SOURCE = 16


def batches(positions: Mapping[str, int], batch_size: int) -> Iterator[Batch]:
    """An image keeps its slot however a run is resumed or split: rounding can depend on it."""
    slots: list[list[str]] = [[] for _ in range(batch_size)]
    for name, position in positions.items():
        slots[position % batch_size].append(name)
    return zip_longest(*slots)


def warn_of_stalled(names: Sequence[str]) -> None:
    if names:
        warn(
            "the gradient was zero or not finite at every step, so nothing was attacked in: "
            f"{some(names, 20)}"
        )


class Attacker:
    """Loaded sources, and the programs traced on them."""

    def __init__(self, sources: Sources, session: Session, images: int) -> None:
        self.sources, self.device, self.size = sources, sources.device, sources.size
        self._classifiers = [loop.classifier(each, self.device.is_gpu) for each in sources.networks]
        self._traced: list[Programs] = []  # Only the latest is kept.
        self._probe = cache(self._probed)
        self._size_batches(session, images)

    def _size_batches(self, session: Session, images: int) -> None:
        held = [network.activation_bytes for network in self.sources.networks]
        self.batch_size = self.device.batch_size(session.wanted_batch, images, sum(held))
        # Linux kills a process that outgrows memory, with no chance to explain.
        if not self.device.is_gpu and self.batch_size * max(held) > limits.memory():
            raise out_of_memory(self.batch_size)
        fitting = self.device.activation_bytes // max(1, self.batch_size * sum(held))
        self._lanes = Lanes(min(self.device.lanes, max(2, fitting)), self.device.least_batch)
        self.damaged: dict[str, str] = {}

    def for_images(self, session: Session, images: int) -> Attacker:
        """The same sources and programs, with the batch size that suits another job."""
        other = copy(self)
        other._size_batches(session, images)
        return other

    def _read(self, batch: Batch, read: Reader) -> tuple[Batch, np.ndarray]:
        """Return the batch without its damaged images, and its pixels."""
        names, pixels = list(batch), np.zeros((self.batch_size, *self.size, 3), np.uint8)
        for slot, name in enumerate(batch):
            try:
                if name is not None:
                    pixels[slot] = read(name)
            except DamagedImageError as error:
                self.damaged[str(name)], names[slot] = str(error), None
        return names, pixels

    def _scores(self, pixels: np.ndarray, source: int = 0) -> np.ndarray:
        return np.asarray(self._lanes.run(self._classifiers[source], pixels))

    def _logits(self, names: Sequence[str], read: Reader, source: int = 0) -> dict[str, np.ndarray]:
        def one_batch(batch: Batch) -> list[tuple[str | None, np.ndarray]]:
            present, pixels = self._read(batch, read)
            return list(zip(present, self._scores(pixels, source), strict=False))

        found = stream(one_batch, chunks(names, self.batch_size), self.device.workers)
        return {name: row for pairs in found for name, row in pairs if name is not None}

    def predict(self, names: Sequence[str], read: Reader) -> dict[str, int]:
        """The first source's labels."""
        return {
            name: int(top_labels(row[None])[0]) for name, row in self._logits(names, read).items()
        }

    def _probed(self, source: int) -> Probe:
        """A source's answers to the probe images, which show it in any other wrapper."""
        probes = {str(index): pixels for index, pixels in enumerate(probe_images(self.size))}
        logits = self._logits(list(probes), probes.__getitem__, source)
        return summarise(np.stack([*logits.values()]))

    def making(self, attack: Attack) -> Making:
        used, sources = self.sources.at_layers(attack), []
        try:
            usual = self.sources.at_layers(attack, as_named=False)
        except SettingError:  # The attack has no default on these sources.
            usual = used
        for index, choice in enumerate(self.sources.choices):
            model = choice.model
            sources.append(
                records.Source(
                    model.name,
                    "+".join(used[index].layers),
                    model.weights,
                    used[index].classes,
                    self._probe(index),
                    "+".join(usual[index].layers),
                    model.size and sides(model.size),
                )
            )
        record = records.Attack(
            attack.name, attack.spelling, attack.options, attack.with_options({}).options
        )
        record.targeted, record.norm = attack.threat.targeted, attack.threat.norm
        record.pool = {name: pixel_digest(pixels) for name, pixels in attack.pool.items()}
        if attack.origin:
            record.origin, record.sha256 = attack.origin.spec, attack.origin.sha256
            record.trace = attack.origin.trace
        return Making(record, self.sources.precision, sides(self.size), sources)

    def flips(
        self, names: Sequence[str], clean: Reader, adversarial: Reader, targets: Labels | None
    ) -> Flips:
        """How the attack does on its own source, which may never be among the models scored."""
        tried = spread(names, _TRIED_ON_SOURCE)
        before = targets.values if targets else self.predict(tried, clean)
        after = self.predict(tried, adversarial)
        both = before.keys() & after.keys()
        return Flips(
            sum((before[name] == after[name]) == bool(targets) for name in both), len(both)
        )

    def target_classes(
        self, given: Any, labels: Labels | None, base: int | None, used: Sequence[str], read: Reader
    ) -> TargetClasses:
        classes, predict = self.sources.networks[0].classes, partial(self.predict, read=read)
        return choose_target_classes(given, labels, base, used, classes, predict)

    def settle(
        self,
        labels: Labels | None,
        base: int | None,
        used: Sequence[str],
        read: Reader,
        others: Sequence[str] = (),
    ) -> Labels | None:
        classes, predict = self.sources.networks[0].classes, partial(self.predict, read=read)
        if labels and is_imagenet(classes) and are_of_other_classes(labels, predict, used):
            if labels.class_names:
                labels = replace(labels, is_tentative=True)
            else:
                warn(f"{labels.origin} is not taken for ImageNet's labels, as no prediction agrees")
                labels = None
        if labels:
            labels = labels.for_classes(classes)
            check_classes(self.sources.classes, labels.is_imagenet)
            labels = settle(labels, base, predict, classes, used, others)
        if not labels:
            log.info("Labels: none, so the source's own predictions stand in")
        return labels

    def _arguments(
        self, attack: Attack, batch: Batch, pixels: np.ndarray, labels: Labels | None
    ) -> list[np.ndarray]:
        if labels:
            values = np.array([1 if name is None else labels.values[name] for name in batch])
        elif attack.method.uses_labels:
            values = top_labels(self._scores(pixels))
        else:
            values = np.ones(len(batch), int)
        # A model without the background class stands in its first class for it.
        indices = np.stack(
            [values - first_label(each.classes) for each in self.sources.networks], 1
        ).clip(0)
        keys = image_keys(attack.schedule.seed, [(name or "").rpartition("/")[2] for name in batch])
        return [pixels, indices.astype(np.int32), keys]

    def _programs(self, attacks: Sequence[Attack]) -> Programs:
        if not self._traced or self._traced[0].attacks != attacks:
            self._traced[:] = [Programs(attacks, self.sources)]
        return self._traced[0]

    def costs(self, attacks: Sequence[Attack]) -> list[Cost | None]:
        count = self.batch_size
        pixels = np.zeros((count, *self.size, 3), np.uint8)
        indices = np.zeros((count, len(self.sources.networks)), np.int32)
        with blamed_on(attacks[0].name) if attacks[0].origin else nullcontext():
            return [*self._programs(attacks).costs(pixels, indices, image_keys(0, [""] * count))]

    def follower(
        self, attacks: Sequence[Attack], positions: Mapping[str, int]
    ) -> Callable[[], float]:
        """A way to ask how many of these images' work is done. `costs` must have been counted."""
        programs, rounds = self._programs(attacks), len([*batches(positions, self.batch_size)])
        before, share = programs.slots_done(), len(positions) / (rounds * self.batch_size)
        return lambda: (programs.slots_done() - before) * share

    def _each_image[Result](
        self,
        program: Runner,
        attack: Attack,
        positions: Mapping[str, int],
        read: Reader,
        labels: Labels | None,
        finish: Callable[..., Result],
    ) -> Iterator[dict[str, Result]]:
        def one_batch(batch: Batch) -> dict[str, Result]:
            present, pixels = self._read(batch, read)
            if all(name is None for name in present):
                return {}
            arguments = self._arguments(attack, present, pixels, labels)
            outputs = self._lanes.run(program, *arguments)
            return {
                name: finish(*row)
                for name, *row in zip(present, *outputs, strict=True)
                if name is not None
            }

        return stream(one_batch, batches(positions, self.batch_size), self.device.workers)

    def attack[Result](
        self,
        attacks: Sequence[Attack],
        positions: Mapping[str, int],
        read: Reader,
        labels: Labels | None,
        encode: Callable[[np.ndarray], Result],
    ) -> Iterator[dict[str, list[tuple[Result, bool]]]]:
        """Yield batches: by image and attack, the encoded result and whether it had no gradient."""

        def finish(*row: np.ndarray) -> list[tuple[Result, bool]]:
            return list(zip(map(encode, row[::2]), map(bool, row[1::2]), strict=True))

        return self._each_image(
            self._programs(attacks), attacks[0], positions, read, labels, finish
        )

    def explain(
        self, attack: Attack, names: Sequence[str], read: Reader, labels: Labels | None
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each image's attribution in the first source's layer, and its path's probabilities."""
        network = self.sources.at_layers(attack)[0]
        program = Program(
            lambda pixels, indices, keys: loop.explain(
                attack, network, pixels, indices[:, 0], keys
            ),
            self.device.is_gpu,
        )
        positions = {name: index for index, name in enumerate(names)}
        found = self._each_image(
            program, attack, positions, read, labels, lambda neurons, path: (neurons, path)
        )
        return {name: result for batch in found for name, result in batch.items()}
