"""One target's predictions, each made once."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from .. import __version__
from ..inputs.classes import top_labels
from ..inputs.images import Size, pixel_digest, resize
from ..lanes import Lanes
from ..messages import InputError, progress
from ..models.model import Classifier, Model
from ..parallel import chunks, stream
from ..probes import probe_images
from ..runtime import Device
from ..storage import Journal, digest_of
from .defenses import Defense
from .image_sets import Picture

_TRIED = 4  # So many of the user's images, and as many photos, go into a trial.
_ROUNDING = 0.02  # Scores that differ by this share of their spread are the same answer.


def _picture(pixels: np.ndarray) -> Picture:
    return Picture("", (pixels.shape[0], pixels.shape[1]), pixel_digest(pixels), lambda: pixels)


class Predictor:
    """Loads the target on first need. With `kept_in`, predictions outlive an interruption."""

    def __init__(
        self, target: Model, device: Device, batch_size: int, kept_in: Path | None = None
    ) -> None:
        self.target, self._device, self._kept_in = target, device, kept_in
        self.batch_size = batch_size
        self._lanes = Lanes(device.lanes, device.least_batch) if target.is_graph else Lanes(1)
        self._classify: Classifier | None = None
        self._probed: dict[Size, np.ndarray] = {}

    def load(self) -> Classifier:
        self._classify = self._classify or self.target.classifier(self._device)
        return self._classify

    def unload(self) -> None:
        if self._classify:
            self._classify = None
            gc.collect()  # traced graphs hold cycles, and with them the weights

    def _checked_scores(self, classify: Classifier, pixels: np.ndarray) -> np.ndarray:
        target, count = self.target, len(pixels)
        if target.is_graph:
            pixels = np.pad(pixels, [(0, self.batch_size - count), (0, 0), (0, 0), (0, 0)])
        scores: np.ndarray = self._lanes.run(classify, pixels)
        if scores.ndim != 2 or len(scores) != len(pixels) or scores.shape[1] < 2:
            raise InputError(
                f"{target.name} gave scores shaped {scores.shape} for {len(pixels)} images; "
                "it must give [images, classes]"
            )
        if not np.isfinite(scores[:count]).all():
            raise InputError(
                f"{target.name} gave NaN or infinite scores; check its input range and precision, "
                "and mask classes with a large finite number"
            )
        target.classes = target.classes or scores.shape[1]
        if target.classes != scores.shape[1]:
            raise InputError(f"{target.name} gave {target.classes} scores, then {scores.shape[1]}")
        return scores[:count]

    def _batches(
        self, pictures: Sequence[Picture], defense: Defense
    ) -> Iterator[tuple[Sequence[int], np.ndarray]]:
        """Yield places in `pictures`, with their scores. A batch holds images of one size."""
        classify = self.load()
        by_size = defaultdict(list)
        for place, picture in enumerate(pictures):
            by_size[self.target.size or picture.size].append(place)

        def one_batch(places: Sequence[int]) -> tuple[Sequence[int], np.ndarray]:
            pixels = [
                resize(defense(each.read(), each.name), self.target.size or each.size)
                for each in map(pictures.__getitem__, places)
            ]
            return places, self._checked_scores(classify, np.stack(pixels))

        batches = (batch for each in by_size.values() for batch in chunks(each, self.batch_size))
        return stream(one_batch, batches, self._device.workers)

    def scores(self, pictures: Sequence[Picture], defense: Defense | None = None) -> np.ndarray:
        rows = {
            place: row
            for places, scores in self._batches(pictures, defense or Defense())
            for place, row in zip(places, scores, strict=True)
        }
        return np.stack([rows[place] for place in range(len(pictures))])

    def probe(self, size: Size) -> np.ndarray:
        if size not in self._probed:
            self._probed[size] = self.scores([*map(_picture, probe_images(size))])
        return self._probed[size]

    def try_out(self, images: Sequence[np.ndarray]) -> None:
        """Learn the target's classes and whether it repeats itself, or refuse it."""
        target = self.target
        if target.is_repeatable is not None:
            return
        photos = probe_images((images[0].shape[0], images[0].shape[1]))
        pictures = [*map(_picture, [*images[:_TRIED], *photos[:_TRIED]])]
        first = self.scores(pictures)
        if not np.ptp(first, axis=0).any() or not np.ptp(first, axis=1).any():
            raise InputError(
                f"{target.name} gives constant scores, whatever the image; check its weights and "
                "its input range"
            )
        # Other companions in the batch also show batch norm that was left in training mode.
        order = np.arange(len(pictures)) // 2
        again = self.scores([pictures[place] for place in order])
        gaps = np.abs(again - first[order]).max(axis=1)
        target.is_repeatable = bool((gaps <= _ROUNDING * np.ptp(first[order], axis=1)).all())

    @cached_property
    def _journal(self) -> Journal[int] | None:
        if not (self._kept_in and (identity := self.target.identity)):
            return None
        return Journal(self._kept_in / f"{digest_of(identity, __version__)}.jsonl")

    @cached_property
    def _known(self) -> dict[str, int]:
        return self._journal.read() if self._journal else {}

    def predict(self, pictures: Sequence[Picture], defense: Defense, trial: int = 0) -> list[int]:
        """Another `trial` asks again."""
        keys = [digest_of(each.name, each.digest, defense.identity, trial) for each in pictures]
        if new := {
            key: each for key, each in zip(keys, pictures, strict=True) if key not in self._known
        }:
            new_keys, title = list(new), f"{self.target.title} {defense.name}".strip()
            with progress(title, len(new), keep=False) as bar:
                for places, scores in self._batches(list(new.values()), defense):
                    if not np.ptp(scores, axis=1).all():
                        raise InputError(
                            f"{title} gives some images equal scores for every class, which is no "
                            "answer; to reject an image, raise the score of a class that stands "
                            "for that"
                        )
                    labels = zip(places, top_labels(scores).tolist(), strict=True)
                    found = {new_keys[place]: label for place, label in labels}
                    self._known.update(found)
                    if self._journal:
                        with suppress(OSError):  # A full disk must not cost the table too.
                            self._journal.add(found)
                    bar.update(len(found))
        return [self._known[key] for key in keys]
