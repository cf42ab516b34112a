"""Where target classes come from, and how their rate is kept apart from the untargeted one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import danaa as api
from danaa.inputs.labels import Labels
from danaa.inputs.target_classes import TargetClasses, stated_targets
from tests.conftest import only_run, pixels_of, pngs, read_csv, read_json, tiny_labels, write_lines

STRONG = ["--attack_method", "MI-FGSM", "--num_iter", 12, "--max_epsilon", 96]


def targets_of(folder="adv"):
    return [image["target"] for image in read_json(f"{folder}/manifest.json")["images"].values()]


def label_file(labels, targets, base=1, heading="targeted_label"):
    rows = (
        f"{n}.png,{label - 1 + base},{target - 1 + base}"
        for n, (label, target) in enumerate(zip(labels, targets, strict=True), 1)
    )
    Path("data/labels.txt").unlink(missing_ok=True)
    return write_lines("data/labels.csv", [f"filename,label,{heading}", *rows])


@pytest.fixture
def others(pictures):
    """For each picture, a class that another of them has."""
    labels = pictures[1].tolist()
    return [next(each for each in labels[at:] + labels if each != labels[at]) for at in range(7)]


@pytest.mark.parametrize(("base", "heading"), [(0, "targeted_label"), (1, "TargetClass")])
def test_targets_count_as_the_labels_do(attack, verify, pictures, others, base, heading):
    label_file(pictures[1], others, base, heading)
    attack(*STRONG, "--targeted").ok()
    assert targets_of() == others
    out = verify("--models", "tiny", "--output_file", "adv/results.tex").ok().out
    reached = tiny_labels(np.stack([pixels_of(f"adv/{n}.png") for n in range(1, 8)])) == others
    (score,) = only_run()["scores"]
    assert score["targeted_success_rate"]["count"] == reached.sum() >= 2
    assert score["success_rate"] is None and score["success_on_correct"] is None
    (row,) = read_csv("adv/results.csv")
    assert (row["targeted"], row["success_rate"]) == ("True", "")
    assert float(row["targeted_success_rate"]) == round(100 * reached.mean(), 2)
    for text in out, Path("adv/results.tex").read_text():
        assert "Targeted success rate" in text and "Success rate" not in text


def test_a_draw_avoids_the_true_class_and_follows_only_the_seed_and_the_name():
    own = {str(n): n % 3 + 1 for n in range(300)}
    drawn = TargetClasses("", own, 3).for_seed(0).values
    assert {(own[n], drawn[n]) for n in own} == {(1, 2), (1, 3), (2, 1), (2, 3), (3, 1), (3, 2)}
    assert TargetClasses("", {"7": own["7"]}, 3).for_seed(0).values == {"7": drawn["7"]}
    assert TargetClasses("", own, 3).for_seed(1).values != drawn


def test_one_class_by_number_name_or_wordnet_id():
    numbered = Labels({"a": 5}, "labels.txt", base=0, column=[4])
    for given in 1, "1", "Goldfish", "n01443537":
        assert stated_targets(given, numbered, None, ["a"], 1000).classes == {"a": 2}
    assert stated_targets(2, None, 1, ["a"], 1001).classes == {"a": 2}


@pytest.mark.parametrize(
    ("given", "labels", "message"),
    [
        (3, None, "counts from 0 or 1"),
        (3, Labels({"a": 5}, "WordNet folder names", 1, True), "counts from 0 or 1"),
        (1000, Labels({"a": 5}, "labels.txt", base=0, column=[4]), "not from 0 to 999"),
        (0, Labels({"a": 5}, "labels.txt", base=1, column=[5]), "not from 1 to 1000"),
        ("goldfsh", None, "nearest: goldfish"),
        ([1, 2], None, "one for each image"),
        (
            None,
            Labels({"a": 5}, "x.csv", 1, column=[5], targets={"a": ""}),
            "no target class for a",
        ),
    ],
)
def test_an_unclear_target_is_refused(given, labels, message):
    with pytest.raises(api.InputError, match=message):
        stated_targets(given, labels, None, ["a"], 1000)


def test_an_image_of_the_target_class_is_not_counted(attack, verify, pictures):
    labels = pictures[1]
    attack(*STRONG, "--target_class", labels[0]).ok()
    assert "the target class is the true one" in verify("--models", "tiny").ok().out
    assert only_run()["scores"][0]["targeted_success_rate"]["total"] == (labels != labels[0]).sum()
    assert int(read_csv("adv/results.csv")[0]["targeted_images"]) == (labels != labels[0]).sum()


def test_a_run_keeps_its_goal_and_its_targets(attack, verify, pictures):
    attack("--targeted").ok()
    assert all(np.not_equal(targets_of(), pictures[1]))
    attack().refused("the goal is targeted there, untargeted here")
    attack("--target_class", 5).refused("the target class differs")
    verify("--models", "tiny", "--target_class", 5).refused("aimed at other classes")
    attack("--output_dir", "plain").ok()
    verify("plain", "--models", "tiny", "--targeted").refused("plain was not targeted")
    attack("--attack_method", "NRDM", "--targeted").refused("cannot be targeted")


def test_the_two_goals_never_share_a_table(attack, verify, pictures, others):
    label_file(pictures[1], others)
    attack(*STRONG, "--targeted").ok()
    attack(*STRONG, "--output_dir", "plain").ok()
    out = verify("plain", "--models", "tiny,adv_tiny").ok().out
    assert "\nSuccess rate (%) on 7" in out and "\nTargeted success rate (%) on 7" in out
    verify("plain", "--models", "tiny", "--baseline", "plain").refused("the same goal")


def test_runs_with_other_target_classes_are_not_ranked(attack, verify, pictures, others):
    label_file(pictures[1], others)
    attack(*STRONG, "--targeted").ok()
    attack(*STRONG, "--target_class", others[0], "--output_dir", "one").ok()
    verify("one", "--models", "tiny", "--output_file", "both.md").ok()
    table = Path("both.md").read_text().split("###")[1]
    assert "**" not in table and f"for MI-FGSM in one: --target\\_class {others[0]}" in table


def test_the_wide_table_names_a_figure_that_is_not_the_papers(reproduce):
    reproduce("--attacks", "NAA", "--targeted", "--norm", "l2", "--limit", 2).ok()
    assert read_csv("out/table.csv")[0]["Figure"] == "targeted_success_rate, l2 4143"


def test_another_tools_targeted_images(attack, verify, dataset, pictures, others):
    attack(*STRONG, "--targeted", "--labels", label_file(pictures[1], others)).ok()
    verify("--models", "tiny").ok()
    ours = only_run()["scores"][0]["targeted_success_rate"]
    shutil.rmtree("adv/.predictions")
    Path("adv/manifest.json").unlink()
    flags = "--ori_path", dataset, "--models", "tiny", "--max_epsilon", 96, "--targeted"
    verify(*flags).ok()
    assert only_run()["scores"][0]["targeted_success_rate"] == ours
    predicted = only_run()["scores"][0]["adversarial_predictions"]
    label_file(pictures[1], np.add(predicted, 1))
    verify(*flags).refused("next to the target classes")
    verify(*flags, "--labels", "none").refused("has no target classes")


def test_the_api_aims_as_the_command_does(attack, pictures, others):
    label_file(pictures[1], others)
    attack("--targeted", "--attack_method", "NAA").ok()
    options = {"ens": 2, "num_iter": 2, "precision": "float32", "attack_method": "NAA"}
    names = [str(n) for n in range(1, 8)]
    made = api.attack(*pictures, model="tiny", names=names, target_class=others, **options)
    assert made.targets.tolist() == others and len(pngs("adv")) == 7
    assert np.mean(made.images[3] == pixels_of("adv/4.png")) > 0.99


def test_a_users_attack_that_ignores_the_goal_is_refused(attack):
    write_lines(
        "own.py",
        [
            "import tensorflow as tf",
            "def away(task):",
            "    loss = tf.nn.sparse_softmax_cross_entropy_with_logits",
            "    return lambda x, view: loss(task.labels, task.source.logits(view(x)))",
            "def lower(task):",
            "    return lambda x, view: -task.true_class(task.source.logits(view(x)))",
        ],
    )
    attack("--attack_method", "own.py:away", "--targeted").refused("cannot be targeted")
    attack("--attack_method", "own.py:lower", "--targeted").ok()
