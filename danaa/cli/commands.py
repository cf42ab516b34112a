"""What each command does with its flags. Each returns the exit status."""

import shlex
from pathlib import Path
from typing import Any

from ..checkpoints.catalogue import MODELS, PAPER_MODELS, expand_groups, find_model
from ..checkpoints.store import Preference, Store
from ..inputs import nips2017
from ..messages import InputError
from ..models.names import is_public, listed
from ..records.results import Results
from ..records.versions import stored_results
from ..reports.contents import Record, contents
from ..reports.files import Unsaved, writable
from ..reports.layout import Cell, Table
from ..reports.names import ShortNames, checked_short_names, names_in
from ..reports.terminal import print_lines, print_table
from ..session import Session

SOME_LEFT_OUT, UNDER_THE_BAR = 3, 4


def attack(**flags: Any) -> int:
    from ..runs.folders import attack_folder

    summary = attack_folder(**flags)
    counts = [f"Made {summary.made} images in {summary.folder}"]
    counts += [f"{summary.already_done} were already there"] if summary.already_done else []
    counts += [f"{len(summary.damaged)} damaged and left out"] if summary.damaged else []
    command = ["danaa", "verify", f"--adv_path={summary.folder}"]
    command += [] if all(map(is_public, summary.sources)) else ["--models", *summary.sources]
    print_lines([f"{'; '.join(counts)}.", f"To score them: {shlex.join(command)}"])
    return SOME_LEFT_OUT if summary.damaged else 0


def _show(record: Record) -> None:
    shown = contents(record)
    print_lines(shown.opening)
    for table in shown.tables:
        print_table(table)
    print_lines(["", *shown.closing])


def _left_some_out(record: Record) -> bool:
    if not isinstance(record, Results):
        return bool(record.damaged)
    return any(run.damaged or run.replaced or (run.in_table and run.missing) for run in record.runs)


def _show_and_save(unsaved: Unsaved) -> int:
    from ..evaluation.scoring import warn_of_caveats

    record = unsaved.results
    try:
        warn_of_caveats(record, only_void=True)
        _show(record)
    finally:
        unsaved.save()
    if record.gate and not record.gate.passed:
        return UNDER_THE_BAR
    return SOME_LEFT_OUT if _left_some_out(record) else 0


def audit(**flags: Any) -> int:
    from ..auditing.audit import run_audit

    return _show_and_save(run_audit(**flags))


def verify(**flags: Any) -> int:
    from ..evaluation.folders import score_folders

    return _show_and_save(score_folders(**flags))


def reproduce(**flags: Any) -> int:
    from ..paper.experiment import run_experiment

    return _show_and_save(run_experiment(**flags))


def report(
    results: str,
    output_file: str | None = None,
    baseline: str | None = None,
    short_names: ShortNames = None,
) -> int:
    stored = stored_results(Path(results))
    known = names_in(stored)
    usual = "" if isinstance(stored, Results) else known[0]
    stored.short_names |= checked_short_names(short_names, known, usual)
    if baseline:
        if not isinstance(stored, Results):
            raise InputError("--baseline compares attacks, and an audit has only its verdict")
        from ..evaluation.paired import against_baseline

        runs = [run for run in stored.runs if run.in_table is not False]
        kept = [test for test in stored.paired_tests if not test.runs]
        stored.paired_tests = kept + against_baseline(runs, baseline)
    if output_file:
        Unsaved(stored, [writable(Path(output_file), "--output_file")]).save()
    else:
        _show(stored)
    return 0


def _layer_table(session: Session, name: str) -> Table:
    model = session.model(name)
    network = model.outline(session.start())
    default = network.default_layer
    rows = [
        [
            Cell(network.shorten(full), starred=full == default),
            Cell(full),
            Cell("x".join(map(str, layer.shape))),
        ]
        for full, layer in network.layers.items()
    ]
    return Table(
        f"Layers of {model.name}",
        ["Short name", "Full name", "Shape"],
        rows,
        [f"* the default: {default}"],
        text_columns=2,
    )


def models(model: str | None, **flags: Any) -> int:
    session = Session(**flags)
    if model:
        print_table(_layer_table(session, model))
        return 0
    store, rows = session.store, []
    for name, entry in MODELS.items():
        state = store.on_disk(entry) or (
            "not fetched (hub)" if entry.port and store.weights != "official" else "not fetched"
        )
        rows.append([Cell(name), Cell(entry.title, starred=name in PAPER_MODELS), Cell(str(state))])
    notes = [
        "* one of the paper's nine.",
        "`danaa fetch NAME` downloads a model; `danaa models NAME` lists its layers.",
    ]
    print_table(Table("Models", ["Name", "Title", "Weights"], rows, notes, text_columns=3))
    return 0


def fetch(names: list[str], checkpoint_dir: str | None = None, weights: Preference = "auto") -> int:
    store, wanted = Store.of(checkpoint_dir, weights), expand_groups(listed(names))
    for model in [find_model(name) for name in wanted if name != nips2017.NAME]:
        print_lines([f"{model.name}: {store.locate(model)}"])
    if nips2017.NAME in wanted:
        print_lines([f"{nips2017.NAME}: {nips2017.fetch()} (use --input_dir {nips2017.NAME})"])
    return 0


def doctor() -> int:
    from ..doctor import LEAST_AGREEMENT, agreement, facts

    print_lines(f"{topic}: {fact}" for topic, fact in facts())
    is_sound = (share := agreement()) >= LEAST_AGREEMENT
    verdict = "as it should" if is_sound else "which is too few; use --GPU_ID -1"
    print_lines(
        [f"Check: the GPU's program gives the CPU's result on {share:.1%} of values, {verdict}"]
    )
    return 0 if is_sound else 1
