"""Scoring saved folders of adversarial images."""

from collections.abc import Sequence
from pathlib import Path

from ..attacks.settings import checked
from ..budgets import checked_budget
from ..checkpoints.catalogue import find_model
from ..checkpoints.store import Preference
from ..defaults import default_output_dir
from ..generation.sources import listed
from ..inputs.shrunk_photos import ShrunkPhotos
from ..messages import InputError, whole_number
from ..reports.files import Unsaved, verification_files
from ..runtime import MAX_BATCH
from .choosing import Models, choose_targets, choose_weights
from .comparison import compare, load_references
from .defenses import Defense
from .examples import gallery
from .pairing import pair_folder
from .scoring import evaluate

PREDICTIONS = ".predictions"


def score_folders(
    adv_path: str | Path | Sequence[str | Path] | None = None,
    ori_path: str | Path | None = None,
    *,
    models: Models = None,
    labels: str | Path | None = None,
    label_base: int | None = None,
    defense: str | Sequence[str] = (),
    seed: int = 0,
    max_epsilon: float | None = None,
    output_file: str | Path | None = None,
    report: str | Path | None = None,
    reference: str | Path | None = None,
    batch_size: int | None = None,
    checkpoint: str | Path | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
) -> Unsaved:
    """What `danaa verify` does; each argument is the flag of the same name."""
    whole_number("batch_size", batch_size, 1, MAX_BATCH)
    whole_number("label_base", label_base, 0, 1)
    budget = None if max_epsilon is None else checked_budget(max_epsilon)
    defenses = [Defense.parse(text, int(checked("seed", seed))) for text in listed(defense)]
    references = load_references(reference)
    given = map(Path, listed(adv_path) or [default_output_dir()])
    folders = list({path.resolve(): path for path in given}.values())
    photos = ShrunkPhotos()
    sets = [pair_folder(folder, ori_path, labels, budget, photos.read) for folder in folders]
    files = verification_files(Path(output_file or folders[0] / "results.csv"), report)

    made_on = [source for images in sets for source in images.run.sources]
    attack_dirs = [images.run.checkpoint_dir for images in sets]
    store, checkpoints = choose_weights(made_on, checkpoint_dir, weights, attack_dirs)
    sources = [source.model for source in made_on]
    if checkpoint:
        named = listed(
            models
            if isinstance(models, str)
            else [str(each) for each in models or dict.fromkeys(sources)]
        )
        if len(named) != 1:
            raise InputError(
                "--checkpoint needs --models with the one model that it holds; "
                "or write --models ARCHITECTURE=PATH"
            )
        checkpoints[find_model(named[0]).name] = Path(checkpoint)
    targets, absent = choose_targets(models, store, checkpoints, sources)
    results = evaluate(
        sets,
        targets,
        defenses,
        store,
        label_base=label_base,
        batch_size=batch_size,
        kept_in=next(iter(files[0])).parent / PREDICTIONS,
    )
    results.not_fetched, results.comparisons = absent, compare(sets, references)
    return Unsaved(results, files, lambda: gallery(sets[0], store))
