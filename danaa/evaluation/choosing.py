"""From `--models` to targets."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..checkpoints.catalogue import MODELS, PAPER_MODELS, expand_groups, find_model
from ..checkpoints.files import parts_of
from ..checkpoints.store import Preference, Store
from ..generation.sources import listed
from ..messages import InputError
from ..records.manifest import Source
from .own_targets import FileTarget, TensorFlowTarget, TimmTarget
from .targets import OwnCheckpoint, SlimTarget, Target

Models = str | Sequence[str | Target] | None


def _own_target(text: str) -> Target | None:
    if text.startswith("timm:"):
        return TimmTarget(text)
    if match := re.fullmatch(r"(.+\.py):(\w+)", text):
        return FileTarget(text, Path(match[1]).expanduser(), match[2])
    if match := re.fullmatch(r"([\w-]+)=(.+)", text):
        return OwnCheckpoint(text, find_model(match[1]).architecture, Path(match[2]).expanduser())
    match = re.fullmatch(r"(.+)@(-?[0-9]*\.?[0-9]+):(-?[0-9]*\.?[0-9]+)", text)
    path = Path(match[1] if match else text).expanduser()
    if match and not path.exists():
        raise InputError(f"--models {text}: there is no {path}")
    if match:
        return TensorFlowTarget(text, path, (float(match[2]), float(match[3])))
    if path.suffix in (".keras", ".h5") or (path / "saved_model.pb").exists():
        raise InputError(f"declare the input range of {text}: {text}@0:255, @0:1 or @-1:1")
    if path.suffix == ".py":
        raise InputError(f"name the function in {text}: {text}:FUNCTION")
    if ".ckpt" in path.name:
        raise InputError(f"name the architecture of {text}: inception_v3={text}, say")
    return None


def choose_weights(
    sources: Sequence[Source],
    checkpoint_dir: str | Path | None,
    weights: Preference,
    attack_dirs: Sequence[str | None] = (),
) -> tuple[Store, dict[str, Path]]:
    """With no flag about weights, look where the attack did, and use the files that it used."""
    if checkpoint_dir or weights != "auto":
        return Store.of(checkpoint_dir, weights), {}
    used = {
        source.model: Path(source.weights.path)
        for source in sources
        if source.weights.origin == "file"
    }
    folder = next((Path(path) for path in attack_dirs if path and Path(path).is_dir()), None)
    return Store(folder), {name: path for name, path in used.items() if parts_of(path)}


def choose_targets(
    models: Models, store: Store, checkpoints: dict[str, Path], sources: Sequence[str] = ()
) -> tuple[list[Target], list[str]]:
    """Return the targets, and the paper's models that the default choice leaves out.

    `checkpoints` names files for particular models.
    """
    absent: list[str] = []
    if models is None:
        absent = [
            name
            for name in PAPER_MODELS
            if name not in checkpoints
            and not store.on_disk(MODELS[name])
            and not (MODELS[name].port and store.weights != "official")
        ]
        absent = [name for name in absent if name not in sources]
        models = [
            name for name in MODELS if name in (*PAPER_MODELS, *sources) and name not in absent
        ]
    targets: dict[str, Target] = {}
    for entry in [models] if isinstance(models, str) else models:
        for choice in [entry] if isinstance(entry, Target) else expand_groups(listed(entry)):
            target = choice if isinstance(choice, Target) else _own_target(str(choice))
            if not target:
                model = find_model(str(choice))
                target = SlimTarget(model, store, checkpoints.get(model.name))
            if isinstance(choice, Target) and target.name in targets:  # two lambdas, say
                target.name = target.title = f"{target.name} #{len(targets) + 1}"
            targets.setdefault(target.name, target)
    if not targets:
        raise InputError(
            "there is no model to score on; name some with --models, or run `danaa fetch paper`"
        )
    return list(targets.values()), absent
