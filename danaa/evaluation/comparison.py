"""Setting results beside reference figures, and DANAA beside NAA."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..checkpoints.catalogue import MODELS
from ..defaults import PAPER_SOURCES
from ..inputs import nips2017
from ..inputs.images import BUNDLED_PHOTOS
from ..messages import warn
from ..records.caveats import merged
from ..records.results import Claim, Comparison, PairedTest, Rate, Run, Score
from .image_sets import ImageSet
from .rates import paired_test
from .references import PAPER_CLAIMS, Reference, shipped
from .typed_references import typed


def load_references(path: str | Path | None) -> list[Reference]:
    return [*shipped(), *(typed(Path(path)) if path else [])]


def _image_caveats(count: int, is_nips: bool, reference_count: int) -> list[str]:
    if not is_nips:
        return ["other images"]
    if count != reference_count:
        amount = "fewer" if count < reference_count else "more"
        return [f"{amount} images ({count}, not {reference_count})"]
    return []


def _is_nips(images: ImageSet) -> bool:
    return nips2017.begins({name: images.original_files[name] for name in images.run.images})


def _setting_caveats(run: Run) -> list[str]:
    return [f"other settings ({', '.join(run.other_settings)})"] if run.other_settings else []


def _beside(run: Run, ours: Rate, reference: Reference, is_nips: bool) -> Comparison:
    return Comparison(
        run.title,
        reference.source,
        reference.attack,
        reference.target,
        reference.rate,
        measured=ours,
        reference=reference.percent,
        difference=ours.percent - reference.percent,
        inside_interval=ours.low <= reference.percent <= ours.high,
        origin=reference.origin,
        caveats=_image_caveats(len(run.images), is_nips, reference.images) + _setting_caveats(run),
    )


def compare(sets: Sequence[ImageSet], references: Sequence[Reference]) -> list[Comparison]:
    """Each score beside every reference for the same cell and the same definition of the rate."""
    cells = defaultdict(list)
    for each in references:
        cells[each.source, each.attack, each.target].append(each)
    found, unused = [], {each.origin for each in references if each.is_typed}
    for images in sets:
        run = images.run
        if not run.attack or run.ori_path == str(BUNDLED_PHOTOS.resolve()):
            continue
        is_nips = _is_nips(images)
        for score in (score for score in run.scores if not score.defense):
            for reference in cells[run.source, run.attack_name, score.model]:
                ours = score.rate(reference.rate)
                unused -= {reference.origin} if ours else set()
                if ours and not score.void:
                    found.append(_beside(run, ours, reference, is_nips))
    for origin in unused:
        warn(
            f"{origin}, has no figure for the source, attack and targets that the manifest and "
            "--models name"
        )
    return found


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
    outcomes = np.not_equal(score.adversarial_predictions, run.labels or [])
    by_name = dict(zip(run.images, outcomes, strict=True))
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
        caveats += _image_caveats(len(sets[0].run.images), _is_nips(sets[0]), nips2017.IMAGES)
        caveats += dict.fromkeys(caveat for run in runs for caveat in _setting_caveats(run))
        ours = float(np.mean(differences)) if differences else None
        yield Claim(name, ours, max(differences, default=None), mean, maximum, caveats)
