"""DANAA beside NAA, and beside what the paper claims of the two."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..checkpoints.catalogue import MODELS
from ..defaults import PAPER_SOURCES
from ..evaluation.comparison import are_nips, image_caveats, setting_caveats
from ..evaluation.image_sets import ImageSet
from ..evaluation.rates import paired_test
from ..inputs import nips2017
from ..records.caveats import merged
from ..records.results import Claim, PairedTest, Run, Score

# DANAA minus NAA on the five adversarially trained targets, from the paper's text: mean, maximum.
PAPER_CLAIMS = {"DANAA": (7.1, 9.0), "DANAA-PD": (7.3, 9.8)}


def _paired_runs(runs: Sequence[Run]) -> Iterator[tuple[Run, Run]]:
    """DANAA's runs, each with NAA's from the same source, with the same modifiers and seed."""

    def key(run: Run) -> tuple[object, ...]:
        return run.source, run.attack_name.removeprefix("DA"), run.options["seed"]

    labelled = [run for run in runs if run.labels]
    baselines = {key(run): run for run in labelled if run.attack_name.startswith("NAA")}
    for run in labelled:
        if run.attack_name.startswith("DANAA") and key(run) in baselines:
            yield run, baselines[key(run)]


def _fooled(run: Run, score: Score, names: Sequence[str]) -> np.ndarray:
    by_name = run.fooled(score.adversarial_predictions)
    return np.array([by_name[name] for name in names])


def danaa_against_naa(runs: Sequence[Run]) -> list[PairedTest]:
    """Paired tests of the success rate, on the images that both runs have."""
    tests = []
    for danaa, naa in _paired_runs(runs):
        names = sorted(set(danaa.images) & set(naa.images))
        for ours, theirs in zip(danaa.scores, naa.scores, strict=True):
            if names and not (ours.defense or ours.void or theirs.void):
                outcome = paired_test(_fooled(danaa, ours, names), _fooled(naa, theirs, names))
                cell = danaa.source, danaa.attack_name, int(danaa.options["seed"]), ours.model
                tests.append(PairedTest(*cell, *outcome, merged([ours, theirs])))
    return tests


def claims(sets: Sequence[ImageSet], tests: Sequence[PairedTest]) -> Iterator[Claim]:
    """The paper's claims, each beside our figure."""
    trained = [name for name, model in MODELS.items() if model.adversarially_trained]
    expected, pairs = len(trained) * len(PAPER_SOURCES), [*_paired_runs([s.run for s in sets])]
    for name, (mean, maximum) in PAPER_CLAIMS.items():
        if not (runs := [run for pair in pairs if pair[0].attack_name == name for run in pair]):
            continue
        by_cell = defaultdict(list)
        for test in tests:
            if test.attack == name and test.model in trained:
                by_cell[test.source, test.model].append(test.difference)
        differences = [float(np.mean(over_seeds)) for over_seeds in by_cell.values()]
        caveats = [
            f"{len(differences)} of the {expected} pairs of source and adversarially trained target"
        ] * (len(differences) != expected)
        caveats += image_caveats(len(sets[0].run.images), are_nips(sets[0]), nips2017.IMAGES)
        caveats += dict.fromkeys(caveat for run in runs for caveat in setting_caveats(run))
        ours = float(np.mean(differences)) if differences else None
        yield Claim(name, ours, max(differences, default=None), mean, maximum, caveats)
