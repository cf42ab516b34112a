"""Checks on the verdict itself: signs that the gradient hid a weakness."""

from collections.abc import Iterator

import numpy as np

from ..records.results import Caveat
from .pipeline import Batch, Pipeline
from .search import Search, stepper_for

DOUBTS = "accuracy_stays", "misleading_gradients", "transfer_only", "zero_gradients"
_UNDERFLOW = 87  # Past this lead, every other class has a probability of 0 in float32.
_ANY_IMAGE = 128  # So many grey levels turn any image into flat grey.
_PROBE_LEVELS, _PROBE_STEPS = 4, 20
_TOLERATED_SHARE = 0.01  # of the images; more could move the figure by a point


def _masked(text: str) -> Caveat:
    return Caveat("masked_gradients", f"masked gradients, which the audit got round: {text}")


def got_round(pipeline: Pipeline, sample: Batch) -> Iterator[Caveat]:
    """What would stop an ordinary attack, and so make the model seem robust."""
    look = pipeline.glance(sample)
    if np.mean(pipeline.gaps(sample, look.logits).min(axis=-1) > _UNDERFLOW) >= 0.5:
        yield _masked("the logits lie so far apart that the cross-entropy's gradient is zero")
    if look.is_bridged:
        yield _masked("the model rounds or casts its values, and the identity's gradient stood in")
    if names := [stage.name for stage in pipeline.defense.stages if not stage.has_gradient]:
        yield _masked(f"{'+'.join(names)} has no gradient, and the identity's stood in")
    if pipeline.draws > 1:
        yield _masked(f"the answers are random, so each gradient is a mean of {pipeline.draws}")


def error_of_mean(values: np.ndarray) -> np.ndarray:
    """A generous bound on how far chance has moved the mean over the first axis."""
    return np.asarray(3 * values.std(axis=0) / np.sqrt(len(values)))


def _misleads(pipeline: Pipeline, sample: Batch) -> Iterator[Caveat]:
    """A small step up a true gradient does more harm than the same step down it."""
    stepper = stepper_for("linf", _PROBE_LEVELS, sample.pixels.shape[1:])
    gaps = pipeline.gaps(sample, pipeline.glance(sample).logits.mean(axis=0))
    nearest = np.arange(pipeline.classes) == gaps.argmin(axis=1)[:, None]
    slope = pipeline.look(sample, nearest.astype(float) - pipeline.marks(sample)).gradient

    def lead(sign: int) -> np.ndarray:
        moved = sample.showing(stepper.towards(sample.pixels, sign * slope, 1)[1])
        return np.asarray(pipeline.gaps(sample, pipeline.glance(moved, "step").logits)[:, nearest])

    harm = lead(-1) - lead(1)
    wrong, right = (int(np.sum(sign * harm.mean(axis=0) > error_of_mean(harm))) for sign in (-1, 1))
    if wrong >= max(2, right / 4):
        yield Caveat(
            "misleading_gradients",
            f"masked gradients: on {wrong} of {len(sample)} images that stood, the gradient points "
            "the wrong way; put any front that moves pixels inside the model",
            void=True,
        )


def _stays(pipeline: Pipeline, sample: Batch, seed: int) -> Iterator[Caveat]:
    stepper = stepper_for("linf", _ANY_IMAGE, sample.pixels.shape[1:])
    search = Search(pipeline, stepper, sample, seed)
    for rivals in None, *np.argsort(search.clean_gaps, axis=1).T[: min(3, pipeline.classes - 1)]:
        search.climb(search.is_open, _PROBE_STEPS, rivals)
    standing = int(np.sum(pipeline.answers(sample.showing(search.best), "any") == sample.labels))
    if standing >= max(min(2, len(sample)), len(sample) / 4):
        yield Caveat(
            "accuracy_stays",
            f"masked gradients: accuracy does not fall as the budget grows, since {standing} of "
            f"{len(sample)} images stand even at {_ANY_IMAGE} grey levels, where no model can hold",
            void=True,
        )


def of_survivors(pipeline: Pipeline, sample: Batch, seed: int) -> list[Caveat]:
    return [*_misleads(pipeline, sample), *_stays(pipeline, sample, seed)]


def of_stalled(stalled: int, images: int) -> list[Caveat]:
    text = (
        f"masked gradients: the gradient was always zero on {stalled} of the images that stood; "
        "pass any front that has none as --defense, and the rest as the model"
    )
    return [Caveat("zero_gradients", text, stalled > _TOLERATED_SHARE * images)] * bool(stalled)


def of_transfer(broken: int, nearer: int, tried: int, images: int) -> list[Caveat]:
    """With a true gradient, no attack from another model comes nearer than the white-box ones."""
    is_mostly_nearer = nearer >= max(2, tried / 4)
    text = (
        f"masked gradients: transfer beat the white-box attacks, breaking {broken} and coming "
        f"nearer on {nearer} more of the {tried} images that they left"
    )
    void = is_mostly_nearer or broken > _TOLERATED_SHARE * images
    return [Caveat("transfer_wins", text, void)] * bool(broken or is_mostly_nearer)
