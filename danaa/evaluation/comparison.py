"""Setting results beside reference figures."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..inputs import nips2017
from ..inputs.images import BUNDLED_PHOTOS
from ..messages import warn
from ..records.results import Comparison, Rate, Run
from .image_sets import ImageSet
from .references import Reference
from .typed_references import typed


def load_references(path: str | Path | None) -> list[Reference]:
    return [*typed(Path(path))] if path else []


def image_caveats(count: int, is_nips: bool, reference_count: int) -> list[str]:
    if not is_nips:
        return ["other images"]
    if count != reference_count:
        amount = "fewer" if count < reference_count else "more"
        return [f"{amount} images ({count}, not {reference_count})"]
    return []


def are_nips(images: ImageSet) -> bool:
    return nips2017.begins({name: images.original_files[name] for name in images.run.images})


def setting_caveats(run: Run) -> list[str]:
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
        caveats=[
            *reference.differences,
            *image_caveats(len(run.images), is_nips, reference.images),
            *setting_caveats(run),
        ],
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
        is_nips = are_nips(images)
        for score in (score for score in run.scores if not score.defense):
            for reference in cells[run.source, run.attack_name, score.model]:
                is_same_goal = run.targeted == reference.rate.startswith("targeted")
                ours = score.rate(reference.rate) if is_same_goal else None
                unused -= {reference.origin} if ours else set()
                if ours and not score.void:
                    found.append(_beside(run, ours, reference, is_nips))
    for origin in unused:
        warn(
            f"{origin}, has no figure for the source, attack and targets that the manifest and "
            "--models name"
        )
    return found
