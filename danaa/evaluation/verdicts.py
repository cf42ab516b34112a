"""What several attacks say together about a target."""

from collections.abc import Sequence

import numpy as np

from ..messages import some
from ..records.caveats import merged
from ..records.results import Caveat, CurvePoint, Results, Run, Score, Verdict
from .image_sets import ImageSet
from .rates import share


def _epsilon(run: Run) -> float:
    """A run counts at its own budget, or at its real size if that is larger or all we know."""
    return float(max(run.perturbation.size, run.options.get("max_epsilon", 0)))


def _have_one_original(sets: Sequence[ImageSet], name: str) -> bool:
    """The same file, at whatever size each attack took it, or else the same pixels."""
    if not all(name in images.clean for images in sets):
        return False
    files = {images.original_hashes.get(name) for images in sets}
    pixels = {images.clean[name].digest for images in sets}
    return len(pixels) == 1 or (len(files) == 1 and None not in files)


def _verdict(scores: Sequence[tuple[Run, Score]], names: Sequence[str]) -> Verdict:
    def correct(run: Run, predictions: list[int]) -> np.ndarray:
        by_name = dict(zip(run.images, np.equal(predictions, run.labels or []), strict=True))
        return np.array([by_name[name] for name in names])

    def point(epsilon: float, attacks: int) -> CurvePoint:
        accuracy = share(holds)
        assert accuracy
        return CurvePoint(epsilon, attacks, accuracy)

    valid = [(run, score) for run, score in scores if not score.void]
    counted = valid or [(run, score) for run, score in scores if {*names} <= {*run.images}]
    holds = np.all(
        [correct(run, score.clean_predictions) for run, score in counted if run.labels], 0
    )
    curve = {0.0: point(0.0, 0)}
    for count, (run, score) in enumerate(sorted(valid, key=lambda pair: _epsilon(pair[0])), 1):
        holds = holds & correct(run, score.adversarial_predictions)
        curve[_epsilon(run)] = point(_epsilon(run), count)
    caveats = merged(score for _, score in valid or scores)
    if valid and (void := [run.title for run, score in scores if score.void]):
        caveats.append(Caveat("left_out", f"left out, as void: {some(void)}"))
    first = scores[0][1]
    return Verdict(first.model, first.title, first.defense, list(curve.values()), caveats)


def add_verdicts(results: Results, sets: Sequence[ImageSet]) -> None:
    """For each target and epsilon, the accuracy under the worst attack for each image.

    An image holds if it is predicted correctly when clean and under every run within the epsilon.
    Only images that all the runs made from the same original are counted, void runs apart.
    """
    runs = results.runs
    sets = [each for each in sets if not all(score.void for score in each.run.scores)] or sets
    names = [name for name in sets[0].run.images if _have_one_original(sets, name)]
    labels = [images.labels.values for images in sets if images.labels]
    if len(labels) < len(sets):
        results.no_verdict = "it needs labels for every folder"
    elif len({run.threat.norm for run in runs}) > 1:
        results.no_verdict = "their budgets are under different norms"
    elif not names:
        results.no_verdict = "no original, by its name and content, is in every folder"
    elif disputed := [name for name in names if len({each[name] for each in labels}) > 1]:
        results.no_verdict = f"their labels differ for {some(disputed)}; give --labels"
    else:
        results.verdicts = [
            _verdict(list(zip(runs, scores, strict=True)), names)
            for scores in zip(*(run.scores for run in runs), strict=True)
        ]
