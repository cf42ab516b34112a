"""Scoring saved folders of adversarial images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checkpoints.catalogue import find_model
from ..checkpoints.store import Preference
from ..defaults import default_output_dir
from ..inputs.class_names import ClassNames, stated_names
from ..inputs.shrunk_photos import ShrunkPhotos
from ..messages import InputError
from ..models.names import listed
from ..reports.files import Unsaved, verification_files
from ..reports.names import ShortNames, checked_short_names
from ..session import ImageSize, Session
from .choosing import choose_targets, follow_attacks
from .comparison import compare, load_references
from .defenses import parse_defenses
from .examples import gallery
from .gate import checked_percent, gate
from .image_sets import Stated
from .paired import against_baseline, runs_called
from .pairing import pair_folder
from .references import shipped
from .scoring import evaluate

PREDICTIONS = ".predictions"


def score_folders(
    adv_path: str | Path | Sequence[str | Path] | None = None,
    ori_path: str | Path | None = None,
    *,
    models: Any = None,
    labels: str | Path | None = None,
    label_base: int | None = None,
    class_names: ClassNames = None,
    defense: str | Sequence[str] = (),
    seed: int = 0,
    max_epsilon: float | None = None,
    norm: str | None = None,
    targeted: bool = False,
    target_class: Any = None,
    baseline: str | Path | None = None,
    fail_under: float | None = None,
    short_names: ShortNames = None,
    output_file: str | Path | None = None,
    report: str | Path | None = None,
    reference: str | Path | None = None,
    batch_size: int | None = None,
    image_size: ImageSize = None,
    input_range: tuple[float, float] | None = None,
    checkpoint: str | Path | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
) -> Unsaved:
    """What `danaa verify` does; each argument is the flag of the same name."""
    session = Session(checkpoint_dir, weights, batch_size, image_size, input_range=input_range)
    session.check_range_is_used(models)
    stated = Stated(max_epsilon, norm, targeted, target_class, stated_names(class_names))
    defenses, percent = parse_defenses(defense, seed), checked_percent(fail_under)
    references = [*shipped(), *load_references(reference)]
    given = map(Path, listed(adv_path) or [default_output_dir()])
    folders = list({path.resolve(): path for path in given}.values())
    photos = ShrunkPhotos()
    sets = [pair_folder(folder, ori_path, labels, stated, photos.read) for folder in folders]
    files = verification_files(Path(output_file or folders[0] / "results.csv"), report)

    runs = [images.run for images in sets]
    if baseline:
        runs_called(runs, baseline)
    checkpoints = follow_attacks(session, runs)
    if checkpoint:
        named = listed(models or [*{source.model for run in runs for source in run.sources}])
        if len(named) != 1:
            raise InputError(
                "--checkpoint needs --models with the one model that it holds; "
                "or write --models ARCHITECTURE=PATH"
            )
        checkpoints[find_model(named[0]).name] = Path(checkpoint)
    targets, absent = choose_targets(models, session, checkpoints, runs)
    known = [target.name for target in targets] + [each.name for each in defenses]
    known += [run.title for run in runs]
    shown = checked_short_names(
        short_names, known + [each.model for run in runs for each in run.sources]
    )
    kept_in = next(iter(files[0])).parent / PREDICTIONS
    results = evaluate(sets, targets, defenses, session, label_base, kept_in)
    results.not_fetched, results.comparisons = absent, compare(sets, references)
    results.paired_tests = against_baseline(runs, baseline) if baseline else []
    results.gate, results.short_names = gate(results, percent), shown
    return Unsaved(results, files, lambda: gallery(sets[0], session.store))
