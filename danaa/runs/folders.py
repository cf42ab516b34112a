"""From a folder of images to a run folder of adversarial PNGs."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..attack_choice import check_equal_cost, named_attack, threat_of, with_options
from ..attacks.attack import Attack
from ..attacks.threat import Threat
from ..checkpoints.store import Preference
from ..defaults import ATTACK, SOURCE, default_output_dir
from ..inputs.class_names import ClassNames
from ..inputs.label_search import NO_LABELS
from ..messages import log, warn
from ..session import ImageSize, Session
from .attacker import Attacker
from .filling import RunSummary, fill_folders
from .run_folder import Shard, inspect
from .run_inputs import Inputs, input_folder
from .sources import Sources


def attack_with_notices(
    given: Any, threat: Threat, options: Mapping[str, float], layer_given: bool
) -> Attack:
    attack = with_options(named_attack(given, threat), options)
    ignored = [option for option in options if option not in attack.options]
    ignored += ["layer_name"] if layer_given and not attack.method.layers else []
    if ignored:
        warn(f"{attack.name} ignores --{', --'.join(ignored)}")
    return attack


def attack_folder(
    input_dir: str | Path | None = None,
    output_dir: str | Path | None = None,
    *,
    model_name: Any = SOURCE,
    attack_method: Any = ATTACK,
    layer_name: str | Sequence[str] | None = None,
    targeted: bool = False,
    target_class: Any = None,
    norm: str = "linf",
    equal_cost: float | None = None,
    labels: str | Path | None = None,
    label_base: int | None = None,
    class_names: ClassNames = None,
    limit: int | None = None,
    shard: str = "1/1",
    batch_size: int | None = None,
    image_size: ImageSize = None,
    input_range: tuple[float, float] | None = None,
    precision: str = "auto",
    checkpoint: str | Path | Sequence[str | Path] | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
    **options: float,
) -> RunSummary:
    """What `danaa attack` does; each argument is the flag of the same name."""
    began = time.perf_counter()
    session = Session(checkpoint_dir, weights, batch_size, image_size, precision, input_range)
    threat = threat_of(targeted, target_class, norm)
    check_equal_cost(equal_cost, options)
    attack = attack_with_notices(attack_method, threat, options, layer_name is not None)
    session.check_range_is_used(model_name)
    choices, part = session.sources(model_name, layer_name, checkpoint), Shard.parse(shard)
    originals = input_folder(input_dir)
    name = attack.name + "-targeted" * threat.targeted + f"-{norm}" * (norm != "linf")
    folder = Path(output_dir or default_output_dir(name, [choice.model.name for choice in choices]))
    stored, present = inspect(folder, originals) if originals.is_dir() else (None, set())
    if stored and present and not stored.labels and not labels:
        labels = NO_LABELS  # Labels that turn up later must not end a run that began with none.
    inputs = Inputs.gather(originals, labels, limit, class_names)
    if stored and stored.labels and inputs.labels and inputs.labels.origin == stored.labels.origin:
        inputs.labels = replace(inputs.labels, earlier_base=stored.labels.base)

    session.start(len(inputs.hashes))
    attacker = Attacker(Sources(session, choices), session, len(inputs.hashes))
    attack = attacker.sources.fitted(attack, inputs.pool, equal_cost)
    inputs.settle_labels(attacker, label_base, threat.targeted, target_class)
    log.info(
        "%s on %d images from %s; %s, batch %d, %s",
        attack.name,
        len(inputs.hashes),
        inputs.folder,
        attacker.sources.precision,
        attacker.batch_size,
        attacker.device.name,
    )
    return fill_folders({folder: attack}, attacker, inputs, session.store, part, began)[0]
