"""Checks on the verdict itself: signs that the gradient hid a weakness."""

from collections.abc import Iterator

import numpy as np

from ..models.slopes import Look
from ..records.results import Caveat
from .pipeline import Batch, Pipeline
from .search import Search, stepper_for

DOUBTS = "accuracy_stays", "misleading_gradients", "transfer_only", "zero_gradients"
_UNDERFLOW = 87  # Past this lead, every other class has a probability of 0 in float32.
_ANY_IMAGE = 128  # So many grey levels turn any image into flat grey.
_PROBE_LEVELS, _PROBE_STEPS = 4, 20
_FEW_IMAGES, _FEW_VALUES, _DIRECTIONS, _MOST_UNEXPLAINED = 5, 200, 8, 0.05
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


def _towards_nearest(pipeline: Pipeline, sample: Batch) -> tuple[np.ndarray, Look]:
    """Marks for each image's nearest other class, and the gradient that closes the gap to it."""
    gaps = pipeline.gaps(sample, pipeline.glance(sample).logits.mean(axis=0))
    nearest = np.arange(pipeline.classes) == gaps.argmin(axis=1)[:, None]
    return nearest, pipeline.look(sample, nearest.astype(float) - pipeline.marks(sample))


def unexplained(pipeline: Pipeline, sample: Batch) -> float:
    """The share of the logits' response to random changes that the gradient does not predict.

    Kinks spoil large changes, and 16-bit arithmetic small ones, but a missing part spoils all.
    """
    nearest, look = _towards_nearest(pipeline, sample)
    if look.is_bridged or not look.gradient.any():  # Other checks speak of these.
        return 0
    random, least = np.random.default_rng(0), 1.0
    for levels, density in (1, min(0.25, _FEW_VALUES / sample.pixels[0].size)), (1, 1), (4, 1):
        actual, predicted = np.zeros((2, _DIRECTIONS, len(sample)))
        for draw in range(_DIRECTIONS):
            signs = random.choice([-levels, levels], sample.pixels.shape[1:])
            change = signs * (random.random(signs.shape) < density)
            ends = [(sample.pixels + way * change).clip(0, 255) for way in (1, -1)]
            logits = (pipeline.glance(sample.showing(end.astype(np.uint8))).logits for end in ends)
            first, second = (pipeline.gaps(sample, each[0])[nearest] for each in logits)
            actual[draw] = second - first
            predicted[draw] = (look.gradient * (ends[0] - ends[1])).sum(axis=(1, 2, 3))
        # Frameworks give the gradient in different units, so only its direction counts.
        norms = (actual**2).sum(axis=0) * (predicted**2).sum(axis=0)
        explained = (actual * predicted).sum(axis=0) ** 2 / np.maximum(norms, 1e-300)
        if (least := min(least, float(np.median(1 - explained)))) <= _MOST_UNEXPLAINED:
            break
    return least


def _lacks_a_part(pipeline: Pipeline, sample: Batch) -> Iterator[Caveat]:
    bare, sample = pipeline.undefended, sample[:_FEW_IMAGES]
    if bare.with_enough_draws(sample).draws == 1 and (
        (share := unexplained(bare, sample)) > _MOST_UNEXPLAINED
    ):
        yield Caveat(
            "misleading_gradients",
            f"masked gradients: the gradient misses {share:.0%} of how the logits respond to small "
            "changes; take out whatever stops it on one branch of the model",
            void=True,
        )


def _misleads(pipeline: Pipeline, sample: Batch) -> Iterator[Caveat]:
    """A small step up a true gradient does more harm than the same step down it."""
    stepper = stepper_for("linf", _PROBE_LEVELS, sample.pixels.shape[1:])
    nearest, (_, slope, _) = _towards_nearest(pipeline, sample)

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
    return [
        *_lacks_a_part(pipeline, sample),
        *_misleads(pipeline, sample),
        *_stays(pipeline, sample, seed),
    ]


def of_stalled(stalled: int, images: int) -> list[Caveat]:
    text = (
        f"masked gradients: the gradient was always zero or NaN on {stalled} of the images that "
        "stood; have the model return its logits, and pass any front with no gradient as --defense"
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
