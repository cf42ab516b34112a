"""Paired tests between the attacks of one set of results."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..attack_choice import built_in
from ..messages import InputError, some
from ..records.caveats import merged
from ..records.results import PairedTest, Run
from .rates import paired_test


def _labels(run: Run, names: Sequence[str]) -> list[tuple[int | None, ...]]:
    columns = (
        dict(zip(run.images, each or [], strict=False)) for each in (run.labels, run.targets)
    )
    return list(zip(*([column.get(name) for name in names] for column in columns), strict=True))


def tests_between(run: Run, other: Run, defended: bool = False) -> Iterator[PairedTest]:
    """On each target, over the images that both runs have."""
    names = sorted(set(run.images) & set(other.images))
    if _labels(run, names) != _labels(other, names):
        raise InputError(
            f"{run.title} and {other.title} cannot be paired: images of one name have different "
            "labels or target classes"
        )
    for ours, theirs in zip(run.scores, other.scores, strict=True):
        first, second = run.succeeded(ours), other.succeeded(theirs)
        shared = [name for name in names if name in first and name in second]
        if shared and (defended or not ours.defense) and not (ours.void or theirs.void):
            outcomes = (np.array([each[name] for name in shared]) for each in (first, second))
            seed = int(run.options["seed"]) if run.attack else None
            cell = run.source, run.attack_name or run.title, seed, ours.model
            yield PairedTest(
                *cell, *paired_test(*outcomes), merged([ours, theirs]), ours.defense, len(shared)
            )


def runs_called(runs: Sequence[Run], baseline: str | Path) -> list[Run]:
    """By their folder, or else by their attack."""
    place, known = str(Path(baseline).resolve()), built_in(baseline)
    name = known.name if known else str(baseline)
    found = [run for run in runs if place == run.adv_path or Path(baseline) == Path(run.title)]
    if found := found or [run for run in runs if run.attack_name == name]:
        return found
    names = dict.fromkeys(run.attack_name or run.title for run in runs)
    raise InputError(
        f"--baseline {baseline} is none of these attacks or folders: {some(names, 30)}"
    )


def _pairs(runs: Sequence[Run], baseline: str | Path) -> list[tuple[Run, Run]]:
    """Each other run, with the baseline's run on the same terms that is most like it."""
    candidates, pairs = runs_called(runs, baseline), []
    for run in (run for run in runs if all(run is not each for each in candidates)):
        alike = [each for each in candidates if each.terms == run.terms]
        seed = run.options.get("seed")
        alike = [each for each in alike if each.source == run.source] or alike
        alike = [each for each in alike if each.options.get("seed") == seed] or alike
        if len(alike) > 1:
            titles = some(each.title for each in alike)
            raise InputError(f"--baseline {baseline} could be {titles}; name its folder")
        pairs += [(run, each) for each in alike]
    if not pairs:
        raise InputError(f"--baseline {baseline} needs another run with the same goal and budget")
    return pairs


def against_baseline(runs: Sequence[Run], baseline: str | Path) -> list[PairedTest]:
    tests = []
    for run, other in _pairs(runs, baseline):
        for test in tests_between(run, other, defended=True):
            test.runs = run.title, other.title
            tests.append(test)
    return tests
