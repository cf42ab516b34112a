"""From `--models`, or a run's record, to targets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoints.catalogue import MODELS, PAPER_MODELS, expand_groups, model_called
from ..checkpoints.files import parts_of
from ..checkpoints.store import Store
from ..inputs.classes import is_imagenet
from ..messages import InputError, some
from ..models.model import Model
from ..models.names import is_public, listed
from ..records.results import Run
from ..session import Session


def follow_attacks(session: Session, runs: Sequence[Run]) -> dict[str, Path]:
    """With no flag about weights, look where the attacks did. Return the files that they used."""
    if session.store != Store():
        return {}
    folders = (Path(run.checkpoint_dir) for run in runs if run.checkpoint_dir)
    session.store = Store(next(filter(Path.is_dir, folders), None))
    weights = {source.model: source.weights for run in runs for source in run.sources}
    return {
        name: Path(each.path)
        for name, each in weights.items()
        if each.origin == "file" and parts_of(Path(each.path))
    }


def _default_names(
    store: Store, checkpoints: dict[str, Path], runs: Sequence[Run]
) -> tuple[list[str], list[str]]:
    sources = [source for run in runs for source in run.sources]
    names = dict.fromkeys(source.model for source in sources)
    if any(source.classes and not is_imagenet(source.classes) for source in sources):
        raise InputError(f"name the targets with --models, such as the source: {some(names)}")
    absent = [
        name
        for name in PAPER_MODELS
        if name not in (*checkpoints, *names)
        and not store.on_disk(MODELS[name])
        and not (MODELS[name].port and store.weights != "official")
    ]
    known = [name for name in MODELS if name in (*PAPER_MODELS, *names) and name not in absent]
    return [*known, *filter(is_public, names)], absent


def choose_targets(
    models: Any, session: Session, checkpoints: dict[str, Path], runs: Sequence[Run] = ()
) -> tuple[list[Model], list[str]]:
    """Return the targets, and the paper's models that the default choice leaves out.

    `checkpoints` names files for particular models of the catalogue.
    """
    absent: list[str] = []
    if models is None:
        models, absent = _default_names(session.store, checkpoints, runs)
    targets: dict[str, Model] = {}
    for entry in listed(models):
        for given in expand_groups([entry]) if isinstance(entry, str) else [entry]:
            known = model_called(given) if isinstance(given, str) else None
            target = session.model(given, checkpoints.get(known.name) if known else None)
            if not isinstance(given, str) and target.name in targets:  # two lambdas, say
                target.name = target.title = f"{target.name} #{len(targets) + 1}"
            targets.setdefault(target.name, target)
    if not targets:
        raise InputError(
            "there is no model to score on; name some with --models, or run `danaa fetch paper`"
        )
    return list(targets.values()), absent
