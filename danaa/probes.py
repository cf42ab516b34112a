"""Knowing a model by its answers, whatever file or function it comes in."""

import numpy as np

from .inputs.classes import first_label, top_labels
from .inputs.images import BUNDLED_PHOTOS, Size, read_image
from .records.manifest import Probe

_KEPT = 10  # The highest logits of each image are stored.
_TOLERANCE = 0.1  # This covers bfloat16 and another resizing filter, but not other weights.
_FLOAT32_ROUNDING = 0.003  # A GPU may use TF32.
_MOSTLY = 0.75
_LEAST_PROBABILITY = 1e-30


def probe_images(size: Size) -> list[np.ndarray]:
    """Manifests hold the answers to these, so they must never change."""
    photos = [
        read_image(BUNDLED_PHOTOS / f"{name}.png", size)
        for name in ("camera", "cat", "coffee", "rocket")
    ]
    return [*photos, *(photo[::-1, :, ::-1].copy() for photo in photos)]


def summarise(logits: np.ndarray) -> Probe:
    first = first_label(logits.shape[1])
    return [
        {int(index) + first: float(f"{row[index]:.5g}") for index in np.argsort(-row)[:_KEPT]}
        for row in logits
    ]


def _in_proportion(first: np.ndarray, second: np.ndarray) -> bool:
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(norms and np.vdot(first, second) / norms >= np.sqrt(1 - _TOLERANCE**2))


def _less_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    _, index, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return np.asarray(values - (np.bincount(index, values) / counts)[index])


def matches(probe: Probe, scores: np.ndarray) -> bool | None:
    """Whether these scores of the probe images are the same model's, as logits or probabilities.

    None if they are too coarse to tell, as when only the winning class is marked.
    """
    theirs = [next(iter(logits)) for logits in probe]
    same_answers = np.mean(top_labels(scores) == theirs) >= _MOSTLY
    if (
        max(len(np.unique(row)) for row in scores) <= 2 < scores.shape[1]
        or len(np.unique(scores)) <= 2
    ):
        return None if same_answers else False
    if scores.min() >= 0 and np.allclose(scores.sum(axis=1), scores[0].sum(), rtol=0.02):
        scores = np.log(np.where(scores > _LEAST_PROBABILITY, scores, np.nan))
    first = first_label(scores.shape[1])
    cells = [
        (image, label, logit, scores[image, label - first])
        for image, logits in enumerate(probe)
        for label, logit in logits.items()
        if 0 <= label - first < scores.shape[1] and np.isfinite(scores[image, label - first])
    ]
    if len(cells) < 2 * len(probe):
        return None if same_answers else False
    images, labels, *both = np.array(cells).T
    centred = [_less_means(values, images) for values in both]
    if len(set(labels)) > _KEPT:
        return _in_proportion(*centred)
    # Two models with few classes can lean the same way, so their changes must agree as well.
    return _in_proportion(*centred) and _in_proportion(
        *(_less_means(values, labels) for values in centred)
    )


def agree(first: Probe, second: Probe, precision: str) -> bool:
    """Whether two probes of one source give the same logits, to rounding."""
    old, new = (np.array([[*logits.values()] for logits in probe]) for probe in (first, second))
    share = _FLOAT32_ROUNDING if precision == "float32" else _TOLERANCE / 2
    return old.shape == new.shape and bool(np.abs(old - new).max() <= share * np.ptp(old))
