"""Records as versioned JSON, and the upgrade from each released version."""

import json
from pathlib import Path, PurePath
from typing import Any

import msgspec

from ..attacks.registry import make_attack
from ..checkpoints.catalogue import MODELS
from ..messages import InputError
from ..nets.architectures import ARCHITECTURES, IMAGE_SIZE
from .audit import Audit
from .caveats import assess, merged
from .manifest import Manifest
from .results import Results, Run
from .settings import other_settings

VERSION = 2
_FORMATS: dict[type, str] = {Manifest: "danaa-run", Results: "danaa-results", Audit: "danaa-audit"}


def plain(record: msgspec.Struct) -> Any:
    """The record as JSON's own types, which is how the API hands it out."""
    kind = _FORMATS.get(type(record))
    heading = {"format": kind, "version": VERSION} if kind else {}
    return heading | msgspec.to_builtins(record, str_keys=True)


def typed[Typed](content: object, kind: type[Typed]) -> Typed:
    return msgspec.convert(content, kind, str_keys=True)


def to_json(record: msgspec.Struct) -> str:
    return json.dumps(plain(record), indent=1, allow_nan=False) + "\n"


def _add_defaults(making: Manifest | Run) -> None:
    """Version 1 had only built-in attacks and the catalogue's sources."""
    if making.attack:
        making.attack.defaults = make_attack(making.attack.name).options
    for source in making.sources:
        model = MODELS.get(source.model)
        source.usual_layer = (
            ARCHITECTURES[model.architecture].default_layer if model else source.layer
        )
        source.usual_size = IMAGE_SIZE


def _upgrade_manifest(manifest: Manifest) -> None:
    _add_defaults(manifest)
    manifest.outputs_hashed = False
    if manifest.labels:
        # Version 1 does not say whether --labels was given, but it searched only these places.
        images, file = PurePath(manifest.input.path), PurePath(manifest.labels.origin)
        manifest.labels.given = file.is_absolute() and file.parent not in (
            images,
            *images.parents[:2],
        )


def _upgrade_results(results: Results) -> None:
    for run in results.runs:
        _add_defaults(run)
        run.other_settings = other_settings(run)
        assess(run)
    scores = [(run, score) for run in results.runs for score in run.scores]
    for verdict in results.verdicts:
        verdict.caveats = merged(
            score
            for _, score in scores
            if (score.model, score.defense) == (verdict.model, verdict.defense)
        )
    for test in results.paired_tests:
        test.caveats = merged(
            score
            for run, score in scores
            if run.in_table
            and run.attack_name in (test.attack, test.attack.removeprefix("DA"))
            and (run.source, run.options["seed"]) == (test.source, test.seed)
            and (score.model, score.defense) == (test.model, "")
        )


def read[Stored: (Manifest, Results, Audit)](path: Path, kind: type[Stored]) -> Stored | None:
    """Return the record in today's version, or None if there is none or it is another program's."""
    if not path.is_file():
        return None
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != _FORMATS[kind]:
            return None
        version = content.get("version")
        record = typed(content, kind) if version in (1, VERSION) else None
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is damaged ({error}); restore it, or move it away") from error
    if record is None:
        raise InputError(f"{path} has format version {version}; upgrade danaa to read it")
    if version == 1 and isinstance(record, Manifest):
        _upgrade_manifest(record)
    elif version == 1 and isinstance(record, Results):
        _upgrade_results(record)
    return record


def stored_results(path: Path) -> Results | Audit:
    file = path / "results.json" if path.is_dir() else path
    if file.suffix.lower() != ".json" or not (results := read(file, Results) or read(file, Audit)):
        raise InputError(f"{file} is not a results.json that danaa wrote")
    return results
