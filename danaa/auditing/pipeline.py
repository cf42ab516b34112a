"""A model behind a defense: its real answers, and a gradient that masking does not stop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..evaluation.defenses import Defense, before_resizing
from ..evaluation.image_sets import Picture
from ..evaluation.predictor import Predictor
from ..inputs.classes import first_label, top_labels
from ..inputs.images import resize
from ..messages import blamed_on
from ..models.slopes import Look, Slopes
from ..parallel import chunks

DRAWS = 8  # of a random model or defense, for each gradient
_NOISE = 1e-4  # Scores that differ by more than this share of their spread are not rounding.


@dataclass(frozen=True)
class Batch:
    """Images with as many channels as the model has, since a budget holds for what it sees."""

    names: np.ndarray
    pixels: np.ndarray
    labels: np.ndarray  # counting from 1

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, chosen: np.ndarray | slice) -> Batch:
        return Batch(self.names[chosen], self.pixels[chosen], self.labels[chosen])

    def showing(self, pixels: np.ndarray) -> Batch:
        return replace(self, pixels=pixels)


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.shape[-1] == 3 else pixels.repeat(3, axis=-1)


def _vary(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((np.abs(first - second).max(axis=1) > _NOISE * np.ptp(first, axis=1)).any())


@dataclass(frozen=True)
class Pipeline:
    predictor: Predictor
    slopes: Slopes | None
    defense: Defense
    draws: int = 1

    @property
    def classes(self) -> int:
        return self.predictor.target.classes

    def marks(self, batch: Batch) -> np.ndarray:
        """For each image and output, whether that is its label."""
        return np.asarray(
            np.arange(self.classes) == batch.labels[:, None] - first_label(self.classes)
        )

    def scores(self, batch: Batch, occasion: str = "") -> np.ndarray:
        """The user's real model. A random defense draws afresh for each occasion."""
        size = batch.pixels.shape[1], batch.pixels.shape[2]
        pictures = [
            Picture(f"{name}/scored/{occasion}", size, "", partial(as_rgb, pixels))
            for name, pixels in zip(batch.names, batch.pixels, strict=True)
        ]
        return self.predictor.scores(pictures, self.defense)

    def answers(self, batch: Batch, occasion: str = "") -> np.ndarray:
        return top_labels(self.scores(batch, occasion))

    def _look_once(self, names: Sequence[str], pixels: np.ndarray, weights: np.ndarray) -> Look:
        assert self.slopes
        target = self.predictor.target
        defended, backs = zip(
            *map(self.defense.with_way_back, as_rgb(pixels), names, strict=True), strict=True
        )
        seen = [resize(each, target.size or defended[0].shape[:2]) for each in defended]
        with blamed_on(target.name):
            look = self.slopes(np.stack(seen), weights)
        gradient = np.nan_to_num(look.gradient, posinf=0, neginf=0)
        if self.defense.stages or gradient.shape[:3] != pixels.shape[:3]:
            parts = zip(gradient, defended, backs, strict=True)
            gradient = np.stack([back(before_resizing(g, each.shape)) for g, each, back in parts])
        is_grey = pixels.shape[3] == 1
        return look._replace(gradient=gradient.sum(axis=3, keepdims=True) if is_grey else gradient)

    def look(self, batch: Batch, weights: np.ndarray, occasion: str = "") -> Look:
        """The logits of each draw, [draws, images, classes], and the sum of their gradients."""
        logits = np.empty((self.draws, len(batch), self.classes), np.float32)
        gradient, is_bridged = np.zeros(batch.pixels.shape, np.float32), False
        pairs = [(draw, image) for draw in range(self.draws) for image in range(len(batch))]
        for part in chunks(pairs, self.predictor.batch_size):
            draws, images = np.array(part).T
            names = [f"{batch.names[image]}/{occasion}/{draw}" for draw, image in part]
            look = self._look_once(names, batch.pixels[images], weights[images].astype(np.float32))
            logits[draws, images], is_bridged = look.logits, is_bridged or look.is_bridged
            for draw in set(draws):
                gradient[images[draws == draw]] += look.gradient[draws == draw]
        return Look(logits, gradient, is_bridged)

    def gaps(self, batch: Batch, logits: np.ndarray) -> np.ndarray:
        """How far the label leads each class; infinite for the label itself."""
        marks = self.marks(batch)
        return np.where(marks, np.inf, logits[..., marks][..., None] - logits)

    def glance(self, batch: Batch, occasion: str = "") -> Look:
        """A look that lowers the label's logit."""
        return self.look(batch, -self.marks(batch).astype(np.float32), occasion)

    def margins(self, batch: Batch, occasion: str = "") -> np.ndarray:
        """For each draw and image, the label's lead over the next class."""
        return np.asarray(self.gaps(batch, self.glance(batch, occasion).logits).min(axis=-1))

    def with_enough_draws(self, sample: Batch) -> Pipeline:
        """Saturated probabilities can hide chance, so the logits are asked as well."""
        occasions = [str(number) for number in range(3)]
        found = [[self.scores(sample, each) for each in occasions]]
        if self.slopes:
            found.append([self.glance(sample, each).logits[0] for each in occasions])
        is_random = any(_vary(first, each) for first, *others in found for each in others)
        return replace(self, draws=DRAWS if is_random else 1)

    @property
    def undefended(self) -> Pipeline:
        return replace(self, defense=Defense(), draws=1)
