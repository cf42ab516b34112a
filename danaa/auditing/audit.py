"""Setting an audit up, and putting its findings together."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from .. import runtime
from ..attack_choice import checked_budget
from ..attacks.options import Shape
from ..attacks.registry import checked
from ..attacks.threat import Threat
from ..checkpoints.store import Preference
from ..defaults import AUDIT_EPSILON, folder_name
from ..evaluation.defenses import Defense, parse_defenses
from ..evaluation.gate import checked_percent, gate
from ..evaluation.predictor import Predictor
from ..inputs.class_names import ClassNames
from ..inputs.classes import class_name
from ..inputs.images import RUN_MARKER, read_image
from ..inputs.sampling import spread
from ..messages import InputError, log
from ..models.model import Range
from ..models.names import listed
from ..nets.interface import NetworkError
from ..records.audit import Audit
from ..records.manifest import sides
from ..reports.files import Unsaved, audit_files
from ..reports.layout import Example, Gallery
from ..reports.names import ShortNames, checked_short_names, usual_short_name
from ..session import ImageSize, Session
from ..storage import now, versions
from .examination import Examination, Plan
from .pipeline import Pipeline, as_rgb
from .specimens import Specimens
from .transfer import Transfer, source_names

_MOST_BUDGETS, _SHOWN = 20, 4
_L2_LEVELS = 2  # In every value, this is near the usual budgets for CIFAR-10 and ImageNet.
_USUAL_PIXELS, _LARGEST_BATCH = 224 * 224, 256
_VALUES_AT_ONCE, _MOST_AT_ONCE = 4_000_000, 512


def _budgets(given: Any, threat: Threat) -> list[float]:
    values = given.tolist() if isinstance(given, np.ndarray) else given
    budgets = {checked_budget(each, threat) for each in listed(values)}
    if 0 in budgets or len(budgets) > _MOST_BUDGETS or (given is not None and not budgets):
        raise InputError(f"--max_epsilon takes from 1 to {_MOST_BUDGETS} budgets, each above 0")
    if threat.norm == "linf" and (parts := [each for each in budgets if each % 1]):
        raise InputError(
            f"an 8-bit image changes by whole grey levels, so --max_epsilon {parts[0]:g} would be "
            f"{math.floor(parts[0])}; write that, or {math.ceil(parts[0])}"
        )
    return sorted(budgets)


def _fitted(budgets: Sequence[float], threat: Threat, shape: Shape) -> Sequence[float]:
    usual = AUDIT_EPSILON if threat.norm == "linf" else round(_L2_LEVELS * math.prod(shape) ** 0.5)
    for budget in budgets:
        threat.budget_type(max_epsilon=budget).check_fit(shape)
    return budgets or [float(usual)]


@contextmanager
def _claimed(folder: Path, inputs: str) -> Iterator[None]:
    if Path(inputs) in (folder.resolve(), *folder.resolve().parents):
        raise InputError(
            f"{folder} lies in the input folder, where its images would pass for originals; "
            "choose another --output_dir"
        )
    if (folder / RUN_MARKER).exists() or folder.is_file():
        raise InputError(f"{folder} is taken by something else; choose another --output_dir")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".audit.lock").acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"another audit is writing to {folder}") from error
    with held:
        yield


def _gallery(record: Audit, specimens: Specimens, folder: Path) -> Gallery | None:
    finding, examples = record.verdicts[0], []
    named = partial(
        class_name, classes=record.classes, own=record.class_names, base=record.label_base
    )
    if not (names := spread([*finding.broken], _SHOWN)):
        return None
    for name, clean in zip(names, as_rgb(specimens.batch(names).pixels), strict=True):
        found = finding.broken[name]
        before, after = named(specimens.labels.values[name]), named(found.prediction)
        examples.append(Example(name, before, after, clean, read_image(folder / found.file)))
    return Gallery("Some of the images that broke it", examples)


def run_audit(
    model: Any,
    input_dir: Any,
    labels: Any = None,
    *,
    output_dir: str | Path | None = None,
    max_epsilon: Any = None,
    norm: str = "linf",
    defense: Any = (),
    sources: Any = None,
    transfer_all: bool = False,
    fail_under: float | None = None,
    short_names: ShortNames = None,
    label_base: int | None = None,
    class_names: ClassNames = None,
    limit: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    image_size: ImageSize = None,
    input_range: Range | None = None,
    checkpoint_dir: str | Path | None = None,
    weights: Preference = "auto",
) -> Unsaved:
    """What `danaa audit` does; each argument is the flag of the same name.

    `model` may also be a Keras or PyTorch model with its `input_range`, or a function, and
    `input_dir` may be uint8 images with their `labels`.
    """
    began, threat, seed = time.perf_counter(), Threat(norm=norm), int(checked("seed", seed))
    session = Session(checkpoint_dir, weights, batch_size, image_size, input_range=input_range)
    session.check_range_is_used([model])
    budgets, percent = _budgets(max_epsilon, threat), checked_percent(fail_under)
    target = session.model(str(model) if isinstance(model, Path) else model)
    defenses, from_models = parse_defenses(defense, seed), source_names(sources)
    shown = checked_short_names(
        short_names, [target.name, *(each.name for each in defenses)], target.name
    )
    target.begin_loading()
    specimens = Specimens.gather(input_dir, labels, class_names, limit)
    folder = Path(output_dir or f"outputs/audit-{folder_name([usual_short_name(target.name)])}")
    transfer = Transfer(session, from_models, specimens, threat, seed, folder / ".transfer")
    with _claimed(folder, specimens.origin):
        files, device = audit_files(folder), session.start()
        predictor = Predictor(target, device, batch_size or device.images_at_once)
        predictor.load()
        sample = specimens.choose_size(target, session.image_size)
        pixels = max(math.prod(specimens.size), math.prod(target.size or ()))
        fitting = device.images_at_once * _USUAL_PIXELS // pixels
        batch_size = batch_size or max(1, min(fitting, _LARGEST_BATCH, len(specimens.names)))
        predictor.batch_size = batch_size
        with runtime.exact_float32():
            predictor.try_out(sample)
            specimens.channels = target.channels(specimens.size)
            first = Pipeline(predictor, None, (defenses or [Defense()])[0])
            specimens.settle_labels(first, label_base)
            try:
                slopes = target.slopes(device, specimens.size)
            except NetworkError as error:
                raise InputError(f"{target.name} cannot be audited: {error}") from error
            if not (slopes or transfer):
                raise InputError(f"{target.name} has no gradient, so it needs --sources")
            shape = *specimens.size, specimens.channels
            at_once = max(batch_size, min(_VALUES_AT_ONCE // math.prod(shape), _MOST_AT_ONCE))
            epsilons = _fitted(budgets, threat, shape)
            plan = Plan(specimens, norm, epsilons, seed, transfer, transfer_all, folder, at_once)
            log.info(
                "Auditing %s on %d images of %dx%d, at epsilon %s; %s",
                *(target.name, len(specimens.names), *specimens.size),
                *(", ".join(f"{each:g}" for each in epsilons), device.name),
            )
            examinations = [
                Examination(Pipeline(predictor, slopes, each), plan)
                for each in defenses or [Defense()]
            ]
            times = [began, time.perf_counter()]
            for stage in (
                Examination.run_white_box,
                Examination.check_gradient,
                Examination.run_transfer,
            ):
                for examination in examinations:
                    stage(examination)
                times.append(time.perf_counter())
    names, found = (
        [name for name in specimens.names if name not in specimens.damaged],
        specimens.labels,
    )
    stages = "start_up", "white_box", "checks", "transfer"
    record = Audit(
        now(),
        device.name,
        versions(),
        {target.name: target.weights},
        [each.record for each in defenses],
        specimens.origin,
        names,
        [found.values[name] for name in names],
        found.origin,
        found.base or 0,
        target.classes,
        list(found.class_names) or None,
        sides(specimens.size),
        specimens.channels,
        norm,
        seed,
        from_models,
        {name: specimens.damaged[name] for name in specimens.names if name in specimens.damaged},
        [examination.finding() for examination in examinations],
        dict(zip(stages, np.diff(times).round(2).tolist(), strict=True)),
        short_names=shown,
    )
    record.gate = gate(record, percent)
    return Unsaved(record, files, partial(_gallery, record, specimens, folder))
