"""Running an attack's program on batches of one shape."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
import psutil
from msgspec.structs import replace

from ..attacks import loop
from ..attacks.draws import image_keys
from ..attacks.graphs import Program, Tensors
from ..attacks.ops import from_pixels
from ..attacks.recipes import Recipe
from ..attacks.source import Source as Network
from ..inputs.classes import first_label, top_labels
from ..inputs.images import DamagedImageError
from ..inputs.labels import Labels, settle
from ..inputs.sampling import spread
from ..messages import log, some, warn
from ..parallel import chunks, stream
from ..probes import probe_images, summarise
from ..records.manifest import Flips, Source
from ..runtime import Device, Lanes, out_of_memory
from .sources import LoadedSource

Batch = Sequence[str | None]  # the image in each slot; None is padding
Reader = Callable[[str], np.ndarray]
Runner = Callable[..., Sequence[np.ndarray]]  # from `_arguments` to arrays with a row for each slot
Result = TypeVar("Result")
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


def _logits(network: Network, pixels: Any) -> Tensors:
    return [network.forward(from_pixels(pixels))[0]]


class Attacker:
    """Loaded sources, and the programs traced on them."""

    def __init__(self, sources: Sequence[LoadedSource], device: Device, batch_size: int) -> None:
        self.sources, self.device, self.batch_size = sources, device, batch_size
        self._networks = [source.network for source in sources]
        self.size = (self._networks[0].image_size,) * 2
        # Linux kills a process that outgrows memory, with no chance to explain.
        least = batch_size * max(source.bytes_per_image for source in sources)
        if not device.is_gpu and least > psutil.virtual_memory().total:
            raise out_of_memory(batch_size)
        self._lanes = Lanes(device.lanes, batch_size)
        self._classifiers = [
            Program(partial(_logits, network), device.is_gpu) for network in self._networks
        ]
        self._traced: tuple[Sequence[Recipe], Runner] | None = None
        self.damaged: dict[str, str] = {}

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
        with self._lanes.computing():
            return np.asarray(self._classifiers[source](pixels)[0])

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

    @cached_property
    def source_records(self) -> list[Source]:
        """With each source's answers to the probe images, which show it in any other wrapper."""
        probes = {str(index): pixels for index, pixels in enumerate(probe_images(self.size))}
        return [
            replace(
                source.record,
                classes=source.network.classes,
                probe=summarise(
                    np.stack([*self._logits(list(probes), probes.__getitem__, index).values()])
                ),
            )
            for index, source in enumerate(self.sources)
        ]

    def flips(self, names: Sequence[str], clean: Reader, adversarial: Reader) -> Flips:
        """How the attack does on its own source, which may never be among the targets."""
        before, after = (
            self.predict(spread(names, _TRIED_ON_SOURCE), read) for read in (clean, adversarial)
        )
        both = before.keys() & after.keys()
        return Flips(sum(before[name] != after[name] for name in both), len(both))

    def settle(
        self,
        labels: Labels | None,
        base: int | None,
        used: Sequence[str],
        read: Reader,
        others: Sequence[str] = (),
    ) -> Labels | None:
        if labels:
            predict = partial(self.predict, read=read)
            labels = settle(labels, base, predict, self._networks[0].classes, used, others)
        if not labels:
            log.info("Labels: none, so the source's own predictions stand in")
        return labels

    def _arguments(
        self, recipe: Recipe, batch: Batch, pixels: np.ndarray, labels: Labels | None
    ) -> list[np.ndarray]:
        if labels:
            values = np.array([1 if name is None else labels.values[name] for name in batch])
        elif recipe.method.uses_labels:
            values = top_labels(self._scores(pixels))
        else:
            values = np.ones(len(batch), int)
        indices = np.stack([values - first_label(net.classes) for net in self._networks], axis=1)
        keys = image_keys(recipe.settings.seed, [(name or "").rpartition("/")[2] for name in batch])
        return [pixels, indices.astype(np.int32), keys]

    def _trace(self, function: Callable[..., Tensors], recipe: Recipe) -> Program:
        for network in self._networks:
            loop.check_fit(recipe, network)
        return Program(partial(function, recipe, self._networks), self.device.is_gpu)

    def program(self, recipes: Sequence[Recipe]) -> Runner:
        """For recipes with one `weights_key`: each one's images and stalled marks in turn."""
        if self._traced is None or self._traced[0] != recipes:
            attacks = [self._trace(loop.perturb, recipe) for recipe in recipes]
            weigh = self._trace(loop.weigh, recipes[0])

            def run(*arguments: np.ndarray) -> list[np.ndarray]:
                weights = weigh(*arguments) if len(attacks) > 1 else []
                return [output for attack in attacks for output in attack(*arguments, *weights)]

            self._traced = recipes, run
        return self._traced[1]

    def _each_image(
        self,
        program: Runner,
        recipe: Recipe,
        positions: Mapping[str, int],
        read: Reader,
        labels: Labels | None,
        finish: Callable[..., Result],
    ) -> Iterator[dict[str, Result]]:
        def one_batch(batch: Batch) -> dict[str, Result]:
            present, pixels = self._read(batch, read)
            if all(name is None for name in present):
                return {}
            arguments = self._arguments(recipe, present, pixels, labels)
            with self._lanes.computing():
                outputs = program(*arguments)
            return {
                name: finish(*row)
                for name, *row in zip(present, *outputs, strict=True)
                if name is not None
            }

        return stream(one_batch, batches(positions, self.batch_size), self.device.workers)

    def attack(
        self,
        recipes: Sequence[Recipe],
        positions: Mapping[str, int],
        read: Reader,
        labels: Labels | None,
        encode: Callable[[np.ndarray], Result],
    ) -> Iterator[dict[str, list[tuple[Result, bool]]]]:
        """Yield batches: by image and recipe, the encoded result and whether it had no gradient."""

        def finish(*row: np.ndarray) -> list[tuple[Result, bool]]:
            return list(zip(map(encode, row[::2]), map(bool, row[1::2]), strict=True))

        return self._each_image(self.program(recipes), recipes[0], positions, read, labels, finish)

    def explain(
        self, recipe: Recipe, names: Sequence[str], read: Reader, labels: Labels | None
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each image's attribution in the first source's layer, and its path's probabilities."""
        network = self._networks[0]
        loop.check_fit(recipe, network)
        program = Program(
            lambda pixels, indices, keys: loop.explain(
                recipe, network, pixels, indices[:, 0], keys
            ),
            self.device.is_gpu,
        )
        positions = {name: index for index, name in enumerate(names)}
        found = self._each_image(
            program, recipe, positions, read, labels, lambda neurons, path: (neurons, path)
        )
        return {name: result for batch in found for name, result in batch.items()}
