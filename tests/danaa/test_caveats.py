"""Each kind of caveat, brought about as a user would, and followed into every output."""

import html
import re
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from PIL import Image

import danaa as api
from tests.conftest import only_run, read_csv, read_json, save, write_lines
from tests.tiny import ARCHITECTURE, picture, weights_of, write_checkpoint

WRONG = "scores = lambda images: images.reshape(len(images), -1)[:, :1000]"


def foreign(change, size=299):
    for path in Path("data/images").iterdir():
        resized = Image.open(path).resize((size, size), Image.Resampling.BICUBIC)
        save(np.asarray(resized), f"adv/{path.name}", change)
    return ["--ori_path", "data/images"]


def budget_unused(attack):
    attack("--alpha", 4).ok()


def labels_changed(attack):
    attack().ok()
    write_lines("data/labels.txt", [500, *Path("data/labels.txt").read_text().split()[1:]])


def labels_doubtful(attack):
    attack().ok()
    return ["--labels", write_lines("other.txt", range(100, 800, 100)), "--label_base", 1]


def left_out(attack):
    attack().ok()
    Path("adv/3.png").unlink()


def low_accuracy(attack):
    attack().ok()
    return ["--models", f"{write_lines('own.py', [WRONG])}:scores"]


def no_labels(attack):
    attack("--labels", "none").ok()


def originals_changed(attack):
    attack().ok()
    save(np.asarray(Image.open("data/images/1.png")), "data/images/1.png", 1)
    return ["--ori_path", "data/images", "--max_epsilon", 17]


def originals_resized(_):
    return foreign(4, 224)


def other_weights(attack):
    attack().ok()
    tuned = write_checkpoint(Path("tuned.ckpt"), weights_of(ARCHITECTURE, "tuned"))
    return ["--checkpoint", tuned]


def over_budget(_):
    return foreign(20)


def unchanged(_):
    flags = foreign(4)
    shutil.copy("data/images/2.png", "adv/2.png")
    return flags


def unfair_sample(_):
    for number in (1, 2):
        save(picture(0), f"data/images/copy{number}.png")
        save(picture(0), f"adv/copy{number}.png", 4)
    labels = Path("data/labels.txt").read_text().split()
    rows = [f"{number},{label}" for number, label in enumerate(labels, 1)]
    rows += [f"copy{number},{labels[0]}" for number in (1, 2)]
    return ["--ori_path", "data/images", "--labels", write_lines("all.csv", rows)]


def unknown_source(_):
    return foreign(4)


def unrepeatable(attack):
    attack().ok()
    noisy = f"{WRONG} + np.random.normal(0, 99, (len(images), 1000))"
    return ["--models", f"{write_lines('own.py', ['import numpy as np', noisy])}:scores"]


def weak_attack(attack):
    attack("--max_epsilon", 1).ok()


CAUSES = [
    budget_unused,
    labels_changed,
    labels_doubtful,
    left_out,
    low_accuracy,
    no_labels,
    originals_changed,
    originals_resized,
    other_weights,
    over_budget,
    unchanged,
    unfair_sample,
    unknown_source,
    unrepeatable,
    weak_attack,
]


def letters(text):
    """What is left of a sentence whichever format has escaped it."""
    return re.sub(r"[\W_]", "", html.unescape(text))


def test_every_kind_has_a_cause_here():
    from danaa.records.results import CaveatKind

    assert [cause.__name__ for cause in CAUSES] == list(get_args(CaveatKind))


@pytest.mark.parametrize("cause", CAUSES)
def test_a_caveat_reaches_all_six_outputs(attack, verify, danaa, cause):
    terminal = verify("--models", "tiny", *cause(attack) or []).ok().out
    found = [caveat for score in only_run()["scores"] for caveat in score["caveats"]]
    (text,) = {caveat["text"] for caveat in found if caveat["kind"] == cause.__name__}
    for suffix in ("md", "tex", "html"):
        danaa("report", "adv", "--output_file", f"adv/results.{suffix}").ok()
    files = [Path(f"adv/results.{suffix}").read_text() for suffix in ("csv", "md", "tex", "html")]
    files[-1] = files[-1].replace("own:scores", "own.py:scores")  # The page shortens names.
    assert [letters(text) in letters(output) for output in [terminal, *files]] == [True] * 5


def test_a_sound_run_has_no_caveats(attack, verify):
    attack().ok()
    verify("--models", "tiny", "adv_tiny").ok()
    assert [(row["void"], row["caveats"]) for row in read_csv("adv/results.csv")] == [
        ("False", "")
    ] * 2


def test_unchanged_images_are_counted_beside_the_rate(dataset, verify):
    assert "1 of 7 images are unchanged" in verify("--models", "tiny", *unchanged(None)).ok().out
    assert read_csv("adv/results.csv")[0]["unchanged"] == "1"


def outputs_of(terminal):
    names = "results.csv", "results.json", "table.csv", "table.md", "table.tex", "report.html"
    return [terminal, *(Path("out", name).read_text() for name in names)]


def test_a_target_at_no_accuracy_is_never_bold_averaged_or_tested(reproduce):
    own = f"{write_lines('own.py', [WRONG])}:scores"
    terminal = reproduce("--attacks", "NAA,DANAA", "--seeds", 2, "--models", own).ok().out
    assert all("clean accuracy of 0.0" in output for output in outputs_of(terminal))
    assert [row[own] for row in read_csv("out/table.csv")] == ["", ""]
    rows = [line for line in Path("out/table.tex").read_text().splitlines() if "NAA &" in line]
    assert [row.split(" & ")[-1][:4] for row in rows] == ["void", "void"]
    results = read_json("out/results.json")
    assert {test["model"] for test in results["paired_tests"]} == {"tiny", "adv_tiny"}


def test_an_attack_that_fails_on_its_source_is_never_bold(reproduce):
    terminal = reproduce("--attacks", "NAA,DANAA", "--max_epsilon", 1).ok().out
    assert all("predictions of its own source" in output for output in outputs_of(terminal))
    assert r"\textbf" not in Path("out/table.tex").read_text()
    assert "**" not in Path("out/table.md").read_text()


def test_a_failed_attack_shows_when_its_source_is_no_target(attack, verify):
    attack("--max_epsilon", 1).ok()
    assert "predictions of its own source" in verify("--models", "adv_tiny").ok().out


def test_a_void_folder_does_not_narrow_the_verdict(attack, verify, pictures):
    attack().ok()
    save(pictures[0][0], "void/1.png", 60)
    outcome = verify("void", "--ori_path", "data/images", "--models", "tiny").ok()
    assert "worst of 1 attacks, on the 7 images" in outcome.out
    assert "left out, as void: void" in outcome.out


def test_mispaired_arrays_are_void(tiny_models, pictures):
    with pytest.warns(api.DanaaWarning, match="over the budget of 16"):
        assert api.verify(pictures[0][::-1], *pictures, models="tiny")["tiny"]["void"]
