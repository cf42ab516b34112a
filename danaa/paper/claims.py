"""DANAA beside NAA, and beside what the paper claims of the two."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..checkpoints.catalogue import MODELS
from ..defaults import PAPER_SOURCES
from ..evaluation.comparison import are_nips, image_caveats, setting_caveats
from ..evaluation.image_sets import ImageSet
from ..evaluation.paired import tests_between
from ..inputs import nips2017
from ..records.results import Claim, PairedTest, Run

# DANAA minus NAA on the five adversarially trained targets, from the paper's text: mean, maximum.
PAPER_CLAIMS = {"DANAA": (7.1, 9.0), "DANAA-PD": (7.3, 9.8)}


def _paired_runs(runs: Sequence[Run]) -> Iterator[tuple[Run, Run]]:
    """DANAA's runs, each with NAA's from the same source, with the same modifiers and seed."""

    def key(run: Run) -> tuple[object, ...]:
        return run.source, run.attack_name.removeprefix("DA"), run.options["seed"]

    labelled = [run for run in runs if run.labels and not run.targeted]
    baselines = {key(run): run for run in labelled if run.attack_name.startswith("NAA")}
    for run in labelled:
        if run.attack_name.startswith("DANAA") and key(run) in baselines:
            yield run, baselines[key(run)]


def danaa_against_naa(runs: Sequence[Run]) -> list[PairedTest]:
    return [test for pair in _paired_runs(runs) for test in tests_between(*pair)]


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
