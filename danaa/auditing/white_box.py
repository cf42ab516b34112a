"""The white-box attacks, cheapest first, each on the images that still stand."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from .pipeline import Batch, Pipeline
from .search import Search, Stepper

BARE, UNTARGETED, TARGETED, RESTARTS = STAGES = (
    "white-box, ignoring the defense",
    "white-box, untargeted",
    "white-box, towards other classes",
    "white-box, with restarts",
)
_FIRST_STEPS, _RIVALS, _RIVAL_STEPS = 10, 9, 5
# Each restart has its steps, its rival's rank (None for any class), and the largest shortfall
# at which an image is still worth it.
_RESTARTS = (
    (20, 0, np.inf),
    (20, 1, 0.25),
    (30, None, 0.1),
    (30, 2, 0.1),
    (100, 0, 0.04),
    (100, 1, 0.01),
)


class Outcome(Struct):
    """For one image at one budget."""

    stage: str = ""  # the one that broke it
    prediction: int = 0
    margin: float = 0
    is_stalled: bool = False
    digest: str = ""  # of the pixels that broke it


def _rounds(search: Search) -> Iterator[str]:
    """Advance the search, and name the stage each time that it is due to be judged."""
    every, pipeline = np.ones(len(search.batch), bool), search.pipeline
    search.climb(every, _FIRST_STEPS)
    yield UNTARGETED
    others = pipeline.classes - 1
    for rivals in np.argsort(search.clean_gaps, axis=1).T[: min(_RIVALS, others)]:
        search.climb(every, _RIVAL_STEPS, rivals)
    yield TARGETED
    # Behind a defense or chance, the progress so far says little of what more steps would do.
    is_plain = not pipeline.defense.stages and pipeline.draws == 1
    for steps, rank, most in _RESTARTS:
        rivals = None if rank is None else np.argsort(search.gaps, axis=1)[:, rank % others]
        search.climb(search.shortfall <= most * (1 if is_plain else 4), steps, rivals, restart=True)
        yield RESTARTS


def wrong_answers(pipeline: Pipeline, batch: Batch, occasion: str, draws: int) -> np.ndarray:
    """The real model's answers if it is wrong in every draw; -1 for the other images."""
    found = np.full(len(batch), -1)
    rows = np.arange(len(batch))
    for draw in range(draws):
        if len(rows):
            answers = pipeline.answers(batch[rows], f"{occasion}/{draw}")
            found[rows] = np.where(answers == batch.labels[rows], -1, answers)
            rows = rows[found[rows] >= 0]
    return found


def attack(
    pipeline: Pipeline, stepper: Stepper, batch: Batch, seed: int
) -> Iterator[tuple[str, Outcome, np.ndarray]]:
    """Yield each image's name, outcome and pixels, as soon as they are known."""
    stands = np.ones(len(batch), bool)

    def judge(
        stage: str, pixels: np.ndarray, draws: int
    ) -> Iterator[tuple[str, Outcome, np.ndarray]]:
        rows = np.flatnonzero(stands)
        occasion = f"{stepper.budget.max_epsilon}/{stage}/{draws}"
        answers = wrong_answers(pipeline, batch.showing(pixels)[rows], occasion, draws)
        for row, answer in zip(rows[answers >= 0], answers[answers >= 0], strict=True):
            stands[row] = False
            yield str(batch.names[row]), Outcome(stage, int(answer)), pixels[row]

    if pipeline.defense.stages:
        bare = Search(pipeline.undefended, stepper, batch, seed)
        bare.may_stop[:] = False
        bare.climb(stands, _FIRST_STEPS)
        yield from judge(BARE, bare.best, pipeline.draws)
    if not stands.any():
        return
    search = Search(pipeline, stepper, batch, seed)
    search.is_open = stands.copy()
    for stage in _rounds(search):
        yield from judge(stage, search.best, pipeline.draws)
        search.may_stop &= search.is_open
        search.is_open = stands.copy()
    if pipeline.draws > 1:  # In use it is asked once, so an image that mostly holds may yet fall.
        yield from judge(RESTARTS, search.best, 1)
    for row in np.flatnonzero(stands):
        outcome = Outcome(
            margin=float(search.margins[row]), is_stalled=bool(search.is_stalled[row])
        )
        yield str(batch.names[row]), outcome, search.best[row]
